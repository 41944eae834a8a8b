import { locateSession } from '../store/sessions.js';
import type { Runtime } from './runtime.js';
import { closeSession } from './sessions.js';

/** The session itself while it is open. Once it is closed, the one that takes over where it ended. */
export async function keepRecording(runtime: Runtime, actor: string, wanted: string): Promise<string> {
  const { store } = runtime;
  const { id, state } = await locateSession(store, wanted);
  if (state === 'open') return id;
  // Its seal fixes the exact place where it ends.
  if (state === 'closing') await closeSession(runtime, actor, id);
  return store.value(store.sql`SELECT continue_session(${id}, ${actor})`);
}
