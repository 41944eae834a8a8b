import { chmodSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import t from 'tap';
import { examine } from '../../dist/source/doctor/index.js';
import { startProxy } from '../support/proxy.js';
import { eventually, failureOf, startRig } from '../support/rig.js';

const rig = await startRig(t);
const db = await rig.watch(
  undefined,
  `create table orders (id int primary key, total int);
   create table events (day int) partition by list (day); create table events_1 partition of events for values in (1)`,
);

/** Everything that is worse than a note, apart from there being no daemon. */
async function troubles() {
  const found = (await examine()).filter(
    ({ level, message }) => /warning|problem/.test(level) && !message.startsWith('No decoder'),
  );
  if (!found.every(({ fix }) => fix)) throw new Error('A finding has no fix.');
  return found;
}
const summary = (findings) => findings.map(({ level, check }) => `${level} ${check}`).sort();

async function setting(name, value) {
  await rig.sql('postgres', `alter system ${value === undefined ? `reset ${name}` : `set ${name} = '${value}'`}`);
  const loaded = async () => (await rig.sql('postgres', 'select pg_conf_load_time()::text as at'))[0].at;
  const before = await loaded();
  await rig.sql('postgres', 'select pg_reload_conf()');
  await eventually(async () => (await loaded()) !== before);
}

await t.test('the exit code and the output suit cron', async (t) => {
  t.match(await rig.cli(['doctor']), { code: 0, out: /ok +Recording 2 tables\.[^]*0 problems, 1 warning\.\n$/ });
  t.has(await rig.cli(['doctor', '--quiet']), { code: 0, out: '', err: '' });
  const { code, out } = await rig.cli(['doctor', '--quiet', '--strict', '--json']);
  t.equal(code, 1);
  t.match(JSON.parse(out), { ok: false, findings: [{ level: 'warning', connector: 'db1', check: 'lag' }] });
});

await t.test('a running decoder is judged by a fresh fence', async (t) => {
  await db.record();
  t.match(
    (await examine()).find(({ check }) => check === 'lag'),
    { level: 'ok' },
  );
  await db.stopDecoder();
});

await t.test('what appeared or changed since init', async (t) => {
  await db.sql('create table events_2 partition of events for values in (2); create table later (id int)');
  t.same(summary(await troubles()), ['warning partitions', 'warning tables']);
  await db.sql('insert into events values (2); alter table orders replica identity default');
  t.same(
    (await troubles()).filter(({ level }) => level === 'problem').map(({ message }) => message),
    [
      'Changes are missed: the replica identity of public.orders is not FULL.',
      'Changes are missed: its new partition public.events_2 holds rows and is not recorded.',
    ],
  );
  await db.init();
  t.same(await troubles(), [], 'and init, which they name, clears them');
});

await t.test("what breaks the application's updates", { skip: rig.sandbox.major < 15 }, async (t) => {
  const update = () => failureOf(db.sql('update orders set total = 1'));
  await db.sql('create publication theirs for table orders (id)', 'postgres');
  const [finding] = await troubles();
  t.match(finding, { level: 'problem', check: 'application', message: /theirs lists columns of public.orders/ });
  t.match(await update(), { code: '42P10' });
  await db.sql(finding.fix, 'postgres');
  t.notOk(await update(), 'the fix works as printed');
  await db.sql('drop publication theirs', 'postgres');
  if (rig.sandbox.major < 18) return;
  await db.sql('alter table orders add doubled int generated always as (total * 2) virtual');
  t.match(await troubles(), [{ check: 'application', message: /virtual generated column \(doubled\)/ }]);
  await db.sql('alter table orders drop doubled');
});

await t.test('the restrictions that it notes are real', async (t) => {
  t.match(
    (await examine()).find(({ check }) => check === 'restrictions'),
    { message: /SET UNLOGGED.*DROP DATABASE/ },
  );
  t.match(await failureOf(db.sql('alter table orders set unlogged')), { code: '55000' });
  await db.record();
  t.match(await failureOf(rig.sql('postgres', 'drop database db1 with (force)')), { code: '55006' });
  await db.stopDecoder();
});

await t.test('settings, permissions and the size of the store', async (t) => {
  const secret = path.join(rig.home, 'credentials', 'store-url');
  chmodSync(secret, 0o644);
  writeFileSync(path.join(rig.home, 'connectors', 'db1.yaml'), 'witness: {nope: 1}');
  t.match(await troubles(), [{ fix: `chmod 600 ${secret}` }, { check: 'settings', message: /db1.yaml:1/ }]);
  chmodSync(secret, 0o600);
  db.configure();
  await db.record('insert into orders select generate_series(1, 500)');
  await db.stopDecoder();
  db.configure({ decoder: { max_store_size: '1kB' } });
  t.same(summary(await troubles()), ['problem store_size']);
  db.configure();
});

await t.test('the server: standby names, and WAL from unlimited to lost', async (t) => {
  await setting('max_slot_wal_keep_size', '-1');
  t.same(summary(await troubles()), ['warning wal_limit']);
  await setting('max_slot_wal_keep_size', '1MB');
  await db.sql(`select pg_logical_emit_message(true, 'filler', repeat('x', 2000000))`);
  t.same(summary(await troubles()), ['problem retained_wal']);
  for (let segment = 0; segment < 3; segment++) await db.sql('select txid_current(), pg_switch_wal()', 'postgres');
  await db.sql('checkpoint', 'postgres');
  t.same(summary(await troubles()), ['problem coverage', 'problem slot']);
  await setting('max_slot_wal_keep_size');
  await db.init();
  // With the store away, which also keeps its commits from waiting for a standby that does not exist.
  process.env.DEEDGLASS_STORE_URL = rig.sandbox.url('no_such_store');
  await setting('synchronous_standby_names', '*');
  t.match(await troubles(), [{ check: 'store' }, { check: 'server', message: /synchronous_standby_names/ }]);
  await setting('synchronous_standby_names');
  delete process.env.DEEDGLASS_STORE_URL;
});

await t.test('with the watched server down, the store is still checked', async (t) => {
  const proxy = await startProxy(t, rig.sandbox.port);
  proxy.refuse();
  const findings = JSON.parse(
    (await rig.cli(['doctor', '--json'], { env: { DEEDGLASS_WITNESS_URL_DB1: proxy.url(db.url) } })).out,
  ).findings;
  t.same(summary(findings.filter(({ connector }) => connector)), ['ok store_size', 'problem server', 'warning lag']);
});

await t.test('with nothing up, it says so', async (t) => {
  await rig.closeRuntime();
  await rig.sandbox.shutdown('immediate');
  t.match(await rig.cli(['doctor']), { code: 1, out: /database deedglass at[^]*database db1 at[^]*2 problems/ });
});
