import { spawnSync } from 'node:child_process';
import { existsSync, readdirSync, realpathSync } from 'node:fs';
import path from 'node:path';
import { Failure } from '../config/errors.js';

const OLDEST_MAJOR = 14;
const DEBIAN_ROOT = '/usr/lib/postgresql';

export interface Binaries {
  binDir: string;
  major: number;
}

function outputOf(program: string, argument: string): string {
  const { status, stdout } = spawnSync(program, [argument], { encoding: 'utf8' });
  return status === 0 ? stdout.trim() : '';
}

/** The supported server in this folder, if it holds one. Client packages ship some of these programs too. */
export function binariesIn(folder: string): Binaries | undefined {
  if (!folder || !['initdb', 'postgres'].every((program) => existsSync(path.join(folder, program)))) return undefined;
  const binDir = path.dirname(realpathSync(path.join(folder, 'initdb')));
  const major = Number(/\(PostgreSQL\) (\d+)/.exec(outputOf(path.join(binDir, 'postgres'), '--version'))?.[1]);
  return major >= OLDEST_MAJOR ? { binDir, major } : undefined;
}

function* usualFolders(): Generator<string> {
  yield* (process.env.PATH ?? '').split(path.delimiter);
  yield outputOf('pg_config', '--bindir');
  const versions = existsSync(DEBIAN_ROOT) ? readdirSync(DEBIAN_ROOT) : [];
  yield* versions.sort((a, b) => Number(b) - Number(a)).map((version) => path.join(DEBIAN_ROOT, version, 'bin'));
}

/** The server that PG_BIN names, or else the first one installed on this machine. */
export function findBinaries(): Binaries | undefined {
  const { PG_BIN } = process.env;
  for (const folder of PG_BIN ? [PG_BIN] : usualFolders()) {
    const binaries = binariesIn(folder);
    if (binaries) return binaries;
  }
  if (!PG_BIN) return undefined;
  throw new Failure(
    'usage',
    `PG_BIN is ${PG_BIN}, which holds no server of Postgres ${OLDEST_MAJOR} or later.`,
    'Set it to the folder with initdb and postgres, or unset it.',
  );
}
