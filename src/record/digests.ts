// Recomputes a session's digests from the store's tables alone. The store's own checks are functions that its
// superuser can replace, so their "all is well" is not taken on trust.
import { isDeepStrictEqual } from 'node:util';
import type { ISql } from 'postgres';
import { ImageDigest } from '../decoder/digest.js';
import { expectedShapeId, type Shape } from '../decoder/layouts.js';
import { formatLsn } from '../source/lsn.js';
import { chainHash } from './chain.js';

const BLOCK_TRANSACTIONS = 1000;
const FRAMES_A_QUERY = 16;
const ARRAY_HEADER_BYTES = 20;
const LSN_ELEMENT_BYTES = 12;
/** A transaction's LSN, time and xid. */
const COMMIT_BYTES = 24;
const NOTHING = Buffer.alloc(0);

/** What the chain says of a session. */
export interface SealedDigests {
  transactions: string;
  changes: string;
  leftOut: string;
}

/** Transactions that the session's digests take together. */
interface Block {
  commits: Buffer;
  changes: Buffer;
  excluded: boolean[];
  images_digests: string[];
  shapes: string[];
}

/** The images of one transaction in one frame, each after its length. */
interface Run {
  lsn: bigint;
  bytes: Buffer;
}

async function* blocks(sql: ISql, session: string): AsyncGenerator<Block> {
  for (let from = 0n; ;) {
    const [block] = await sql<Block[]>`
      SELECT string_agg(pg_lsn_send(lsn) || timestamptz_send(committed_at) || int8send(xid), '') AS commits,
             string_agg(digest || coalesce(images_digest, digest) || int8send(changes) || int8send(kept) || coalesce(sha256(
               convert_to(role, 'UTF8') || decode('00', 'hex') || convert_to(coalesce(application, ''), 'UTF8')), ''), '') AS changes,
             json_agg(EXISTS (SELECT FROM exclusion e WHERE e.session_id = s.id AND e.lsn = t.lsn OFFSET 0)) AS excluded,
             json_agg(encode(coalesce(images_digest, digest), 'hex')) AS images_digests,
             jsonb_path_query_array(jsonb_agg(DISTINCT shapes), '$[*][*]') AS shapes
      FROM session s, LATERAL (
        SELECT * FROM tx WHERE connector_id = s.connector_id AND action_id IS NULL AND lsn < s.to_lsn
          AND lsn >= greatest(s.from_lsn, ${formatLsn(from)}::text::pg_lsn)
        ORDER BY lsn LIMIT ${BLOCK_TRANSACTIONS}) t
      WHERE s.id = ${session} HAVING count(*) > 0`;
    if (block) yield block;
    if (block?.excluded.length !== BLOCK_TRANSACTIONS) return;
    from = block.commits.readBigUInt64BE(block.commits.length - COMMIT_BYTES) + 1n;
  }
}

/** Takes both arrays in Postgres's binary form. Tampering may have left either one short. */
function runsOf(lsns: Buffer, images: Buffer): Run[] {
  const runs: Run[] = [];
  const lsnAt = (place: number) =>
    place + LSN_ELEMENT_BYTES <= lsns.length ? lsns.readBigUInt64BE(place + 4) : undefined;
  let [place, end] = [ARRAY_HEADER_BYTES, ARRAY_HEADER_BYTES];
  for (let lsn = lsnAt(place); lsn !== undefined; lsn = lsnAt(place)) {
    const start = end;
    for (; lsnAt(place) === lsn; place += LSN_ELEMENT_BYTES)
      if (end + 4 <= images.length) end += 4 + images.readUInt32BE(end);
    runs.push({ lsn, bytes: images.subarray(start, end) });
  }
  return runs;
}

/** The runs from the session's start on, a few frames at a time. */
async function* runs(sql: ISql, session: string): AsyncGenerator<Run[], undefined> {
  for (let after = { lsn: '0/0', ordinal: '0' }; ;) {
    const frames = await sql<{ lsn: string; ordinal: string; lsns: Buffer; images: Buffer }[]>`
      SELECT last_lsn::text AS lsn, last_ordinal::text AS ordinal, array_send(lsns) AS lsns, array_send(images) AS images
      FROM frame WHERE connector_id = (SELECT connector_id FROM session WHERE id = ${session}) AND (last_lsn, last_ordinal) > (
        (SELECT greatest(from_lsn, ${after.lsn}::text::pg_lsn) FROM session WHERE id = ${session}), ${after.ordinal}::text::bigint)
      ORDER BY last_lsn, last_ordinal LIMIT ${FRAMES_A_QUERY}`;
    const last = frames.at(-1);
    if (!last) return;
    after = last;
    yield frames.flatMap((frame) => runsOf(frame.lsns, frame.images));
  }
}

/** Digests the images of one transaction after another, in commit order. */
class ImageReader {
  readonly #digest = new ImageDigest();
  #page: Run[] = [];
  #place = 0;

  constructor(private readonly pages: ReturnType<typeof runs>) {}

  async digestOf(lsn: bigint): Promise<string> {
    for (let last: Buffer = NOTHING; ; this.#place++) {
      if (this.#place >= this.#page.length) [this.#page, this.#place] = [(await this.pages.next()).value ?? [], 0];
      const run = this.#page[this.#place];
      if (!run || run.lsn > lsn) return Buffer.from(this.#digest.finish(last), 'binary').toString('hex');
      if (run.lsn < lsn) continue;
      this.#digest.add(last);
      last = run.bytes;
    }
  }
}

export async function matchesSeal(sql: ISql, session: string, sealed: SealedDigests): Promise<boolean> {
  const reader = new ImageReader(runs(sql, session));
  const found: SealedDigests = { transactions: '', changes: '', leftOut: '' };
  const leftOut: Buffer[] = [];
  const shapeIds = new Set<string>();
  const chainLeftOut = () => (found.leftOut = chainHash(found.leftOut, Buffer.concat(leftOut.splice(0))));
  for await (const block of blocks(sql, session)) {
    found.transactions = chainHash(found.transactions, block.commits);
    found.changes = chainHash(found.changes, block.changes);
    for (const shape of block.shapes) shapeIds.add(shape);
    for (const [place, stored] of block.images_digests.entries()) {
      const commit = block.commits.subarray(place * COMMIT_BYTES, (place + 1) * COMMIT_BYTES);
      if ((await reader.digestOf(commit.readBigUInt64BE())) !== stored) return false;
      if (block.excluded[place] && leftOut.push(commit) === BLOCK_TRANSACTIONS) chainLeftOut();
    }
  }
  if (leftOut.length > 0) chainLeftOut();
  const shapes = await sql<Shape[]>`SELECT * FROM shape WHERE id = ANY (${[...shapeIds]}::text[])`;
  return (
    shapes.filter((shape) => expectedShapeId(shape) === shape.id).length === shapeIds.size &&
    isDeepStrictEqual(found, sealed)
  );
}
