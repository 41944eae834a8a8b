import { errorMessage } from '../config/errors.js';
import { locateSession, type Transaction, type TransactionPage } from '../store/sessions.js';
import type { Runtime } from './runtime.js';

const POLL_MS = 250;

export interface LivePage {
  transactions: Transaction[];
  /** The `after` of the next request. */
  next: string | null;
  /** The session is sealed, and nothing comes after these. */
  done: boolean;
  /** Why this process's decoder is not getting on. */
  problem?: string;
}

/** A session's next transactions. With none yet it waits a moment, and decodes here if nobody else does. */
export async function nextTransactions(
  runtime: Runtime,
  wanted: string,
  { after, limit, changes, tables }: Omit<TransactionPage, 'largestFirst'>,
): Promise<LivePage> {
  const { store } = runtime;
  const { id, connector } = await locateSession(store, wanted);
  const page = await store.value<LivePage>(store.sql`
    SELECT live_page(find_session(${id}), ${after ?? null}, ${limit}, ${changes}, ${JSON.stringify({ tables })}::text::jsonb)`);
  if (page.done || page.transactions.length === limit) return page;
  const recorder = await runtime.recorder(connector);
  if (page.transactions.length === 0) await recorder.nextChange(POLL_MS);
  return { ...page, problem: recorder.failure ? errorMessage(recorder.failure) : undefined };
}
