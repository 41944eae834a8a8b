import { Cells, NULL_CELL } from '../decoder/changes.js';

const TAB = 0x09;
const NEWLINE = 0x0a;
const BACKSLASH = 0x5c;
const NULL_MARK = 0x4e;
/** \b \f \n \r \t \v. After a backslash, any other byte stands for itself. */
const ESCAPES: Partial<Record<number, number>> = { 0x62: 8, 0x66: 12, 0x6e: 10, 0x72: 13, 0x74: 9, 0x76: 11 };

/** Splits COPY's text output into rows, whose cells are the text that the change log would give. */
export class CopyTextReader {
  readonly #cells = new Cells();
  /** The start of a row that the chunks so far have not finished. */
  #pending: Buffer[] = [];

  /** Calls `onRow` for each row that the chunk completes. The cells are valid during that call only. */
  read(chunk: Buffer, onRow: (cells: Cells) => void): void {
    this.#pending.push(chunk);
    const end = chunk.lastIndexOf(NEWLINE) + 1;
    if (end === 0) return;
    // A copy, so that values can be unescaped where they are.
    const bytes = Buffer.concat(this.#pending);
    this.#pending = [chunk.subarray(end)];
    this.#split(bytes, bytes.length - (chunk.length - end), onRow);
  }

  #split(bytes: Buffer, end: number, onRow: (cells: Cells) => void): void {
    const cells = this.#cells;
    cells.bytes = bytes;
    let [column, start, to, isNull] = [0, 0, 0, false];
    for (let from = 0; from < end; from++) {
      const byte = bytes[from] ?? 0;
      if (byte === BACKSLASH) {
        const escaped = bytes[++from] ?? 0;
        isNull = escaped === NULL_MARK;
        bytes[to++] = ESCAPES[escaped] ?? escaped;
      } else if (byte === TAB || byte === NEWLINE) {
        cells.starts[column] = start;
        cells.lengths[column++] = isNull ? NULL_CELL : to - start;
        start = to;
        isNull = false;
        if (byte === TAB) continue;
        onRow(cells);
        column = 0;
      } else {
        bytes[to++] = byte;
      }
    }
  }
}
