import type { Layout } from './layouts.js';

export const NULL_CELL = -1;
/** An out-of-line value that an update left alone. It is only in the old row. */
export const UNCHANGED_CELL = -2;
const MOST_COLUMNS = 1600;

/** A row's values as the text Postgres printed, still inside the message. Parsers reuse one for every row. */
export class Cells {
  bytes: Buffer = Buffer.alloc(0);
  readonly starts = new Int32Array(MOST_COLUMNS);
  /** In bytes, or NULL_CELL or UNCHANGED_CELL. */
  readonly lengths = new Int32Array(MOST_COLUMNS);
}

export const INSERT = 0;
export const UPDATE = 1;
export const DELETE = 2;
export const TRUNCATE = 3;
export type Operation = typeof INSERT | typeof UPDATE | typeof DELETE | typeof TRUNCATE;

export interface Commit {
  lsn: bigint;
  /** Microseconds since 2000, as Postgres counts them. */
  time: bigint;
  xid: number;
}

/** What every output plugin's parser turns the stream into. */
export interface ChangeSink {
  begin(commit: Commit): void;
  /** `before` is missing from an update or delete whose old row was not logged in full. */
  change(operation: Operation, layout: Layout, before: Cells | undefined, after: Cells | undefined): void;
  /** A transactional logical message. Anyone can send one, so its content proves nothing. */
  message(prefix: string, content: Buffer): void;
  /** The transaction's row in the stamp table: its xid, its role and its application name. */
  stamp(row: Cells): void;
  commit(endLsn: bigint): void;
}

export interface PluginParser {
  /** The options of START_REPLICATION. */
  options: Record<string, string>;
  /** Set if it needs the server's debug notices. Each is handed over before the message that it belongs to. */
  notice?: (text: string) => void;
  parse(message: Buffer): void;
}
