import type { ISql } from 'postgres';
import type { Store } from './store.js';

/** A row of the view `records`. */
export interface SealedRecord {
  seq: number;
  kind: string;
  at: string;
  actor: string;
  session_id: string | null;
  body: Record<string, unknown>;
  hash: string;
}

/** A row of the table `record`. */
export interface StoredLink {
  seq: number;
  kind: string;
  session_id: string | null;
  hash: string;
  entry: string;
}

export interface RecordFilter {
  session?: string;
  kind?: string;
  before?: number;
  limit: number;
}

export interface Purge {
  id: string;
  /** False if its frames were gone already. */
  purged: boolean;
  freed_bytes: number;
  /** Its transactions that other sessions hold too. */
  still_held: number;
}

/** Newest first. */
export function listRecords(store: Store, filter: RecordFilter): Promise<SealedRecord[]> {
  const { session = null, kind = null, before = null, limit } = filter;
  return store.values(store.sql`SELECT list_records(${session}, ${kind}, ${before}, ${limit})`);
}

/** The records after `seq`, in order, a page at a time. */
export async function* readLinks(sql: ISql, seq: number): AsyncGenerator<StoredLink> {
  for (;;) {
    const page = await sql<StoredLink[]>`
      SELECT seq::float8, kind, session_id, encode(hash, 'hex') AS hash, entry
      FROM record r WHERE r.seq > ${seq} ORDER BY r.seq LIMIT 500`;
    yield* page;
    const last = page[499];
    if (!last) return;
    seq = last.seq;
  }
}

export function purgeSession(store: Store, session: string, actor: string): Promise<Purge> {
  return store.value(store.sql`SELECT purge_frames(${session}, ${actor})`);
}
