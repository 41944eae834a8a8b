import { credentials } from '../config/credentials.js';
import { Failure } from '../config/errors.js';
import { formatSize } from '../config/units.js';
import { MAX_IMAGE_BYTES } from '../decoder/batcher.js';
import { INSERT } from '../decoder/changes.js';
import { COPY_HEADER, COPY_TRAILER, CopyRows, TEXT_TYPE } from '../decoder/copy-rows.js';
import { ImageBuffer } from '../decoder/images.js';
import type { Connector } from '../store/connectors.js';
import { CopyTextReader } from './copy-text.js';
import type { CopiedTable, TableCopy } from './table-copy.js';

const FRAME_BYTES = 64 * 1024;

export interface BaselineProgress {
  connector: string;
  table: string;
  rows: number;
  bytes: number;
}

/** Turns the rows of one table after another into the binary COPY of `baseline_frame`, in flat memory. */
export class FrameMaker {
  readonly rows = new Map<number, number>();
  readonly #images: ImageBuffer;
  readonly #frame = new CopyRows();
  #count = 0;
  #place = 0;

  constructor(
    private readonly connector: Connector,
    private readonly baselineId: number,
    private readonly progress: BaselineProgress,
  ) {
    this.#images = new ImageBuffer(Buffer.from(credentials.digestKey(connector.name).read()));
  }

  async *frames(copy: TableCopy): AsyncGenerator<Buffer> {
    yield COPY_HEADER;
    for (const table of copy.tables.filter(({ partitioned }) => !partitioned)) {
      this.progress.table = table.name;
      const reader = new CopyTextReader();
      for await (const chunk of copy.read(table)) {
        reader.read(chunk, (cells) => {
          this.#images.write(INSERT, table.layout.whole, table.layout, undefined, cells);
          this.#count++;
        });
        if (this.#images.length >= FRAME_BYTES) yield this.#closeFrame(table);
      }
      if (this.#count > 0) yield this.#closeFrame(table);
    }
    yield COPY_TRAILER;
  }

  #closeFrame({ relid, name }: CopiedTable): Buffer {
    const [images, count] = [this.#images, this.#count];
    this.progress.bytes += images.length;
    this.progress.rows += count;
    this.rows.set(relid, (this.rows.get(relid) ?? 0) + count);
    this.#requireRoom(name);
    const row = this.#frame.row(5, images.length);
    row.int8(this.baselineId);
    // An oid is unsigned, and has the same four bytes.
    row.int4(relid | 0);
    row.int8(++this.#place).boolean(true);
    row.array(TEXT_TYPE, count, images.length).raw(images.bytes, images.length);
    const bytes = Buffer.from(row.view());
    row.clear();
    images.clear();
    this.#count = 0;
    return bytes;
  }

  #requireRoom(table: string): void {
    const { name, settings } = this.connector;
    const most = settings.witness.observe.baseline_max_size;
    if (this.progress.bytes > most) {
      throw new Failure(
        'state',
        `The baseline of ${name} passed witness.observe.baseline_max_size (${formatSize(most)}) in ${table}. No session was opened.`,
        "Raise that in the connector's file, or pass --no-baseline to go on without one.",
      );
    }
    if (this.#images.length > MAX_IMAGE_BYTES) {
      const problem = `${table} holds a row that is too large for a baseline. No session was opened.`;
      throw new Failure('state', problem, 'Pass --no-baseline to go on without one.');
    }
  }
}
