import { errorMessage } from '../config/errors.js';
import { signHead } from '../record/head.js';
import type { Store } from '../store/store.js';
import type { Runtime } from './runtime.js';

/** Takes steps of expiry, each a transaction of its own, until nothing is due or time is up. Returns how much went. */
async function expireFrames(store: Store, budgetMs: number, signal?: AbortSignal): Promise<number> {
  const deadline = Date.now() + budgetMs;
  let due = await store.values<number>(store.sql`SELECT id FROM connector ORDER BY id`);
  let total = 0;
  do {
    const unfinished = [];
    for (const id of due) {
      const dropped = await store.value<number>(
        store.sql`SELECT expire_step(c, 'deedglass') FROM connector c WHERE id = ${id}`,
      );
      if (dropped > 0) unfinished.push(id);
      total += dropped;
    }
    due = unfinished;
  } while (due.length > 0 && Date.now() < deadline && !signal?.aborted);
  return total;
}

/** Without a daemon, a command that has been storing changes since `startedAt` drops old ones for about as long. */
export async function keepUpWithExpiry({ store, isDaemon }: Runtime, startedAt: number): Promise<void> {
  if (!isDaemon) await expireFrames(store, 250 + 2 * (Date.now() - startedAt));
}

/** A command's own work stands even if the head cannot be signed. */
export async function signOrWarn(store: Store): Promise<void> {
  await signHead(store).catch((error: unknown) => {
    process.stderr.write(`Warning: The record's head was not signed. ${errorMessage(error)}\n`);
  });
}

/** The daemon's periodic work: retention, then signing the head. */
export async function housekeep({ store }: Runtime, signal?: AbortSignal): Promise<void> {
  try {
    await expireFrames(store, 30_000, signal);
  } finally {
    await signHead(store);
  }
}
