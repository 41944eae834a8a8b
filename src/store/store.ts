import { readdirSync } from 'node:fs';
import type { ISql, PendingQuery, ReservedSql, Row, Sql } from 'postgres';
import { type Connection, explainConnectionError, openPool, parseConnection } from '../config/connection.js';
import { credentials } from '../config/credentials.js';
import { errorCode, errorMessage, Failure, type FailureKind } from '../config/errors.js';
import { packagePath, version } from '../config/package.js';

/** A batch must be on disk before its position is confirmed, whatever the server's default. */
export const STORE_SESSION = { search_path: 'deedglass,pg_temp', synchronous_commit: 'on', lock_timeout: '0' };

/** A download holds a connection for as long as its reader likes, so half of them are kept for everything else. */
const POOL_SIZE = 16;
const MOST_DOWNLOADS = POOL_SIZE / 2;

const KINDS: Record<string, FailureKind> = {
  DG001: 'usage',
  DG002: 'not_found',
  DG003: 'state',
  DG004: 'unavailable',
  DG005: 'forbidden',
};

/** The SQL files in one of the package's folders, in the order they are loaded. */
export function sqlFiles(folder: string): string[] {
  return readdirSync(packagePath(folder))
    .filter((name) => /^\d.*\.sql$/.test(name))
    .sort();
}

export interface StoreVersion {
  migrations: number;
  program: string;
}

export const PROGRAM_VERSION: StoreVersion = { migrations: sqlFiles('migrations').length, program: version };

/** Throws if a newer program wrote the store. Returns whether this one has to migrate it. */
export function needsMigration(stored: StoreVersion): boolean {
  const own = PROGRAM_VERSION;
  // The usual case goes first, because localeCompare has to load ICU.
  if (stored.migrations === own.migrations && stored.program === own.program) return false;
  const lead = stored.migrations - own.migrations || stored.program.localeCompare(own.program, 'en', { numeric: true });
  if (lead <= 0) return lead < 0;
  throw new Failure(
    'failed',
    `The store was upgraded by a newer Deedglass (${stored.program}) than this one (${own.program}).`,
    'Upgrade Deedglass here. Nothing was written.',
  );
}

export function storeConnection(): Connection {
  const credential = credentials.storeUrl();
  return parseConnection(credential.read(), `The store's URL (${credential.variable})`);
}

/** The database that holds the schema `deedglass`. Its rules are SQL functions; see sql/. */
export class Store {
  sql: Sql;
  #downloads = 0;

  constructor(readonly connection: Connection = storeConnection()) {
    this.sql = openPool(connection, STORE_SESSION, POOL_SIZE);
  }

  /** Fails the queries in flight and starts afresh. When one connection hangs, the others usually do too. */
  reconnect(): void {
    void this.sql.end({ timeout: 0 });
    this.sql = openPool(this.connection, STORE_SESSION, POOL_SIZE);
  }

  /** The first column of the first row. */
  async value<T>(query: PendingQuery<Row[]>): Promise<T> {
    const [row] = await query.values();
    return row?.[0] as T;
  }

  /** The first column of each row. */
  async values<T>(query: PendingQuery<Row[]>): Promise<T[]> {
    return (await query.values()).map((row) => row[0] as T);
  }

  /** Runs `work` in one transaction that writes nothing. */
  async read<T>(isolation: 'READ COMMITTED' | 'REPEATABLE READ', work: (sql: ISql) => Promise<T>): Promise<T> {
    return this.sql.begin(`ISOLATION LEVEL ${isolation} READ ONLY`, work);
  }

  /** The pieces that `produce` makes from one snapshot, for as long as they are read. Whatever it wrote is rolled back. */
  async *download(produce: (sql: ISql) => AsyncGenerator<string>): AsyncGenerator<string> {
    if (this.#downloads >= MOST_DOWNLOADS) {
      throw new Failure('unavailable', `${MOST_DOWNLOADS} downloads are under way.`, 'Try again when one has ended.');
    }
    this.#downloads++;
    let sql: ReservedSql | undefined;
    try {
      sql = await this.sql.reserve();
      await sql`BEGIN ISOLATION LEVEL REPEATABLE READ`;
      yield* produce(sql);
    } finally {
      await sql?.unsafe('ROLLBACK').catch(() => undefined);
      sql?.release();
      this.#downloads--;
    }
  }

  async requireCurrent(): Promise<void> {
    const [stored] = await this.sql<StoreVersion[]>`SELECT migrations, program FROM deedglass.store`.catch(
      (error: unknown) => {
        if (errorCode(error) === '42P01') return [];
        throw error;
      },
    );
    if (!stored || needsMigration(stored)) {
      throw new Failure('failed', 'The store is older than this program.', 'Run "deedglass migrate".');
    }
  }

  /** Turns an error that the store's functions raised, or a lost connection, into a Failure. */
  explain(error: unknown): unknown {
    const kind = KINDS[errorCode(error) ?? ''];
    if (!kind) return explainConnectionError(error, this.connection);
    return new Failure(kind, errorMessage(error), (error as { hint?: string }).hint, { cause: error });
  }

  async close(): Promise<void> {
    await this.sql.end({ timeout: 2 });
  }
}
