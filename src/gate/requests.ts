import { Failure } from '../config/errors.js';
import type { Runtime } from '../observe/runtime.js';
import { probeBeforePlanning } from '../observe/sessions.js';
import type { Action, GateOptions, Preview } from '../store/actions.js';
import type { Refusal } from '../store/scripts.js';

/** What an undo would write and lock, or why it would be refused. Stores nothing. */
export async function previewUndo(runtime: Runtime, session: string, options: GateOptions = {}): Promise<Preview> {
  const { store } = runtime;
  const id = await probeBeforePlanning(runtime, session);
  return store.value(store.sql`SELECT preview_undo(${id}, ${JSON.stringify(options)}::text::jsonb)`);
}

/** Stores a pending action and freezes the session's exclusions. Throws the refusal. */
export async function requestUndo(
  runtime: Runtime,
  actor: string,
  session: string,
  { reason, ...options }: GateOptions & { reason: string },
): Promise<Action> {
  const { store } = runtime;
  const id = await probeBeforePlanning(runtime, session);
  const result = await store.value<{ action: Action } | { refusal: Refusal }>(
    store.sql`SELECT request_undo(${id}, ${actor}, ${reason}, ${JSON.stringify(options)}::text::jsonb)`,
  );
  if ('refusal' in result) throw new Failure('refused', result.refusal.message, result.refusal.hint);
  return result.action;
}

/** Ends a pending action and frees its session. Whoever asked for it may withdraw it this way. */
export function reject({ store }: Runtime, actor: string, action: string, reason?: string): Promise<Action> {
  return store.value(store.sql`SELECT reject_action(${action}, ${actor}, ${reason ?? null})`);
}
