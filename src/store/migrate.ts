import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { type MigrationBuilder, runner } from 'node-pg-migrate';
import type pg from 'pg';
import { type Connection, explainConnectionError, openClient } from '../config/connection.js';
import { errorCode, errorMessage, Failure } from '../config/errors.js';
import { packagePath } from '../config/package.js';
import { needsMigration, PROGRAM_VERSION, sqlFiles, STORE_SESSION, type StoreVersion } from './store.js';

export const OWNER_ROLE = 'deedglass_owner';
const PATIENCE_MS = 60_000;

const isBusy = (error: unknown) => ['55P03', '40P01'].includes(errorCode(error) ?? '');

/** The library would wrap each file in a transaction of its own. Here they all share one. */
function loadInOurTransaction(files: string[]) {
  const up = (file: string) => (migration: MigrationBuilder) => {
    migration.noTransaction();
    migration.sql(readFileSync(file, 'utf8'));
  };
  return Promise.resolve(files.map((file) => ({ id: file, filePaths: [file], actions: { up: up(file) } })));
}

async function storedVersion(client: pg.Client): Promise<StoreVersion | undefined> {
  const { rows } = await client.query<{ found: string | null }>("SELECT to_regclass('deedglass.store') AS found");
  if (!rows[0]?.found) return undefined;
  return (await client.query<StoreVersion>('SELECT migrations, program FROM deedglass.store')).rows[0];
}

async function reloadFunctions(client: pg.Client): Promise<void> {
  // Bodies name one another, and the planner's temporary tables, in any order.
  await client.query('SET LOCAL check_function_bodies = off');
  for (const name of sqlFiles('sql')) await client.query(readFileSync(packagePath('sql', name), 'utf8'));
}

async function upgrade(client: pg.Client): Promise<string[]> {
  await client.query(`BEGIN; SET LOCAL ROLE ${OWNER_ROLE}`);
  await client.query("SELECT pg_advisory_xact_lock(hashtext('deedglass.migrate'), 0)");
  // Under deadlock_timeout, so that this gives way to a seal or a decoder, and nothing queues behind it for long.
  await client.query("SET LOCAL lock_timeout = '250ms'");
  // IF NOT EXISTS would still need the right to create one, which a shared database does not give.
  const schema = await client.query("SELECT FROM pg_namespace WHERE nspname = 'deedglass'");
  if (schema.rowCount === 0) await client.query('CREATE SCHEMA deedglass');
  const stored = await storedVersion(client);
  if (stored) needsMigration(stored);
  const ran = await runner({
    dbClient: client,
    dir: packagePath('migrations'),
    direction: 'up',
    migrationsSchema: 'deedglass',
    migrationsTable: 'migration',
    migrationLoaderStrategies: [{ extensions: ['.sql'], loader: loadInOurTransaction }],
    singleTransaction: false,
    noLock: true,
    log: () => undefined,
  });
  await reloadFunctions(client);
  const { migrations, program } = PROGRAM_VERSION;
  await client.query(
    'INSERT INTO store VALUES (true, $1, $2) ON CONFLICT (only_row) DO UPDATE SET migrations = $1, program = $2',
    [migrations, program],
  );
  await client.query('COMMIT');
  return ran.map(({ name }) => name);
}

function explainRollback(error: unknown, connection: Connection): unknown {
  const explained = explainConnectionError(error, connection);
  if (explained instanceof Failure) return explained;
  const hint = isBusy(error)
    ? 'A long transaction is using the store: find it in pg_stat_activity, and try again when it has ended.'
    : 'Remove the cause, and run "deedglass migrate" again.';
  return new Failure('failed', `The store is unchanged, because its upgrade failed: ${errorMessage(error)}.`, hint, {
    cause: error,
  });
}

/** Runs the pending migrations and reloads sql/, all or nothing. Returns the names of the migrations that ran. */
export async function migrateStore(connection: Connection): Promise<string[]> {
  const client = await openClient(connection, STORE_SESSION).catch((error: unknown) => {
    throw explainConnectionError(error, connection);
  });
  const deadline = Date.now() + PATIENCE_MS;
  try {
    for (;;) {
      try {
        return await upgrade(client);
      } catch (error) {
        if (!isBusy(error) || Date.now() > deadline) throw explainRollback(error, connection);
        await client.query('ROLLBACK');
        await sleep(250);
      }
    }
  } finally {
    await client.end();
  }
}
