import { NULL_CELL } from './changes.js';
import { GrowingBuffer } from './copy-rows.js';

const code = (character: string) => character.charCodeAt(0);
const QUOTE = code('"');
const BACKSLASH = code('\\');
const COMMA = code(',');
const OPEN = code('{');
const CLOSE = code('}');
const UNICODE = code('u');
const NULL = code('n');
const ESCAPES = new Map(
  Object.entries({ b: '\b', f: '\f', n: '\n', r: '\r', t: '\t' }).map(([letter, is]) => [code(letter), code(is)]),
);
const BOOLEAN_TYPE = 16;
const BYTEA_TYPE = 17;

/** A value's place in the row's bytes. */
export interface Column {
  name: string;
  type: number;
  start: number;
  length: number;
}

/**
 * Reads one change of wal2json's format 2, with each value turned back into the text that Postgres printed.
 * JSON.parse would round numbers, and cannot take a message longer than a JavaScript string.
 */
export class Wal2jsonRow extends GrowingBuffer {
  schema = '';
  table = '';
  /** The new row. A large value that an update left alone is missing. */
  columns: Column[] = [];
  /** As much of the old row as was logged. */
  identity: Column[] = [];
  #message: Buffer = Buffer.alloc(0);
  #at = 0;

  read(message: Buffer): this {
    this.clear();
    this.reserve(message.length);
    this.#message = message;
    // Nothing before the schema holds a user's text.
    this.#at = message.indexOf(',"schema":');
    this.#expect(',"schema":');
    this.schema = this.#name();
    this.#expect(',"table":');
    this.table = this.#name();
    this.columns = this.#take(',"columns":[') ? this.#columns() : [];
    this.identity = this.#take(',"identity":[') ? this.#columns() : [];
    this.#expect('}');
    return this;
  }

  replace(column: Column, text: string): void {
    this.reserve(text.length);
    column.start = this.length;
    this.length += column.length = this.bytes.write(text, this.length);
  }

  #take(text: string): boolean {
    for (let place = 0; place < text.length; place++)
      if (this.#message[this.#at + place] !== text.charCodeAt(place)) return false;
    this.#at += text.length;
    return true;
  }

  #expect(text: string): void {
    if (!this.#take(text)) throw new Error(`This version of wal2json sent a change without ${text} where it belongs.`);
  }

  #columns(): Column[] {
    const columns: Column[] = [];
    while (this.#message[this.#at] === OPEN) {
      this.#expect('{"name":');
      const name = this.#name();
      this.#expect(',"typeoid":');
      const end = this.#message.indexOf(COMMA, this.#at);
      const type = Number(this.#message.toString('latin1', this.#at, end));
      this.#at = end;
      this.#expect(',"value":');
      const start = this.length;
      columns.push({ name, type, start, length: this.#value(type) ? this.length - start : NULL_CELL });
      this.#expect('}');
      this.#take(',');
    }
    this.#expect(']');
    return columns;
  }

  /** Appends the value's text, and returns false if it is null. */
  #value(type: number): boolean {
    const first = this.#message[this.#at];
    if (first === QUOTE) {
      if (type === BYTEA_TYPE) this.length += this.bytes.write('\\x', this.length);
      this.#string();
      return true;
    }
    const start = this.#at;
    this.#at = this.#message.indexOf(CLOSE, start);
    if (first === NULL) return false;
    // Postgres prints true and false as their first letters.
    const end = type === BOOLEAN_TYPE ? start + 1 : this.#at;
    for (let from = start; from < end; from++) this.bytes[this.length++] = this.#message[from] ?? 0;
    return true;
  }

  #name(): string {
    const start = this.length;
    this.#string();
    const name = this.bytes.toString('utf8', start, this.length);
    this.length = start;
    return name;
  }

  #string(): void {
    const { bytes } = this;
    const message = this.#message;
    let from = this.#at + 1;
    let to = this.length;
    for (let byte = message[from++]; byte !== QUOTE && byte !== undefined; byte = message[from++]) {
      if (byte === BACKSLASH) {
        const letter = message[from++] ?? 0;
        // Postgres uses \u for control characters only.
        byte =
          letter === UNICODE
            ? parseInt(message.toString('latin1', from, (from += 4)), 16)
            : (ESCAPES.get(letter) ?? letter);
      }
      bytes[to++] = byte;
    }
    this.#at = from;
    this.length = to;
  }
}
