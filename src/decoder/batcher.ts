import { type Cells, type ChangeSink, type Commit, DELETE, type Operation, TRUNCATE, UPDATE } from './changes.js';
import { CopyRows, INT8_TYPE, LSN_TYPE, TEXT_TYPE } from './copy-rows.js';
import { ImageDigest } from './digest.js';
import { ImageBuffer } from './images.js';
import type { Layout, Shape } from './layouts.js';
import { MARKER_LENGTH, MARKER_PREFIX } from './markers.js';

const FRAME_BYTES = 64 * 1024;
/** An image, and the script line made of it, must fit one JavaScript string and one Postgres value. */
export const MAX_IMAGE_BYTES = 450 * 2 ** 20;

export const FRAME_COLUMNS = 'connector_id, first_lsn, last_lsn, last_ordinal, lsns, images';
export const TX_COLUMNS =
  'connector_id, lsn, committed_at, xid, changes, kept, truncates, shapes, counts, digest, images_digest, role, application, action_id';

/** Rows on their way to the store. */
export class Batch {
  readonly frames = new CopyRows();
  readonly transactions = new CopyRows();
  shapes: Shape[] = [];
  transactionCount = 0;
  changeCount = 0;
  /** Set if it ends between two transactions: the position that storing it reaches. */
  position: bigint | undefined;

  get bytes(): number {
    return this.frames.length + this.transactions.length;
  }

  clear(): this {
    this.frames.clear();
    this.transactions.clear();
    this.shapes = [];
    this.transactionCount = this.changeCount = 0;
    this.position = undefined;
    return this;
  }
}

/** Turns changes into frames, and into one row of counts and digests for each transaction. */
export class Batcher implements ChangeSink {
  #batch = new Batch();
  #spare = new Batch();
  readonly #images: ImageBuffer;
  readonly #digest = new ImageDigest();
  /** How much of the open frame is in the digest. Hashing many images in one call is much faster. */
  #digested = 0;
  readonly #knownShapes = new Set<string>();
  /** The commit LSN of each image in the open frame, and the last one's place in its transaction. */
  #lsns: bigint[] = [];
  #lastOrdinal = 0;

  #commit: Commit | undefined;
  /** Inserts, updates, deletes and truncates of the current transaction, for each shape's id. */
  readonly #counts = new Map<string, number[]>();
  #changes = 0;
  #kept = 0;
  #keptDigest: string | undefined;
  #truncates = false;
  #sawMessage = false;
  /** Set when a transaction begins with what may be the Gate's marker, for the decoder to look into. */
  marker: { content: string; xid: number } | undefined;
  #action: string | undefined;
  /** The role and application name of its stamp, one character for each byte. */
  #writer: string[] | undefined;

  /** The end of the last transaction that is worth storing, if it has not been cut into a batch yet. */
  #reached: bigint | undefined;

  constructor(
    private readonly connectorId: number,
    private readonly maxImages: number,
    digestKey: Buffer,
    private readonly isAttributed = false,
  ) {
    this.#images = new ImageBuffer(digestKey);
  }

  get bytes(): number {
    return this.#batch.bytes;
  }

  /** Whether a cut here would move the stored position. */
  get canCommit(): boolean {
    return this.#commit === undefined && this.#reached !== undefined;
  }

  begin(commit: Commit): void {
    this.#commit = commit;
    this.#counts.clear();
    this.#changes = this.#kept = 0;
    this.#keptDigest = this.#writer = this.#action = undefined;
    this.#truncates = this.#sawMessage = false;
  }

  change(operation: Operation, layout: Layout, before: Cells | undefined, after: Cells | undefined): void {
    const shape = !before && (operation === UPDATE || operation === DELETE) ? layout.partial : layout.whole;
    this.#count(shape, operation);
    const images = this.#images;
    const start = images.length;
    images.write(operation, shape, layout, before, after);
    const isWithinCap = this.#kept < this.maxImages || this.#action !== undefined;
    const keep = this.#keptDigest === undefined && isWithinCap && images.length - start <= MAX_IMAGE_BYTES;
    if (keep) {
      this.#lsns.push(this.#commit?.lsn ?? 0n);
      this.#lastOrdinal = ++this.#kept;
      if (images.length >= FRAME_BYTES) this.#closeFrame();
    } else {
      this.#digest.add(this.#takeUndigested(start));
      this.#keptDigest ??= this.#digest.peek();
      this.#digest.add(this.#takeUndigested());
      images.length = this.#digested = start;
    }
  }

  /** A fence is known by its position alone, so all a message does is get that position stored. */
  message(prefix: string, content: Buffer): void {
    this.#sawMessage ||= prefix === 'deedglass';
    if (prefix === MARKER_PREFIX && content.length === MARKER_LENGTH && this.#commit && this.#changes === 0)
      this.marker = { content: content.toString('latin1'), xid: this.#commit.xid };
  }

  /** A transaction that an action claims keeps every image, and is stored even if it changed nothing. */
  claim(action: string): void {
    this.#action = action;
  }

  stamp({ bytes, starts, lengths }: Cells): void {
    const text = (column: number) => bytes.subarray(starts[column]).toString('latin1', 0, lengths[column]);
    this.#writer ??= [text(1), text(2)];
  }

  commit(endLsn: bigint): void {
    const isStored = this.#changes > 0 || this.#action !== undefined;
    if (this.#commit && isStored) this.#addTransaction(this.#commit);
    // Storing an empty transaction's position would loop for ever where the store shares the watched database.
    if (isStored || this.#sawMessage) this.#reached = endLsn;
    this.#commit = undefined;
  }

  /** Hands over the rows so far. They stay valid until the next cut. */
  cut(): Batch {
    const batch = this.#batch;
    if (this.canCommit) {
      this.#closeFrame();
      batch.position = this.#reached;
      this.#reached = undefined;
    }
    this.#batch = this.#spare.clear();
    this.#spare = batch;
    return batch;
  }

  #count(shape: Shape, operation: Operation): void {
    let counts = this.#counts.get(shape.id);
    if (!counts) {
      this.#counts.set(shape.id, (counts = [0, 0, 0, 0]));
      if (!this.#knownShapes.has(shape.id)) this.#batch.shapes.push(shape);
      this.#knownShapes.add(shape.id);
    }
    counts[operation] = (counts[operation] ?? 0) + 1;
    this.#truncates ||= operation === TRUNCATE;
    this.#changes++;
  }

  #takeUndigested(end = this.#images.length): Buffer {
    const bytes = this.#images.bytes.subarray(this.#digested, end);
    this.#digested = end;
    return bytes;
  }

  #closeFrame(): void {
    const images = this.#images;
    const lsns = this.#lsns;
    const [first, last] = [lsns[0], lsns.at(-1)];
    if (first === undefined || last === undefined) return;
    this.#digest.add(this.#takeUndigested());
    const row = this.#batch.frames.row(6, lsns.length * 12 + images.length);
    row.int4(this.connectorId).big(first).big(last).int8(this.#lastOrdinal);
    row.array(LSN_TYPE, lsns.length, lsns.length * 12);
    for (const lsn of lsns) row.big(lsn);
    row.array(TEXT_TYPE, lsns.length, images.length).raw(images.bytes, images.length);
    images.clear();
    this.#digested = 0;
    this.#lsns = [];
  }

  #addTransaction({ lsn, time, xid }: Commit): void {
    const shapes = this.#counts.size;
    const [role = this.isAttributed ? '' : undefined, application] = this.#writer ?? [];
    const row = this.#batch.transactions.row(14, (role?.length ?? 0) + (application?.length ?? 0) + 96 + shapes * 68);
    row
      .int4(this.connectorId)
      .big(lsn)
      .big(time)
      .int8(xid)
      .int8(this.#changes)
      .int8(this.#kept)
      .boolean(this.#truncates);
    row.array(TEXT_TYPE, shapes, shapes * 20);
    for (const id of this.#counts.keys()) row.latin1(id);
    row.array(INT8_TYPE, shapes * 4, shapes * 48);
    for (const counts of this.#counts.values()) for (const count of counts) row.int8(count);
    row.latin1(this.#digest.finish(this.#takeUndigested()));
    for (const text of [this.#keptDigest, role, application, this.#action]) {
      if (text === undefined) row.null();
      else row.latin1(text);
    }
    this.#batch.transactionCount++;
    this.#batch.changeCount += this.#changes;
  }
}
