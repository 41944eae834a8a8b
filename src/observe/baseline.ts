import { pipeline } from 'node:stream/promises';
import type pg from 'pg';
import { from as copyFrom } from 'pg-copy-streams';
import { openClient } from '../config/connection.js';
import { credentials } from '../config/credentials.js';
import { Failure } from '../config/errors.js';
import { formatSize } from '../config/units.js';
import { MAX_IMAGE_BYTES } from '../decoder/batcher.js';
import { INSERT } from '../decoder/changes.js';
import { COPY_HEADER, COPY_TRAILER, CopyRows, TEXT_TYPE } from '../decoder/copy-rows.js';
import { ImageBuffer } from '../decoder/images.js';
import type { WatchedTable } from '../decoder/layouts.js';
import { CopyTextReader } from '../source/copy-text.js';
import { type CopiedTable, TableCopy } from '../source/table-copy.js';
import type { Connector } from '../store/connectors.js';
import { type Store, STORE_SESSION } from '../store/store.js';
import { type BaselineProgress, copying } from './baseline-progress.js';

const FRAME_BYTES = 64 * 1024;

/** Turns the rows of one table after another into the binary COPY of `baseline_frame`, in flat memory. */
class FrameMaker {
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

export interface Opening {
  label: string | null;
  actor: string;
  /** A position that the decoder has passed already. */
  after: string;
  probe: () => Promise<string>;
  /** Returns once the decoder has passed the fence. */
  reach: (fence: string) => Promise<void>;
}

async function firstValue(client: pg.Client, text: string, values: unknown[] = []): Promise<string> {
  return (await client.query<[string]>({ text, values, rowMode: 'array' })).rows[0]?.[0] ?? '';
}

/** Stores the rows and returns the rest of what attach_baseline needs. */
async function storeCopy(copy: TableCopy, writer: pg.Client, maker: FrameMaker): Promise<object> {
  const finishDump = await copy.startDump();
  await pipeline(maker.frames(copy), writer.query(copyFrom('COPY baseline_frame FROM STDIN (FORMAT binary)')));
  return {
    ...(await finishDump()),
    snapshot: copy.snapshot,
    shapes: copy.tables.flatMap(({ partitioned, layout }) => (partitioned ? [] : [layout.whole])),
    tables: copy.tables.map(({ relid, name, root, depth, columns, partitioned, layout }) => ({
      ...{ relid, name, root, depth, columns },
      shape_id: partitioned ? null : layout.whole.id,
      rows: maker.rows.get(relid) ?? 0,
    })),
  };
}

/**
 * Copies the watched tables, then opens the session while they are still locked against DDL. The copy and the
 * session are one transaction of the store, so a failure or a crash leaves neither. Returns the session's id.
 */
export async function openWithBaseline(store: Store, connector: Connector, opening: Opening): Promise<string> {
  const { label, actor, after } = opening;
  const progress = { connector: connector.name, table: '', rows: 0, bytes: 0 };
  await store.sql`SELECT check_label(${label})`;
  const watched = await store.sql<WatchedTable[]>`SELECT * FROM tables_to_copy(${connector.id})`;
  const copy = await TableCopy.connect(connector.name);
  let writer: pg.Client | undefined;
  try {
    copying.add(progress);
    writer = await openClient(store.connection, STORE_SESSION);
    await copy.begin(watched);
    await writer.query('BEGIN');
    const baselineId = Number(await firstValue(writer, 'INSERT INTO baseline DEFAULT VALUES RETURNING id'));
    const copied = await storeCopy(copy, writer, new FrameMaker(connector, baselineId, progress));
    const fence = await opening.probe();
    await copy.commit();
    copying.delete(progress);
    await opening.reach(fence);
    const id = await firstValue(writer, 'SELECT start_session($1, $2, $3, $4)', [connector.name, label, actor, fence]);
    const facts = JSON.stringify({ ...copied, after, revision: connector.revision });
    await writer.query('SELECT attach_baseline($1, $2, $3)', [id, baselineId, facts]);
    await writer.query('COMMIT');
    return id;
  } finally {
    copying.delete(progress);
    await Promise.all([copy.close(), writer?.end()]);
  }
}
