import { userInfo } from 'node:os';
import path from 'node:path';
import type { ConnectionOptions } from 'node:tls';
import type pg from 'pg';
import { parse } from 'pg-connection-string';
import postgres, { type Sql } from 'postgres';
import { errorCode, errorMessage, Failure } from './errors.js';

const TLS_VARIABLES = { sslmode: 'PGSSLMODE', sslrootcert: 'PGSSLROOTCERT', sslcert: 'PGSSLCERT', sslkey: 'PGSSLKEY' };
const CONNECT_SECONDS = 10;

/** Where and as whom to connect. It feeds both drivers, so that they agree on everything, TLS included. */
export interface Connection {
  host: string;
  port: number;
  user: string;
  password: string | undefined;
  database: string;
  /** libpq's sslmode, sslrootcert, sslcert and sslkey. */
  tls: Record<string, string>;
}

export type SessionSettings = Record<string, string>;

/** What no role or database setting may change for any connection of ours. */
const ALWAYS: SessionSettings = {
  client_encoding: 'UTF8',
  standard_conforming_strings: 'on',
  default_transaction_isolation: 'read committed',
  statement_timeout: '0',
  idle_in_transaction_session_timeout: '0',
  idle_session_timeout: '0',
  jit: 'off',
};

/** Reads a URL as psql does: the PG* variables in `env` fill in what it leaves out. `source` names it in errors. */
export function parseConnection(url: string | undefined, source: string, env: NodeJS.ProcessEnv = {}): Connection {
  try {
    if (url !== undefined && !/^postgres(ql)?:\/\/[^#@/]*(@[^#@]*|\/[^#@]*)?$/.test(url)) throw new Error('malformed');
    const parts = parse(url ?? 'postgres://', { useLibpqCompat: true }) as Record<string, string | undefined>;
    const user = parts.user || env.PGUSER || userInfo().username;
    const tls = Object.entries(TLS_VARIABLES).map(([key, variable]) => {
      const value = parts[key] || env[variable];
      // These are saved, and used from other folders.
      return [key, value && key !== 'sslmode' ? path.resolve(value) : value];
    });
    return {
      host: parts.host || env.PGHOST || 'localhost',
      port: Number(parts.port || env.PGPORT || 5432),
      user,
      password: parts.password || env.PGPASSWORD,
      database: parts.database || env.PGDATABASE || user,
      tls: Object.fromEntries(tls.filter(([, value]) => value)) as Record<string, string>,
    };
  } catch (error) {
    if (errorCode(error) === 'ENOENT') {
      throw new Failure('usage', `${source} names a TLS file that does not exist.`, errorMessage(error));
    }
    throw new Failure(
      'usage',
      `${source} is not a Postgres URL.`,
      'Write postgres://USER:PASSWORD@HOST:5432/DATABASE, with characters such as @ / # % in the password percent-encoded (%40 %2F %23 %25).',
    );
  }
}

export function formatConnection({ host, port, user, password, database, tls }: Connection): string {
  const login = [user, password].flatMap((part) => (part ? [encodeURIComponent(part)] : [])).join(':');
  const server = host.includes(':') ? `[${host}]` : encodeURIComponent(host);
  const query = new URLSearchParams(tls).toString();
  return `postgres://${login}@${server}:${port}/${encodeURI(database)}${query && `?${query}`}`;
}

export function describeConnection({ host, port, user, database }: Connection): string {
  return `database ${database} at ${host}:${port} as ${user}`;
}

/** As in libpq, "prefer" encrypts wherever the server can. */
function tlsOptions({ host, tls }: Connection): ConnectionOptions | false | 'prefer' {
  if (host.startsWith('/')) return false;
  if (['prefer', 'allow'].includes(tls.sslmode ?? 'prefer')) return 'prefer';
  return parse(`postgres://?${new URLSearchParams(tls).toString()}`, { useLibpqCompat: true }).ssl as ConnectionOptions;
}

/** A lazy pool for queries, cursors and LISTEN. */
export function openPool(connection: Connection, settings: SessionSettings, max = 1): Sql {
  const { host, port, user, password, database } = connection;
  return postgres({
    ...(host.startsWith('/') ? { path: `${host}/.s.PGSQL.${port}` } : { host: [host] as unknown as string, port }),
    username: user,
    password,
    database,
    ssl: tlsOptions(connection),
    max,
    max_pipeline: 1,
    connect_timeout: CONNECT_SECONDS,
    keep_alive: 10,
    onnotice: () => undefined,
    connection: { application_name: 'deedglass', ...ALWAYS, ...settings },
  });
}

/** One connection for COPY or replication. Loaded on demand: most commands never need this driver. */
export async function openClient(
  connection: Connection,
  settings: SessionSettings,
  extra: pg.ClientConfig & { replication?: 'database' } = {},
): Promise<pg.Client> {
  const { default: driver } = await import('pg');
  const options = Object.entries({ ...ALWAYS, ...settings })
    .map(([name, value]) => `-c ${name}=${value.replaceAll(' ', '\\ ')}`)
    .join(' ');
  const connect = async (ssl: ConnectionOptions | false): Promise<pg.Client> => {
    const client = new driver.Client({
      ...connection,
      ssl,
      options,
      application_name: 'deedglass',
      connectionTimeoutMillis: CONNECT_SECONDS * 1000,
      keepAlive: true,
      keepAliveInitialDelayMillis: 10_000,
      ...extra,
    });
    // A lost connection also fails the query in flight, or the next one.
    client.on('error', () => undefined);
    await client.connect();
    return client;
  };
  const tls = tlsOptions(connection);
  if (tls !== 'prefer') return connect(tls);
  return connect({ rejectUnauthorized: false }).catch((error: unknown) => {
    if (errorMessage(error).includes('does not support SSL')) return connect(false);
    throw error;
  });
}

const NEXT_STEPS: [RegExp, string][] = [
  [/^28/, 'Check the user and password, and that pg_hba.conf lets this role in from here.'],
  [/^3D000$/, "Check the database's name."],
  [/^(57P0.|53300)$/, 'Try again when the server accepts connections.'],
  [/CERT|^ERR_(TLS|SSL)|UNABLE_TO_|SSL_/, "Check sslmode and sslrootcert against the server's certificate."],
  [
    /^(08...|E(CONN\w+|NOTFOUND|AI_AGAIN|TIMEDOUT|HOSTUNREACH|NETUNREACH|PIPE|NOENT)|CONNECT(ION)?_\w+)$/,
    'Check the host and port, and that the server is running.',
  ],
];

/** Turns a failure to reach a server into a message with a next step. Other errors pass through. */
export function explainConnectionError(error: unknown, connection: Connection): unknown {
  const hint = /unsupported startup parameter/i.test(errorMessage(error))
    ? 'That port is a connection pooler such as PgBouncer, which cannot carry replication. Connect to Postgres directly.'
    : NEXT_STEPS.find(([codes]) => codes.test(errorCode(error) ?? ''))?.[1];
  if (!hint) return error;
  const message = `Cannot connect to ${describeConnection(connection)}: ${errorMessage(error)}.`;
  return new Failure('unavailable', message, hint, { cause: error });
}
