import { credentials } from '../config/credentials.js';
import { type Connector, findConnector } from '../store/connectors.js';
import { locateSession, readSession, type Session } from '../store/sessions.js';
import { keepUpWithExpiry } from './housekeeping.js';
import type { Runtime } from './runtime.js';

/** How long a decoder may get nowhere before a command stops waiting for it. */
const PATIENCE_MS = 30_000;

interface Wait {
  isDone: () => Promise<boolean>;
  patienceMs: number;
  /** Whether a decoder that fails in this process ends the wait. */
  stopOnFailure: boolean;
}

/** Keeps a decoder going, here if there is none elsewhere, for as long as it makes progress. Returns its failure. */
export async function waitForDecoder(runtime: Runtime, connector: Connector, wait: Wait): Promise<unknown> {
  const { store } = runtime;
  const recorder = await runtime.recorder(connector);
  const startedAt = Date.now();
  let movedAt = startedAt;
  let pulse = '';
  for (;;) {
    const changed = recorder.nextChange(Math.min(5 + Math.ceil((Date.now() - startedAt) / 4), 250));
    if (await wait.isDone()) return undefined;
    if (recorder.failure && wait.stopOnFailure) return recorder.failure;
    const latest = `${recorder.pulse} ${await store.value<string>(store.sql`SELECT decoder_pulse(${connector.id})`)}`;
    if (latest !== pulse) [pulse, movedAt] = [latest, Date.now()];
    if (Date.now() - movedAt > wait.patienceMs) return recorder.failure;
    await changed;
  }
}

export async function openSession(
  runtime: Runtime,
  actor: string,
  request: { connector?: string; label?: string | null; baseline?: boolean },
): Promise<Session> {
  const { store } = runtime;
  const startedAt = Date.now();
  const connector = await findConnector(store, request.connector);
  const prober = runtime.prober(connector);
  const label = request.label ?? null;
  await store.sql`SELECT require_observing(c) FROM connector c WHERE id = ${connector.id}`;
  // Catching up first proves that the slot works, and leaves the close only the session's own changes to wait for.
  const [backlogEnd] = await Promise.all([prober.probe(), runtime.recorder(connector)]);
  await store.sql`SELECT require_coverage(c, latest_probe(id)) FROM connector c WHERE id = ${connector.id}`;
  const reach = async (lsn: string) => {
    const failure = await waitForDecoder(runtime, connector, {
      isDone: () => store.value(store.sql`SELECT lsn >= ${lsn} FROM progress WHERE connector_id = ${connector.id}`),
      patienceMs: PATIENCE_MS,
      stopOnFailure: true,
    });
    if (failure) throw failure as Error;
  };
  await reach(backlogEnd);
  await keepUpWithExpiry(runtime, startedAt);
  if (connector.settings.witness.observe.baseline && request.baseline !== false) {
    const { openWithBaseline } = await import('../baseline/open.js');
    const opening = { label, actor, after: backlogEnd, copying: runtime.copying, probe: () => prober.probe(), reach };
    return readSession(store, await openWithBaseline(store, connector, opening));
  }
  const fence = await prober.probe();
  const id = await store.value<string>(
    store.sql`SELECT start_session(${connector.name}, ${label}, ${actor}, ${fence})`,
  );
  return readSession(store, id);
}

/** Seals what is due, and tells whether the session, or with none named any of the connector's, still waits. */
async function settle({ store }: Runtime, connector: Connector, session: string | null): Promise<boolean> {
  await store.sql`SELECT settle_sessions(${connector.id})`;
  return store.value(store.sql`
    SELECT EXISTS (SELECT FROM awaiting_decoder WHERE connector_id = ${connector.id} AND id = coalesce(${session}, id))`);
}

/** Closes the session and waits for its seal. With a decoder that gets nowhere, it comes back still closing. */
export async function closeSession(runtime: Runtime, actor: string, wanted: string): Promise<Session> {
  const { store } = runtime;
  const startedAt = Date.now();
  const { id, connector, state } = await locateSession(store, wanted);
  if (connector.removed_at) return readSession(store, id);
  // If the watched server is away the close is a time, and a later probe brackets it.
  const [fence] = await Promise.all([runtime.prober(connector).tryProbe(), runtime.recorder(connector)]);
  if (state === 'open') await store.sql`SELECT stop_session(${id}, ${actor}, ${fence})`;
  const isDone = async () => !(await settle(runtime, connector, id));
  await waitForDecoder(runtime, connector, { isDone, patienceMs: PATIENCE_MS, stopOnFailure: false });
  await store.sql`SELECT settle_sessions(${connector.id})`;
  await keepUpWithExpiry(runtime, startedAt);
  return readSession(store, id);
}

/** Without a daemon, whichever command comes next finishes the sessions that are overdue or were left closing. */
export async function resumeSessions(runtime: Runtime): Promise<void> {
  const { store } = runtime;
  for (const connector of await store.values<Connector>(store.sql`SELECT to_jsonb(c) FROM unattended_connectors() c`)) {
    if (!credentials.witnessUrl(connector.name).find()) continue;
    await store.sql`SELECT close_overdue_sessions(${connector.id})`;
    const isDone = async () => !(await settle(runtime, connector, null));
    if (await runtime.prober(connector).tryProbe())
      await waitForDecoder(runtime, connector, { isDone, patienceMs: 3000, stopOnFailure: true });
    else await isDone();
  }
}

/**
 * A plan fits the triggers and keys that the newest probe saw, so this takes one first. The store alone is enough
 * when the watched server is away: the script then stops if the tables have changed.
 */
export async function probeBeforePlanning(runtime: Runtime, wanted: string): Promise<string> {
  const { id, connector } = await locateSession(runtime.store, wanted);
  if (credentials.witnessUrl(connector.name).find() && !connector.removed_at)
    await runtime.prober(connector).tryProbe();
  return id;
}
