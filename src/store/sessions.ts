import type { Connector } from './connectors.js';
import type { Store } from './store.js';

export type SessionState = 'open' | 'closing' | 'sealed' | 'undoing' | 'undone';
export type Flag = 'caught' | 'overlap' | 'decoder_behind' | 'incomplete' | 'ddl' | 'coverage';
export type Operation = 'insert' | 'update' | 'delete' | 'truncate';
export type Counts = Record<string, Record<Operation, number>>;

export interface Session {
  id: string;
  connector: string;
  label: string | null;
  state: SessionState;
  opened_at: string;
  closed_at: string | null;
  opened_by: string;
  closed_by: string | null;
  note: string | null;
  made_afterwards: boolean;
  flags: Flag[];
  caught: string | null;
  counts: Counts;
  findings: { flag: Flag; table: string | null; detail: string }[];
  not_watched: { count: number; tables: string[] };
  transaction_count: number;
  excluded_count: number;
  frames: 'held' | 'expired' | 'purged';
  /** Null if none was copied, or none was needed. `lacking` says why it has no definitions. */
  baseline: { tables: number; rows: number; bytes: number; lacking: string | null } | null;
  record: { seq: number; hash: string } | null;
  /** Only at a glance: it is large and has no seal yet, so its counts and flags were not worked out. */
  uncounted?: true;
}

export interface Change {
  table: string;
  operation: Operation;
  /** The log gave no complete old row. */
  partial: boolean;
  cells: {
    column: string;
    old: string | null;
    new: string | null;
    changed: boolean;
    digested: boolean;
    /** Part of the table's key, or its first column if it has none. */
    identifies: boolean;
  }[];
}

export interface Transaction {
  id: string;
  xid: number;
  committed_at: string;
  excluded: boolean;
  counts: Counts;
  change_count: number;
  images_kept: number;
  /** Null if it has no stamp. The role is proved, the application name self-declared. */
  role: string | null;
  application: string | null;
  /** Both in words, or "unknown". Null if attribution was off. */
  writer: string | null;
  changes: Change[] | null;
}

export interface SessionFilter {
  connector?: string;
  state?: string;
  caught: boolean;
  before?: string;
  limit: number;
  /** Allows sessions to come `uncounted`. */
  glance?: boolean;
}

export interface TransactionPage {
  largestFirst: boolean;
  after?: string;
  limit: number;
  /** How many of each transaction's changes to include. */
  changes: number;
  tables?: string[];
}

export type Choice = 'include' | 'exclude' | 'all_except' | 'all_except_caught';

export interface Exclusions {
  id: string;
  changed: number;
  excluded: number;
  included: number;
  /** When it went by writer: how many of `changed` had no stamp. */
  unknown?: number;
}

export function totalChanges(counts: Counts): number {
  return Object.values(counts).reduce((sum, table) => sum + table.insert + table.update + table.delete, 0);
}

/** Resolves `last` too. */
export function locateSession(
  store: Store,
  wanted: string,
): Promise<{ id: string; connector: Connector; state: SessionState }> {
  return store.value(store.sql`
    SELECT json_build_object('id', s.id, 'connector', c, 'state', state)
    FROM find_session(${wanted}) s JOIN connector c ON c.id = s.connector_id`);
}

export function readSession(store: Store, wanted: string): Promise<Session> {
  return store.value(store.sql`SELECT session_json(find_session(${wanted}))`);
}

export function listSessions(store: Store, filter: SessionFilter): Promise<Session[]> {
  const { connector = null, state = null, caught, before = null, limit, glance = false } = filter;
  return store.values(
    store.sql`SELECT list_sessions(${connector}, ${state}, ${caught}, ${before}, ${limit}, ${glance})`,
  );
}

export function pageTransactions(store: Store, session: string, page: TransactionPage): Promise<Transaction[]> {
  const { largestFirst, after = null, limit, changes, tables } = page;
  const options = JSON.stringify({ tables });
  return store.values(store.sql`
    SELECT page_transactions(${session}, ${largestFirst}, ${after}, ${limit}, ${changes}, ${options}::text::jsonb)`);
}

/** The session and every one of its transactions, as pieces of one JSON document. */
export function streamSession(store: Store, wanted: string): AsyncGenerator<string> {
  return store.download(async function* (sql) {
    const session = await store.value<Session>(sql`SELECT session_json(find_session(${wanted}))`);
    yield `${JSON.stringify(session).slice(0, -1)},"transactions":[`;
    const batches = sql<{ json: string }[]>`
    SELECT transaction_json(NULL, t, 0, '{}')::text AS json FROM session_transactions t
    WHERE session_id = ${session.id} ORDER BY lsn`.cursor(2000);
    let separator = '\n';
    for await (const rows of batches) {
      yield separator + rows.map((row) => row.json).join(',\n');
      separator = ',\n';
    }
    yield ']}\n';
  });
}

export function chooseTransactions(
  store: Store,
  session: string,
  actor: string,
  choice: Choice,
  ids: string[],
): Promise<Exclusions> {
  return store.value(store.sql`SELECT choose_transactions(${session}, ${actor}, ${choice}, ${ids}::text[])`);
}

/** Leaves out everything that none of the roles, or none of the applications, wrote. An empty list accepts any. */
export function keepWriters(
  store: Store,
  session: string,
  actor: string,
  { roles, applications }: { roles: string[]; applications: string[] },
): Promise<Exclusions> {
  return store.value(store.sql`SELECT keep_writers(${session}, ${actor}, ${roles}::text[], ${applications}::text[])`);
}
