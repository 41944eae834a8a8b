import { spawnSync } from 'node:child_process';
import { homedir } from 'node:os';
import path from 'node:path';
import { Failure } from '../config/errors.js';
import { isRoot } from './account.js';
import { type Binaries, binariesIn, findBinaries } from './binaries.js';

const CONDA_MAJOR = 18;

/** An installer's output is progress, so it goes to stderr. */
function install(program: string, args: string[]): boolean {
  if (spawnSync(program, ['--version']).status !== 0) return false;
  process.stderr.write(`Fetching Postgres: ${program} ${args.join(' ')}\n`);
  const env = { ...process.env, DEBIAN_FRONTEND: 'noninteractive' };
  return spawnSync(program, args, { stdio: ['ignore', 2, 2], env }).status === 0;
}

/** Root's server runs as nobody, who cannot read root's home. */
function cacheFolder(): string {
  const base = isRoot() ? '/var/cache' : process.env.XDG_CACHE_HOME || path.join(homedir(), '.cache');
  return path.join(base, 'deedglass');
}

function fromDebian(): Binaries | undefined {
  const installed = isRoot() && install('apt-get', ['update']) && install('apt-get', ['install', '-y', 'postgresql']);
  return installed ? findBinaries() : undefined;
}

/** conda-forge's build of one major version, installed once into the cache folder. */
export function fromCondaForge(major: number): Binaries | undefined {
  const prefix = path.join(cacheFolder(), `postgres-${major}`);
  const cached = () => binariesIn(path.join(prefix, 'bin'));
  const args = ['create', '-qy', '-p', prefix, '--override-channels', '-c', 'conda-forge', `postgresql=${major}`];
  return cached() ?? (['micromamba', 'mamba', 'conda'].some((tool) => install(tool, args)) ? cached() : undefined);
}

/** The last resort, on a machine with neither Postgres nor Docker. */
export function fetchBinaries(): Binaries {
  const binaries = fromDebian() ?? fromCondaForge(CONDA_MAJOR);
  if (binaries) return binaries;
  throw new Failure(
    'unavailable',
    'A throwaway Postgres needs the server programs of Postgres 14 or later, and none could be found or fetched.',
    'Install them ("sudo apt-get install postgresql" or "brew install postgresql@18") or set PG_BIN to their folder. Docker with the testcontainers package, or micromamba, also works.',
  );
}
