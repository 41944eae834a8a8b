import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, existsSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import t from 'tap';
import { findBinaries } from '../../dist/sandbox/binaries.js';

const MODULE = new URL('../../dist/sandbox/index.js', import.meta.url);
const STAY = 'console.log("ready"); setTimeout(() => {}, 60_000)';
const local = { skip: !findBinaries() && 'needs local binaries' };

/** Starts a sandbox in another process, with a temporary folder of its own to inspect afterwards. */
function owner(t, { afterwards = '', settings = {}, env = {} }) {
  const folder = mkdtempSync(path.join(tmpdir(), 'deedglass-test-'));
  chmodSync(folder, 0o755);
  t.teardown(() => rmSync(folder, { recursive: true }));
  const script = `import { startSandbox } from '${MODULE}';
    await startSandbox(${JSON.stringify({ settings })}); ${afterwards}`;
  const child = spawn(process.execPath, ['--input-type=module', '-e', script], {
    env: { ...process.env, TMPDIR: folder, ...env },
  });
  const ended = Promise.all([once(child, 'exit'), text(child.stderr)]);
  const isRunning = () => execFileSync('ps', ['-Awwo', 'args'], { encoding: 'utf8' }).includes(folder);

  async function leavesNothing() {
    const [[code, signal], stderr] = await ended;
    for (let tries = 0; tries < 100 && isRunning(); tries++) await sleep(20);
    t.notOk(isRunning(), 'no process is left');
    t.strictSame(readdirSync(folder), [], 'no file is left');
    return { status: signal ?? code, stderr };
  }
  return { child, folder, leavesNothing };
}

t.test('when its owner ends without stopping it', local, async (t) => {
  t.equal((await owner(t, {}).leavesNothing()).status, 0);
});

t.test('when its owner throws', local, async (t) => {
  t.equal((await owner(t, { afterwards: 'throw new Error()' }).leavesNothing()).status, 1);
});

for (const signal of ['SIGINT', 'SIGTERM']) {
  t.test(`on ${signal}`, local, async (t) => {
    const { child, leavesNothing } = owner(t, { afterwards: STAY });
    await once(child.stdout, 'data');
    child.kill(signal);
    t.equal((await leavesNothing()).status, signal);
  });
}

for (const stage of ['.', 'postgres/data/global/pg_control', 'postgres/data/postmaster.opts']) {
  t.test(`on a signal half-way, once ${stage} exists`, local, async (t) => {
    const { child, folder, leavesNothing } = owner(t, { afterwards: STAY });
    const reached = () => readdirSync(folder).some((dir) => existsSync(path.join(folder, dir, stage)));
    while (!reached() && child.exitCode === null) await sleep(1);
    child.kill('SIGTERM');
    t.equal((await leavesNothing()).status, 'SIGTERM');
  });
}

t.test('when Postgres refuses a setting', local, async (t) => {
  const { stderr } = await owner(t, { settings: { wal_level: 'loud' } }).leavesNothing();
  t.match(stderr, /Postgres did not start[^]*wal_level/);
});

t.test('when PG_BIN is wrong, no other server is used in its place', async (t) => {
  const { stderr } = await owner(t, { env: { PG_BIN: import.meta.dirname } }).leavesNothing();
  t.match(stderr, /PG_BIN is .* holds no server/);
});
