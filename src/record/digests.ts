// Recomputes a session's digests from the store's tables alone. The store's own checks are functions that its
// superuser can replace, so their "all is well" is not taken on trust.
import type { ISql } from 'postgres';
import { GrowingBuffer } from '../decoder/copy-rows.js';
import { ImageDigest } from '../decoder/digest.js';
import { expectedShapeId, type Shape } from '../decoder/layouts.js';
import { chainHash } from './chain.js';

const PAGE = 1000;
const BASE32 = '0123456789abcdefghjkmnpqrstvwxyz';

/** What the chain says of a session. */
export interface SealedDigests {
  transactions: string;
  changes: string;
  leftOut: string;
}

interface Member {
  /** As 16 hex digits, which sort as LSNs do. */
  lsn: string;
  ms: number;
  /** Its part of the session's digest of changes. */
  digests: Buffer;
  images_digest: string;
  shapes: string[];
  excluded: boolean;
}

const asLsn = (hex: string) => `${hex.slice(0, 8)}/${hex.slice(8)}`;

function transactionId({ ms, lsn }: Member): string {
  const time = ms.toString(32).padStart(10, '0');
  return `dtx_${time.replace(/./g, (digit) => BASE32.charAt(parseInt(digit, 32)))}${lsn}`;
}

/** Chains a list in blocks of 1,000 items. */
class ListDigest {
  #digest = '';
  #block: Buffer[] = [];

  add(item: Buffer): void {
    if (this.#block.push(item) === PAGE) this.finish();
  }

  finish(): string {
    if (this.#block.length > 0) this.#digest = chainHash(this.#digest, Buffer.concat(this.#block));
    this.#block = [];
    return this.#digest;
  }
}

async function* members(sql: ISql, session: string): AsyncGenerator<Member> {
  for (let after: Member | undefined; ;) {
    const page: Member[] = await sql<Member[]>`
      SELECT encode(pg_lsn_send(t.lsn), 'hex') AS lsn, floor(extract(epoch FROM committed_at) * 1000)::float8 AS ms,
             digest || coalesce(images_digest, digest) || int8send(changes) || int8send(kept) || coalesce(sha256(
               convert_to(role, 'UTF8') || decode('00', 'hex') || convert_to(coalesce(application, ''), 'UTF8')), '') AS digests, shapes,
             encode(coalesce(images_digest, digest), 'hex') AS images_digest,
             EXISTS (SELECT FROM exclusion e WHERE e.session_id = s.id AND e.lsn = t.lsn OFFSET 0) AS excluded
      FROM session s, LATERAL (
        SELECT * FROM tx WHERE connector_id = s.connector_id AND action_id IS NULL AND lsn < s.to_lsn
          AND lsn >= greatest(s.from_lsn, ${after ? asLsn(after.lsn) : null}::text::pg_lsn + 1)
        ORDER BY lsn LIMIT ${PAGE}) t
      WHERE s.id = ${session} ORDER BY t.lsn`;
    yield* page;
    after = page[PAGE - 1];
    if (!after) return;
  }
}

/** Each image from the session's start on, with its commit LSN. */
async function* images(sql: ISql, session: string): AsyncGenerator<[lsn: string, image: string][], undefined> {
  for (let after = { lsn: '0/0', ordinal: '0' }; ;) {
    const frames = await sql<{ lsn: string; ordinal: string; images: [string, string][] }[]>`
      SELECT last_lsn::text AS lsn, last_ordinal::text AS ordinal,
             (SELECT json_agg(ARRAY[encode(pg_lsn_send(lsn), 'hex'), image]) FROM unnest(lsns, images) AS i (lsn, image)) AS images
      FROM session s, LATERAL (
        SELECT * FROM frame WHERE connector_id = s.connector_id AND (last_lsn, last_ordinal) > (
          greatest(s.from_lsn, ${after.lsn}::text::pg_lsn), ${after.ordinal}::text::bigint)
        ORDER BY last_lsn, last_ordinal LIMIT 16) f
      WHERE s.id = ${session} ORDER BY last_lsn, last_ordinal`;
    const last = frames.at(-1);
    if (!last) return;
    after = last;
    yield frames.flatMap((frame) => frame.images);
  }
}

/** Digests the images of one transaction after another, in commit order. */
class ImageReader {
  readonly #buffer = new GrowingBuffer();
  readonly #digest = new ImageDigest(this.#buffer);
  #page: [string, string][] = [];
  #place = 0;

  constructor(private readonly pages: ReturnType<typeof images>) {}

  async digestOf(lsn: string): Promise<string> {
    let isEmpty = true;
    for (;;) {
      if (this.#place >= this.#page.length) [this.#page, this.#place] = [(await this.pages.next()).value ?? [], 0];
      const next = this.#page[this.#place];
      if (!next || next[0] > lsn) return isEmpty ? '' : Buffer.from(this.#digest.finish(), 'binary').toString('hex');
      this.#place++;
      if (next[0] !== lsn) continue;
      isEmpty = false;
      this.#add(next[1]);
    }
  }

  #add(image: string): void {
    const buffer = this.#buffer;
    const length = Buffer.byteLength(image);
    buffer.reserve(4 + length);
    buffer.length = buffer.bytes.writeUInt32BE(length) + buffer.bytes.write(image, 4);
    this.#digest.add(0);
    this.#digest.catchUp();
    buffer.clear();
  }
}

export async function matchesSeal(sql: ISql, session: string, sealed: SealedDigests): Promise<boolean> {
  const reader = new ImageReader(images(sql, session));
  const [ids, changes, leftOut] = [new ListDigest(), new ListDigest(), new ListDigest()];
  const shapeIds = new Set<string>();
  for await (const member of members(sql, session)) {
    if ((await reader.digestOf(member.lsn)) !== member.images_digest) return false;
    const id = Buffer.from(transactionId(member));
    ids.add(id);
    changes.add(member.digests);
    if (member.excluded) leftOut.add(id);
    for (const shape of member.shapes) shapeIds.add(shape);
  }
  const shapes = await sql<Shape[]>`SELECT * FROM shape WHERE id = ANY (${[...shapeIds]}::text[])`;
  return (
    shapes.filter((shape) => expectedShapeId(shape) === shape.id).length === shapeIds.size &&
    ids.finish() === sealed.transactions &&
    changes.finish() === sealed.changes &&
    leftOut.finish() === sealed.leftOut
  );
}
