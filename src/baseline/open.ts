import { pipeline } from 'node:stream/promises';
import type pg from 'pg';
import { from as copyFrom } from 'pg-copy-streams';
import { openClient } from '../config/connection.js';
import type { WatchedTable } from '../decoder/layouts.js';
import type { Connector } from '../store/connectors.js';
import { type Store, STORE_SESSION } from '../store/store.js';
import { type BaselineProgress, FrameMaker } from './frames.js';
import { TableCopy } from './table-copy.js';

export interface Opening {
  label: string | null;
  actor: string;
  /** A position that the decoder has passed already. */
  after: string;
  /** Holds this copy's progress while it lasts. */
  copying: Set<BaselineProgress>;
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
  const { label, actor, after, copying } = opening;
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
