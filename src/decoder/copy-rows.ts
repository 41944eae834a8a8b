export const TEXT_TYPE = 25;
export const INT8_TYPE = 20;
export const LSN_TYPE = 3220;

const START_SIZE = 256 * 1024;

export const COPY_HEADER = Buffer.from('PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0', 'latin1');
export const COPY_TRAILER = Buffer.from([0xff, 0xff]);

/** A buffer that grows as it is written. */
export class GrowingBuffer {
  bytes = Buffer.allocUnsafe(START_SIZE);
  length = 0;

  reserve(more: number): void {
    if (this.length + more <= this.bytes.length) return;
    const larger = Buffer.allocUnsafe(Math.max(this.length + more, this.bytes.length * 2));
    this.bytes.copy(larger, 0, 0, this.length);
    this.bytes = larger;
  }

  /** Empties it, and lets go of the room that one huge value needed. */
  clear(): void {
    this.length = 0;
    if (this.bytes.length > 64 * START_SIZE) this.bytes = Buffer.allocUnsafe(START_SIZE);
  }
}

/** Rows in COPY's binary format. */
export class CopyRows extends GrowingBuffer {
  /** `room` is at least the size of the row's values; their length words are added here. */
  row(fields: number, room: number): this {
    this.reserve(2 + fields * 24 + room);
    this.length = this.bytes.writeInt16BE(fields, this.length);
    return this;
  }

  #word(value: number): this {
    this.length = this.bytes.writeInt32BE(value, this.length);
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
    this.#word(8).length = this.bytes.writeBigInt64BE(value, this.length);
    return this;
  }

  boolean(value: boolean): this {
    this.#word(1).bytes[this.length++] = Number(value);
    return this;
  }

  /** Text or bytes, one character for each byte. */
  latin1(value: string): this {
    this.#word(value.length).length += this.bytes.write(value, this.length, 'latin1');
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
