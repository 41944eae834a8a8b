import { execFile } from 'node:child_process';
import path from 'node:path';
import { promisify } from 'node:util';
import type { Connection } from '../config/connection.js';
import { errorMessage } from '../config/errors.js';
import { type DumpEntry, readArchive } from './dump-archive.js';

const run = promisify(execFile);

export const WITHOUT_DEFINITIONS =
  'Baselines keep the rows, but a rescue cannot create a missing table: run your migrations before it.';

/** A pg_dump that can read a server of this major version, or why there is none. */
export async function findPgDump(major: number): Promise<{ program: string } | { lacking: string }> {
  const { PG_BIN } = process.env;
  const programs = PG_BIN ? [path.join(PG_BIN, 'pg_dump')] : [`/usr/lib/postgresql/${major}/bin/pg_dump`, 'pg_dump'];
  let lacking = 'pg_dump is not installed';
  for (const program of programs) {
    const { stdout } = await run(program, ['--version']).catch(() => ({ stdout: '' }));
    const found = Number(/\(PostgreSQL\) (\d+)/.exec(stdout)?.[1]);
    if (found >= major) return { program };
    if (found) lacking = `pg_dump ${found} is older than the server`;
  }
  return { lacking: `${lacking} (put pg_dump ${major} or later on the PATH, or its folder in PG_BIN)` };
}

/** The password stays off the command line, and nothing of ours or of the user's PG* variables is handed on. */
function environment({ host, port, user, password, database, tls }: Connection): NodeJS.ProcessEnv {
  const { PATH, HOME, LD_LIBRARY_PATH } = process.env;
  return {
    ...{ PATH, HOME, LD_LIBRARY_PATH, PGAPPNAME: 'deedglass', PGCONNECT_TIMEOUT: '10' },
    ...{ PGHOST: host, PGPORT: String(port), PGUSER: user, PGPASSWORD: password, PGDATABASE: database },
    ...Object.fromEntries(Object.entries(tls).map(([key, value]) => [`PG${key.toUpperCase()}`, value])),
    PGOPTIONS: '-c standard_conforming_strings=on -c quote_all_identifiers=off',
  };
}

export interface DumpRequest {
  major: number;
  /** From pg_export_snapshot(). */
  snapshot: string;
  /** Quoted names. pg_dump locks each table that it dumps, which the connector's role may do only to watched ones. */
  leaveOut: string[];
  signal: AbortSignal;
}

/** Definitions only, never a row. A failure costs the definitions and not the baseline. */
export async function dumpDefinitions(
  connection: Connection,
  { major, snapshot, leaveOut, signal }: DumpRequest,
): Promise<{ entries: DumpEntry[]; lacking: string | null }> {
  const found = await findPgDump(major);
  if ('lacking' in found) return { entries: [], lacking: found.lacking };
  const args = [
    ...['--schema-only', '--format=custom', '--compress=0', '--encoding=UTF8', '--no-password'],
    ...['--no-publications', '--no-subscriptions', '--no-security-labels', '--lock-wait-timeout=5000'],
    ...[`--snapshot=${snapshot}`, '--exclude-schema=deedglass', '--exclude-schema=deedglass_*'],
    ...leaveOut.map((name) => `--exclude-table=${name}`),
  ];
  try {
    const options = { env: environment(connection), encoding: 'buffer', maxBuffer: 2 ** 27, signal } as const;
    return { entries: readArchive((await run(found.program, args, options)).stdout), lacking: null };
  } catch (error) {
    const said = (error as { stderr?: Buffer }).stderr?.toString().split('\n')[0];
    return { entries: [], lacking: `pg_dump failed (${said || errorMessage(error).slice(0, 200)})` };
  }
}
