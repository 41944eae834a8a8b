import type { Socket } from 'node:net';
import { pipeline } from 'node:stream/promises';
import type pg from 'pg';
import { from as copyFrom } from 'pg-copy-streams';
import type { Connection } from '../config/connection.js';
import type { Connector } from '../store/connectors.js';
import { STORE_SESSION } from '../store/store.js';
import { type Batch, FRAME_COLUMNS, TX_COLUMNS } from './batcher.js';
import { COPY_HEADER, COPY_TRAILER, type CopyRows } from './copy-rows.js';
import { formatLsn, parseLsn } from '../source/lsn.js';
import type { WatchedTable } from './layouts.js';
import { Link, socketOf } from './link.js';
import type { ServerFacts } from './transport.js';

/** A batch is sent in pieces, so that a slow upload shows its progress. */
const PIECE_BYTES = 2 ** 20;

/** So that the server frees the lock of a decoder whose machine has vanished. */
const WRITER_SESSION = {
  ...STORE_SESSION,
  tcp_keepalives_idle: '10',
  tcp_keepalives_interval: '5',
  tcp_keepalives_count: '3',
};

/** The settings changed under a batch, which was rolled back. Decoding starts again from the stored position. */
export class SettingsChanged extends Error {}

function* copyData(rows: Buffer): Generator<Buffer> {
  yield COPY_HEADER;
  for (let at = 0; at < rows.length; at += PIECE_BYTES) yield rows.subarray(at, at + PIECE_BYTES);
  yield COPY_TRAILER;
}

/** The connection that holds a connector's decoder lock, and the only one that stores its changes. */
export class Writer {
  /** Aborted when the connection, and with it the lock, is lost. */
  readonly lost: AbortSignal;
  readonly #losing = new AbortController();
  readonly #socket: Socket;
  #queue: Promise<unknown> = Promise.resolve();
  #awaitsAnswer = false;
  #inTransaction = false;
  #transactions = 0;
  #changes = 0;

  private constructor(
    private readonly client: pg.Client,
    private readonly connectorId: number,
  ) {
    this.lost = this.#losing.signal;
    this.#socket = socketOf(client);
    client.on('error', (error) => {
      this.#losing.abort(error);
    });
  }

  static link(store: Connection): Link {
    return new Link(store, WRITER_SESSION);
  }

  static async connect(link: Link, connectorId: number, signal: AbortSignal): Promise<Writer> {
    const writer = new Writer(await link.open(signal), connectorId);
    const socket = writer.#socket;
    link.watch(socket, () => (writer.#awaitsAnswer ? socket.bytesRead + socket.bytesWritten : undefined));
    return writer;
  }

  /** Calls back when this connector's decoder is woken, and when anything is sealed. */
  async listen(onWake: () => void, onSeal: () => void): Promise<void> {
    this.client.on('notification', ({ channel, payload }) => {
      if (channel === 'deedglass_record') onSeal();
      else if (Number(payload) === this.connectorId) onWake();
    });
    await this.#inTurn(() => this.client.query('LISTEN deedglass_wake; LISTEN deedglass_record'));
  }

  /** Lets a command's decoder see that a daemon is there to take over. */
  async announceDaemon(): Promise<void> {
    await this.#call('announce_daemon($1)');
  }

  /** The backend of a daemon that stands by, if there is one. A transaction that is half stored goes first. */
  waitingDaemon(): Promise<number | null> {
    return this.#inTurn(async () => (this.#inTransaction ? null : this.#select<number | null>('waiting_daemon($1)')));
  }

  tryLock(): Promise<boolean> {
    return this.#call('try_lock_decoder($1)');
  }

  async unlock(): Promise<void> {
    await this.#call('unlock_decoder($1)');
  }

  connector(): Promise<Connector> {
    return this.#call('to_jsonb(c) FROM connector c WHERE id = $1');
  }

  watchedTables(): Promise<WatchedTable[]> {
    const query = `
      SELECT w.*, jsonb_path_query_array(coalesce(t.uniques, '[]'), '$[*].columns') AS uniques
      FROM watched_table w LEFT JOIN catalog_tables((latest_probe($1)).catalog) t USING (relid)
      WHERE connector_id = $1 ORDER BY w.covered`;
    return this.#inTurn(async () => (await this.client.query<WatchedTable>(query, [this.connectorId])).rows);
  }

  /** The position to stream from. */
  async resume({ systemId, timeline, serverLsn, slotLsn }: ServerFacts): Promise<bigint> {
    return parseLsn(await this.#call('resume_decoder($1, $2, $3, $4, $5)', systemId, timeline, serverLsn, slotLsn));
  }

  /** Notes that nothing can be read from `position` on. */
  async giveUp(position: bigint, cause: string): Promise<void> {
    await this.#call('block_decoder($1, $2, $3)', formatLsn(position), cause);
  }

  /**
   * Stores a batch. One that ends inside a transaction leaves the store's transaction open, so that a transaction
   * of any size is stored whole or not at all. Returns whether a session is waiting for the new position.
   */
  store(connector: Connector, from: bigint, batch: Batch): Promise<boolean> {
    return this.#inTurn(() => this.#store(connector, from, batch));
  }

  /** Forgets whatever was stored since the last position. */
  rollBack(): Promise<void> {
    return this.#inTurn(async () => {
      if (this.#inTransaction) await this.client.query('ROLLBACK');
      this.#inTransaction = false;
    });
  }

  /** Does not wait for a server that is stalled or silent. Whatever is not committed is decoded again. */
  async close(): Promise<void> {
    const timer = setTimeout(() => this.#socket.destroy(), 1000);
    this.#losing.abort(new Error('The decoder was stopped.'));
    await this.client.end();
    clearTimeout(timer);
  }

  /** The connection does one thing at a time. */
  #inTurn<T>(work: () => Promise<T>): Promise<T> {
    const result = this.#queue.then(async () => {
      this.lost.throwIfAborted();
      this.#awaitsAnswer = true;
      return work().finally(() => (this.#awaitsAnswer = false));
    });
    this.#queue = result.catch(() => undefined);
    return result;
  }

  /** $1 is the connector. */
  async #select<T>(expression: string, ...values: unknown[]): Promise<T> {
    const query = { text: `SELECT ${expression}`, values: [this.connectorId, ...values], rowMode: 'array' as const };
    return (await this.client.query<[T]>(query)).rows[0]?.[0] as T;
  }

  #call<T>(expression: string, ...values: unknown[]): Promise<T> {
    return this.#inTurn(() => this.#select<T>(expression, ...values));
  }

  async #store(connector: Connector, from: bigint, batch: Batch): Promise<boolean> {
    const { client } = this;
    if (!this.#inTransaction) {
      this.#inTransaction = true;
      this.#transactions = this.#changes = 0;
      await client.query('BEGIN');
    }
    if (batch.shapes.length > 0) {
      await client.query(
        'INSERT INTO shape SELECT * FROM jsonb_populate_recordset(NULL::shape, $1) ORDER BY id ON CONFLICT DO NOTHING',
        [JSON.stringify(batch.shapes)],
      );
    }
    await this.#copy(`frame (${FRAME_COLUMNS})`, batch.frames);
    await this.#copy(`tx (${TX_COLUMNS})`, batch.transactions);
    this.#transactions += batch.transactionCount;
    this.#changes += batch.changeCount;
    if (batch.position === undefined) return false;
    const { rows } = await client.query<{ awaited: boolean | null }>({
      name: 'advance',
      text: 'SELECT advance_decoder($1, $2, $3, $4, $5, $6) AS awaited',
      values: [
        connector.id,
        connector.revision,
        formatLsn(from),
        formatLsn(batch.position),
        this.#transactions,
        this.#changes,
      ],
    });
    const awaited = rows[0]?.awaited ?? null;
    if (awaited === null) throw new SettingsChanged();
    await client.query('COMMIT');
    this.#inTransaction = false;
    return awaited;
  }

  async #copy(target: string, rows: CopyRows): Promise<void> {
    if (rows.length === 0) return;
    const copy = this.client.query(copyFrom(`COPY ${target} FROM STDIN (FORMAT binary)`));
    await pipeline(copyData(rows.view()), copy);
  }
}
