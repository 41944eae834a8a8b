import { credentials } from '../config/credentials.js';
import { errorMessage } from '../config/errors.js';
import { connectorById } from '../store/connectors.js';
import {
  locateSession,
  pageTransactions,
  type SessionState,
  type Transaction,
  type TransactionPage,
} from '../store/sessions.js';
import type { Runtime } from './runtime.js';

const POLL_MS = 250;

export interface LivePage {
  transactions: Transaction[];
  state: SessionState;
  /** The session is sealed, and nothing comes after these. */
  done: boolean;
  /** Why this process's decoder is not getting on. */
  problem: string | null;
}

/** A session's next transactions. With none yet it waits a moment, and decodes here if nobody else does. */
export async function nextTransactions(runtime: Runtime, wanted: string, page: TransactionPage): Promise<LivePage> {
  const { store } = runtime;
  // The state is read first, so that a seal in between cannot end the watch before its last transactions.
  const { id, connector_id, state } = await locateSession(store, wanted);
  const transactions = await pageTransactions(store, id, page);
  if (state !== 'open' && state !== 'closing')
    return { transactions, state, done: transactions.length < page.limit, problem: null };
  const connector = await connectorById(store, connector_id);
  credentials.witnessUrl(connector.name).read();
  const recorder = await runtime.recorder(connector);
  if (transactions.length === 0) await recorder.nextChange(POLL_MS);
  return { transactions, state, done: false, problem: recorder.failure ? errorMessage(recorder.failure) : null };
}
