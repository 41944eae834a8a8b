export const TEXT_TYPE = 25;
export const INT8_TYPE = 20;
export const LSN_TYPE = 3220;

const START_SIZE = 256 * 1024;

export const COPY_HEADER = Buffer.from('PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0', 'latin1');
export const COPY_TRAILER = Buffer.from([0xff, 0xff]);

/** A buffer that grows as it is written. */
export class GrowingBuffer {
  bytes = Buffer.allocUnsafeSlow(START_SIZE);
  length = 0;
  /** The same bytes. It writes numbers several times as fast as a Buffer's methods. */
  protected numbers = new DataView(this.bytes.buffer);

  reserve(more: number): void {
    if (this.length + more <= this.bytes.length) return;
    this.#resize(Math.max(this.length + more, this.bytes.length * 2));
  }

  /** Empties it, and lets go of the room that one huge value needed. */
  clear(): void {
    this.length = 0;
    if (this.bytes.length > 64 * START_SIZE) this.#resize(START_SIZE);
  }

  #resize(size: number): void {
    const bytes = Buffer.allocUnsafeSlow(size);
    this.bytes.copy(bytes, 0, 0, this.length);
    this.bytes = bytes;
    this.numbers = new DataView(bytes.buffer);
  }
}

/** Rows in COPY's binary format. */
export class CopyRows extends GrowingBuffer {
  /** `room` is at least the size of the row's values; their length words are added here. */
  row(fields: number, room: number): this {
    this.reserve(2 + fields * 24 + room);
    this.numbers.setInt16(this.length, fields);
    this.length += 2;
    return this;
  }

  #word(value: number): this {
    this.numbers.setInt32(this.length, value);
    this.length += 4;
    return this;
  }

  null(): this {
    return this.#word(-1);
  }

  int4(value: number): this {
    return this.#word(4).#word(value);
  }

  /** A bigint column, from a number. */
  int8(value: number): this {
    return this.#word(8)
      .#word(Math.floor(value / 2 ** 32))
      .#word(value | 0);
  }

  /** An LSN or a timestamp. */
  big(value: bigint): this {
    this.#word(8).numbers.setBigInt64(this.length, value);
    this.length += 8;
    return this;
  }

  boolean(value: boolean): this {
    this.#word(1).bytes[this.length++] = Number(value);
    return this;
  }

  /** A short text or digest, one character for each byte. */
  latin1(value: string): this {
    const { bytes, length } = this.#word(value.length);
    for (let at = 0; at < value.length; at++) bytes[length + at] = value.charCodeAt(at);
    this.length += value.length;
    return this;
  }

  /** Starts an array with no nulls, whose elements and their length words take `size` bytes. They follow it. */
  array(type: number, count: number, size: number): this {
    return this.#word(20 + size)
      .#word(1)
      .#word(0)
      .#word(type)
      .#word(count)
      .#word(1);
  }

  raw(source: Buffer, length: number): this {
    this.length += source.copy(this.bytes, this.length, 0, length);
    return this;
  }

  /** The rows so far. They stay valid until this is written to again. */
  view(): Buffer {
    return this.bytes.subarray(0, this.length);
  }
}
