import { COPY_HEADER } from './copy-rows.js';

/** A row's field count and its one field's length. */
const ROW_HEADER_BYTES = 6;

/** Splits binary COPY output of one non-null column into its values, wherever the chunks happen to end. */
export class CopyFields {
  #held: Buffer[] = [];
  #heldBytes = 0;
  #skip = COPY_HEADER.length;
  #needed = COPY_HEADER.length;

  split(chunk: Buffer): Buffer[] {
    this.#held.push(chunk);
    this.#heldBytes += chunk.length;
    if (this.#heldBytes < this.#needed) return [];
    const bytes = this.#held.length === 1 ? chunk : Buffer.concat(this.#held);
    const fields: Buffer[] = [];
    let at = this.#skip;
    for (;;) {
      const hasHeader = bytes.length - at >= ROW_HEADER_BYTES;
      this.#needed = ROW_HEADER_BYTES + (hasHeader ? bytes.readUInt32BE(at + 2) : 0);
      if (bytes.length - at < this.#needed) break;
      fields.push(bytes.subarray(at + ROW_HEADER_BYTES, (at += this.#needed)));
    }
    this.#skip = 0;
    this.#heldBytes = bytes.length - at;
    this.#held = this.#heldBytes > 0 ? [bytes.subarray(at)] : [];
    return fields;
  }
}
