import type { Row, Sql } from 'postgres';
import { type Connection, explainConnectionError, openPool } from '../config/connection.js';
import { errorCode } from '../config/errors.js';
import type { Connector } from '../store/connectors.js';
import type { Store } from '../store/store.js';
import { pruneStamps } from './stamps.js';
import { watchedSql } from './watched-sql.js';
import { PINNED_SETTINGS, witnessConnection } from './witness.js';

const DEFINITION = watchedSql('definition');
const PROBE = watchedSql('probe').replace('/* definition.sql */', () => DEFINITION);

/** The fence has to be on disk for the decoder to see it, and must not wait for a standby. */
const PROBE_SESSION = {
  ...PINNED_SETTINGS,
  synchronous_commit: 'local',
  default_transaction_read_only: 'off',
  default_transaction_isolation: 'read committed',
  lock_timeout: '2s',
  plan_cache_mode: 'force_generic_plan',
};
const PROBE_TIMEOUT_MS = 25_000;

/** Reads the watched database's clock, snapshot and catalog, commits a fence, and stores all that. */
export class Prober {
  readonly #connection: Connection;
  #watched: Sql;

  constructor(
    private readonly store: Store,
    private readonly connector: Pick<Connector, 'id' | 'name' | 'slot' | 'publication'>,
  ) {
    this.#connection = witnessConnection(connector.name);
    this.#watched = openPool(this.#connection, PROBE_SESSION);
  }

  /** Returns the fence's LSN. */
  async probe(): Promise<string> {
    const { store, connector } = this;
    const begun = await store.value<{ tables: string; digests: string[]; began_at: string }>(
      store.sql`SELECT to_json(begin_probe(${connector.id}))`,
    );
    const read = (watched: Sql) =>
      store.value<string>(
        watched
          .unsafe<Row[]>(PROBE, [begun.tables, connector.publication, connector.slot, begun.digests, DEFINITION], {
            prepare: true,
          })
          .signal(AbortSignal.timeout(PROBE_TIMEOUT_MS)),
      );
    const seen = await read(this.#watched).catch(async (error: unknown) => {
      if (errorCode(error) !== '3D000') throw explainConnectionError(error, this.#connection);
      // The database was dropped. From a neighbour, the same query finds its tables and its slot gone.
      const neighbour = openPool({ ...this.#connection, database: 'postgres' }, PROBE_SESSION);
      return read(neighbour)
        .catch(() => Promise.reject(explainConnectionError(error, this.#connection) as Error))
        .finally(() => neighbour.end());
    });
    const fence = await store.value<string>(
      store.sql`SELECT record_probe(${connector.id}, ${seen}::text::jsonb, ${begun.began_at}::text::timestamptz)::text`,
    );
    // Stamps that stay do no harm, and the next probe takes them.
    await pruneStamps(this.#watched, connector.slot, AbortSignal.timeout(5000)).catch(() => undefined);
    return fence;
  }

  /** For work that can go on while the watched server is away. */
  tryProbe(): Promise<string | null> {
    return this.probe().catch(() => null);
  }

  /** Fails a probe in flight, and takes the next on a new connection. */
  reconnect(): void {
    void this.close();
    this.#watched = openPool(this.#connection, PROBE_SESSION);
  }

  async close(): Promise<void> {
    await this.#watched.end({ timeout: 0 });
  }
}
