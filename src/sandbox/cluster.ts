import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { errorCode, errorMessage, Failure } from '../config/errors.js';
import { readIfPresent } from '../config/home.js';
import { serverAccount } from './account.js';

const POLL_MS = 10;
const START_TIMEOUT_MS = 120_000;
const HALT_TIMEOUT_MS = 10_000;

/** One data folder inside `dir`, and the one program that is running on it. */
export class Cluster {
  private readonly account = serverAccount();
  private readonly home: string;
  private readonly data: string;
  private readonly log: string;
  private readonly pidFile: string;
  private running: ChildProcess | undefined;

  constructor(
    private readonly binDir: string,
    dir: string,
  ) {
    this.home = path.join(dir, 'postgres');
    this.data = path.join(this.home, 'data');
    this.log = path.join(dir, 'postgres.log');
    this.pidFile = path.join(this.data, 'postmaster.pid');
  }

  async create(password: string): Promise<void> {
    const passwordFile = path.join(this.home, 'password');
    fs.mkdirSync(this.home, { mode: 0o700 });
    fs.writeFileSync(passwordFile, password, { mode: 0o600 });
    if (this.account) {
      fs.chmodSync(path.dirname(this.home), 0o711);
      for (const file of [this.home, passwordFile]) fs.chownSync(file, this.account.uid, this.account.gid);
    }
    const options = ['--username=postgres', '--auth=scram-sha-256', '--encoding=UTF8', '--no-locale', '--no-sync'];
    const initdb = await this.launch('initdb', [...options, `--pwfile=${passwordFile}`]);
    await once(initdb, 'exit');
    if (initdb.exitCode !== 0) throw this.failure('initdb failed');
    fs.rmSync(passwordFile);
  }

  /** Settings go in the file and not on the command line, so that ALTER SYSTEM can still change them. */
  configure(settings: Record<string, string>): void {
    const lines = Object.entries(settings).map(([name, value]) => `${name} = '${value.replace(/['\\]/g, '$&$&')}'\n`);
    fs.appendFileSync(path.join(this.data, 'postgresql.conf'), lines.join(''));
  }

  async start(): Promise<void> {
    if (this.running) return;
    const postgres = await this.launch('postgres', []);
    const deadline = Date.now() + START_TIMEOUT_MS;
    while (!this.isReady(postgres)) {
      const hasEnded = (postgres.exitCode ?? postgres.signalCode) !== null;
      if (hasEnded || Date.now() > deadline) throw this.failure('Postgres did not start');
      await sleep(POLL_MS);
    }
    // A sandbox that nobody stopped must not keep this process alive.
    postgres.unref();
  }

  async shutdown(mode: 'fast' | 'immediate'): Promise<void> {
    const postgres = this.running;
    if (!postgres) return;
    postgres.ref();
    postgres.kill(mode === 'fast' ? 'SIGINT' : 'SIGQUIT');
    await once(postgres, 'exit');
  }

  /** Ends whatever is running without the event loop, which an exiting process no longer has. */
  halt(): void {
    const pid = this.running?.pid;
    if (pid === undefined) return;
    if (this.pidFileLines()[0] === String(pid)) {
      // Backends leave the process group, so only the postmaster can end them.
      process.kill(pid, 'SIGQUIT');
      const deadline = Date.now() + HALT_TIMEOUT_MS;
      const never = new Int32Array(new SharedArrayBuffer(4));
      while (fs.existsSync(this.pidFile) && Date.now() < deadline) Atomics.wait(never, 0, 0, POLL_MS);
    } else {
      process.kill(-pid, 'SIGKILL');
    }
  }

  private pidFileLines(): string[] {
    return (readIfPresent(this.pidFile) ?? '').split('\n').map((line) => line.trim());
  }

  /** The same test as pg_ctl's: the eighth line of the pid file is the server's status. */
  private isReady(postgres: ChildProcess): boolean {
    const lines = this.pidFileLines();
    return lines[0] === String(postgres.pid) && lines[7] === 'ready';
  }

  private async launch(program: string, args: string[]): Promise<ChildProcess> {
    const log = fs.openSync(this.log, 'a', 0o600);
    const inherited = Object.entries(process.env).filter(([name]) => !/^(PG|DEEDGLASS_)/.test(name));
    const child = spawn(path.join(this.binDir, program), ['-D', this.data, ...args], {
      ...this.account,
      cwd: '/',
      env: { ...Object.fromEntries(inherited), LC_ALL: 'C' },
      stdio: ['ignore', log, log],
      // Out of Ctrl-C's reach, so that a session can still be sealed after one.
      detached: true,
    });
    fs.closeSync(log);
    this.running = child.once('exit', () => (this.running = undefined));
    try {
      await once(child, 'spawn');
      return child;
    } catch (error) {
      this.running = undefined;
      throw this.failure(`${program} could not be run (${errorMessage(error)})`, errorCode(error) === 'EACCES');
    }
  }

  private failure(what: string, denied = false): Failure {
    const tail = (readIfPresent(this.log) ?? '').trim().split('\n').slice(-4).join('\n');
    const hint =
      this.account && (denied || tail.includes('Permission denied'))
        ? 'Under root the server runs as nobody: point PG_BIN and TMPDIR at folders that this user can enter.'
        : `Its programs are in ${this.binDir}; PG_BIN picks others.`;
    return new Failure('unavailable', `No throwaway Postgres: ${what}.\n${tail}`.trim(), hint);
  }
}
