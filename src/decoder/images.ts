import { createHmac } from 'node:crypto';
import { type Cells, DELETE, INSERT, type Operation, TRUNCATE, UNCHANGED_CELL } from './changes.js';
import { GrowingBuffer } from './copy-rows.js';
import { DIGEST, type Layout, type Shape, SKIP } from './layouts.js';

const QUOTE = 0x22;
const COMMA = 0x2c;
const BACKSLASH = 0x5c;
const CLOSE = 0x7d;
const NULL_TEXT = 0x4e554c4c;
const LETTERS = 'IUDT';

/**
 * Writes changes as images: a length word, then an array literal of the operation, the shape's id and the old and
 * new values. The same bytes are an element of a frame's text[] and the input of the transaction's digests.
 */
export class ImageBuffer extends GrowingBuffer {
  readonly #openings = new WeakMap<Shape, Buffer>();

  constructor(private readonly digestKey: Buffer) {
    super();
  }

  write(operation: Operation, shape: Shape, layout: Layout, before: Cells | undefined, after: Cells | undefined): void {
    const start = this.length;
    let opening = this.#openings.get(shape);
    if (!opening) this.#openings.set(shape, (opening = Buffer.from(`....{.,${shape.id}`)));
    this.reserve(opening.length + 1);
    this.bytes.set(opening, start);
    this.bytes[start + 5] = LETTERS.charCodeAt(operation);
    this.length += opening.length;
    if (operation !== INSERT && operation !== TRUNCATE) this.#row(layout, before, undefined);
    if (operation !== DELETE && operation !== TRUNCATE) this.#row(layout, after, before);
    this.bytes[this.length++] = CLOSE;
    this.numbers.setUint32(start, this.length - start - 4);
  }

  #row({ treatments }: Layout, row: Cells | undefined, before: Cells | undefined): void {
    for (let column = 0; column < treatments.length; column++) {
      if (treatments[column] === SKIP) continue;
      const cells = row?.lengths[column] === UNCHANGED_CELL ? before : row;
      const length = cells?.lengths[column] ?? -1;
      if (!cells || length < 0) {
        this.reserve(6);
        this.bytes[this.length] = COMMA;
        this.numbers.setUint32(this.length + 1, NULL_TEXT);
        this.length += 5;
        continue;
      }
      const start = cells.starts[column] ?? 0;
      if (treatments[column] === DIGEST) this.#digest(cells.bytes.subarray(start, start + length));
      else this.#text(cells.bytes, start, start + length);
    }
  }

  #digest(value: Buffer): void {
    const digest = Buffer.from(`hmac:${createHmac('sha256', this.digestKey).update(value).digest('hex')}`);
    this.#text(digest, 0, digest.length);
  }

  #text(source: Buffer, start: number, end: number): void {
    this.reserve(2 * (end - start) + 4);
    const { bytes } = this;
    let at = this.length;
    bytes[at++] = COMMA;
    bytes[at++] = QUOTE;
    for (let from = start; from < end; from++) {
      const byte = source[from] ?? 0;
      if (byte === QUOTE || byte === BACKSLASH) bytes[at++] = BACKSLASH;
      bytes[at++] = byte;
    }
    bytes[at++] = QUOTE;
    this.length = at;
  }
}
