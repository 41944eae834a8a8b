import { randomBytes } from 'node:crypto';
import type pg from 'pg';
import {
  type Connection,
  describeConnection,
  explainConnectionError,
  openClient,
  parseConnection,
} from '../config/connection.js';
import { Failure } from '../config/errors.js';
import { witnessConnection } from '../source/witness.js';
import type { Connector } from '../store/connectors.js';

/** So that the server rolls back, and frees the undo's locks, if this machine vanishes. */
const WRITE_SESSION = { tcp_keepalives_idle: '10', tcp_keepalives_interval: '5', tcp_keepalives_count: '3' };

/** How to give this process the connector's write connection, or undefined if it has one. */
export function missingWriteConnection({ name, database, settings }: Connector): Failure | undefined {
  const variable = settings.undo.url_env;
  if (process.env[variable]) return undefined;
  return new Failure(
    'usage',
    `The Gate has no write connection for ${name}.`,
    `Set ${variable} to a URL of database ${database} as the tables' owner, where the countersign runs: ` +
      'for "deedglass serve", or for "deedglass gate countersign" without a server.',
  );
}

function connect(connection: Connection): Promise<pg.Client> {
  return openClient(connection, WRITE_SESSION).catch((error: unknown) => {
    throw explainConnectionError(error, connection);
  });
}

/** An advisory lock is seen only in one database of one server, which tells it even from a restored copy. */
async function reachesWatchedDatabase(writer: pg.Client, connector: Connector): Promise<boolean> {
  const witness = await connect(witnessConnection(connector.name));
  try {
    const lock = [randomBytes(8).readBigInt64BE().toString()];
    await writer.query('BEGIN');
    await writer.query('SELECT pg_catalog.pg_advisory_xact_lock($1::bigint)', lock);
    const { rows } = await witness.query<{ free: boolean }>(
      'SELECT pg_catalog.pg_try_advisory_xact_lock($1::bigint) AS free',
      lock,
    );
    await writer.query('ROLLBACK');
    return rows[0]?.free === false;
  } finally {
    await witness.end();
  }
}

/** The only connection that Deedglass ever writes a watched table with. */
export async function openWriteConnection(connector: Connector): Promise<pg.Client> {
  const missing = missingWriteConnection(connector);
  if (missing) throw missing;
  const variable = connector.settings.undo.url_env;
  const connection = parseConnection(process.env[variable], variable);
  const writer = await connect(connection);
  try {
    if (!(await reachesWatchedDatabase(writer, connector))) {
      throw new Failure(
        'usage',
        `${variable} reaches ${describeConnection(connection)}, which is not the one that ${connector.name} watches.`,
        `Point it at database ${connector.database} on the watched server. undo.url_env gives each connector a variable of its own.`,
      );
    }
    // A killed runner then stops holding locks at once. Some operating systems lack the setting.
    await writer.query("SET client_connection_check_interval = '500ms'").catch(() => undefined);
    return writer;
  } catch (error) {
    await writer.end();
    throw error;
  }
}
