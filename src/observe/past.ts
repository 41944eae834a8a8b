import { parseMoment } from '../config/times.js';
import { findConnector } from '../store/connectors.js';
import type { Session } from '../store/sessions.js';
import type { Runtime } from './runtime.js';
import { closeSession } from './sessions.js';

export interface PastRequest {
  connector?: string;
  label?: string | null;
  from: string;
  to?: string;
}

/** Seals a session over a range that has gone by, first decoding whatever of it is still in the slot. */
export async function sealPastSession(runtime: Runtime, actor: string, request: PastRequest): Promise<Session> {
  const { store } = runtime;
  const [from, to] = [parseMoment(request.from), parseMoment(request.to ?? '0s')];
  const connector = await findConnector(store, request.connector);
  // "2h" counts back from the watched server's clock. If that server is away, the store may still have the range.
  const fence = await runtime.prober(connector).tryProbe();
  const id = await store.value<string>(store.sql`
    SELECT start_past_session(c, ${request.label ?? null}, ${actor},
      coalesce(${from.iso ?? null}::text::timestamptz, now - make_interval(secs => ${from.secondsAgo ?? null})),
      coalesce(${to.iso ?? null}::text::timestamptz, now - make_interval(secs => ${to.secondsAgo ?? null})), now)
    FROM connector c,
      coalesce((SELECT at FROM probe WHERE connector_id = c.id AND lsn = ${fence}), (watched_clock(c.id)).earliest) AS now
    WHERE c.id = ${connector.id}`);
  return closeSession(runtime, actor, id);
}
