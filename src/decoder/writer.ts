import { pipeline } from 'node:stream/promises';
import type pg from 'pg';
import { from as copyFrom } from 'pg-copy-streams';
import { type Connection, openClient } from '../config/connection.js';
import type { Connector } from '../store/connectors.js';
import { STORE_SESSION } from '../store/store.js';
import { type Batch, FRAME_COLUMNS, TX_COLUMNS } from './batcher.js';
import { COPY_HEADER, COPY_TRAILER, type CopyRows } from './copy-rows.js';
import { formatLsn } from '../source/lsn.js';

/** So that the server frees the lock of a decoder whose machine has vanished. */
const WRITER_SESSION = {
  ...STORE_SESSION,
  tcp_keepalives_idle: '10',
  tcp_keepalives_interval: '5',
  tcp_keepalives_count: '3',
};

/** The settings changed under a batch, which was rolled back. Decoding starts again from the stored position. */
export class SettingsChanged extends Error {}

/** The connection that holds a connector's decoder lock, and the only one that stores its changes. */
export class Writer {
  /** Aborted when the connection, and with it the lock, is lost. */
  readonly lost: AbortSignal;
  #inTransaction = false;
  #transactions = 0;
  #changes = 0;

  private constructor(private readonly client: pg.Client) {
    const lost = new AbortController();
    client.on('error', (error) => {
      lost.abort(error);
    });
    this.lost = lost.signal;
  }

  static async connect(store: Connection): Promise<Writer> {
    return new Writer(await openClient(store, WRITER_SESSION));
  }

  async tryLock(connectorId: number): Promise<boolean> {
    const { rows } = await this.client.query<{ locked: boolean }>('SELECT try_lock_decoder($1) AS locked', [
      connectorId,
    ]);
    return rows[0]?.locked === true;
  }

  /**
   * Stores a batch. One that ends inside a transaction leaves the store's transaction open, so that a transaction
   * of any size is stored whole or not at all. Returns whether a session is waiting for the new position.
   */
  async store(connector: Connector, from: bigint, batch: Batch): Promise<boolean> {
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

  /** Forgets whatever was stored since the last position. */
  async rollBack(): Promise<void> {
    if (this.#inTransaction) await this.client.query('ROLLBACK');
    this.#inTransaction = false;
  }

  async close(): Promise<void> {
    await this.client.end();
  }

  async #copy(target: string, rows: CopyRows): Promise<void> {
    if (rows.length === 0) return;
    const copy = this.client.query(copyFrom(`COPY ${target} FROM STDIN (FORMAT binary)`));
    await pipeline([COPY_HEADER, rows.view(), COPY_TRAILER], copy, { signal: this.lost });
  }
}
