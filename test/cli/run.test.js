import { chmodSync, existsSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import t from 'tap';
import { ORDERS } from '../gate/support.js';
import { eventually, startRig } from '../support/rig.js';

const rig = await startRig(t, { fsync: 'off' });
const db = await rig.watch(null, ORDERS, { witness: { observe: { caught_rows: 5 } } });
// From here on this process decodes, so that stopping a run stops no decoder.
await db.record();
let runs = 0;

/** Runs a command that lives for as long as `work` takes. `sessions` are those that run printed. */
async function runDuring(options, work, exitCode = 0) {
  const signal = path.join(rig.sandbox.dir, `done-${++runs}`);
  const script = `echo $PGAPPNAME; until [ -e "$0" ]; do sleep 0.02; done; exit ${exitCode}`;
  const child = rig.background(['observe', 'run', '--json', ...options, '--', 'sh', '-c', script, signal]);
  const [, id] = await eventually(() => /^deedglass:(obs_\w+)\n/.exec(child.output.out));
  await work({ id }, child);
  writeFileSync(signal, '');
  const result = await child.done;
  return { ...result, sessions: (result.err.match(/^\{.*/gm) ?? []).map((line) => JSON.parse(line)) };
}

const writeRow = (id) => db.sql(`update orders set status = status || '!' where id = ${id}`);

await t.test('a session closed under the command is continued without a gap', async (t) => {
  const { code, err, sessions } = await runDuring([], async (first, child) => {
    await writeRow(1);
    // Stopped, so that the next write falls between the close and the moment that run notices it.
    child.kill('SIGSTOP');
    await db.stop(first);
    await writeRow(2);
    child.kill('SIGCONT');
    const [, second] = await eventually(() => /with no gap, as (obs_\w+)/.exec(child.output.err));
    await writeRow(3);
    await rig.store('select deedglass.close_session($1)', [second]);
    await writeRow(4);
  });
  t.equal(code, 1);
  t.match(err, /The recording was disturbed/);
  t.same(
    sessions.map(({ state, transaction_count }) => [state, transaction_count]),
    [1, 2, 1].map((count) => ['sealed', count]),
  );
  t.equal(
    sessions[1].note,
    `Continues ${sessions[0].id}, which ${sessions[0].closed_by} closed while its command was still running.`,
  );
  t.equal((await rig.store("select from deedglass.records where kind = 'observe.session_continued'")).length, 2);
  for (const session of sessions.toReversed()) await db.undo(session);
  t.same(await db.sql('select distinct status from orders'), [{ status: 'new' }]);
});

await t.test('--fail-on-caught', async (t) => {
  const codeOf = async (sql, exitCode) => (await runDuring(['--fail-on-caught'], () => db.sql(sql), exitCode)).code;
  t.equal(await codeOf("update orders set note = 'a' where id = 1"), 0);
  t.equal(await codeOf("update orders set note = 'b'"), 4);
  t.equal(await codeOf("update orders set note = 'c'", 7), 7, "the command's own failure comes first");
  t.equal(await codeOf("alter table orders add extra int; update orders set note = 'd' where id = 1"), 4);
  t.match((await rig.cli(['observe', 'show', 'last'])).out, /--undo-sql\n +It is refused for the tables under \[ddl\]/);
});

await t.test('--user', async (t) => {
  t.match(await rig.cli(['observe', 'run', '--user', 'no such; user', '--', 'true']), { code: 2, err: /no OS user/ });
  if (process.getuid() !== 0) {
    t.match(await rig.cli(['observe', 'run', '--user', 'root', '--', 'true']), { code: 2, err: /Only root/ });
    return;
  }
  const credential = path.join(rig.home, 'credentials/store-url');
  t.ok(existsSync(credential));
  chmodSync(rig.home, 0o755);
  const script =
    'echo $(id -un) $USER $PGAPPNAME ${DEEDGLASS_HOME-unset} $(id -G | wc -w); test -r "$0" || echo unreadable';
  const result = await rig.cli(['observe', 'run', '--user', 'nobody', '--', 'sh', '-c', script, credential], {
    env: { PGAPPNAME: 'mine' },
    cwd: '/',
  });
  t.has(result, { code: 0, out: 'nobody nobody mine unset 1\nunreadable\n' });
});
