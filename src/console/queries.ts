import type { Refusal, UndoOptions } from '../store/scripts.js';
import type { Operation, Session } from '../store/sessions.js';
import type { Store } from '../store/store.js';

export type Bar = Record<Operation | 'excluded', number> & { step: number };

export interface Timeline {
  from: string;
  to: string;
  estimated: boolean;
  /** Only the steps in which something happened. */
  bars: Bar[];
}

export const TIMELINE_STEPS = 60;

/** As readSession, but never slow: a large session with no seal yet comes `uncounted`. */
export function glanceAtSession(store: Store, wanted: string): Promise<Session> {
  return store.value(store.sql`SELECT session_glance(find_session(${wanted}))`);
}

export function readTimeline(store: Store, session: string): Promise<Timeline> {
  return store.value(store.sql`SELECT session_timeline(${session}, ${TIMELINE_STEPS})`);
}

/** The `after` of the page that starts `back` transactions before the named one, or before the end. */
export async function pageStart(
  store: Store,
  session: string,
  transaction: string | null,
  back: number,
): Promise<string | undefined> {
  return (
    (await store.value<string | null>(
      store.sql`SELECT page_start(find_session(${session}), ${transaction}, ${back})`,
    )) ?? undefined
  );
}

/** The transaction that the caught line speaks of, once the session is sealed. */
export function caughtTransaction(store: Store, session: string): Promise<string | null> {
  return store.value(store.sql`SELECT summary #>> '{caught,transaction}' FROM find_session(${session})`);
}

/** What stands against an undo, as far as counts and flags tell. It reads no row. */
export async function refusalFromCounts(
  store: Store,
  session: string,
  options: UndoOptions,
): Promise<Refusal | undefined> {
  const refusal = await store.value<Refusal | null>(
    store.sql`SELECT refusal_from_counts(find_session(${session}), ${JSON.stringify(options)}::text::jsonb)`,
  );
  return refusal ?? undefined;
}
