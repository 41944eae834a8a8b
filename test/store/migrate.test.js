import { appendFileSync, cpSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import t from 'tap';
import { migrateStore } from '../../dist/store/migrate.js';
import { storeConnection } from '../../dist/store/store.js';
import { eventually, failureOf, startRig } from '../support/rig.js';

const rig = await startRig(t);
const db = await rig.watch(undefined, 'create table items (n int)');
const session = await db.record('insert into items values (1)', { other: 'insert into items values (2)' });
await rig.store(`
  create view public.mine as select s.id, count(*) as changes from deedglass.sessions s
    join deedglass.session_changes c on c.session_id = s.id, deedglass.verify_record() v where v.ok group by 1;
  grant connect on database deedglass to app; grant usage on schema deedglass to app;
  grant select on deedglass.records to app; grant execute on function deedglass.verify_record to app`);

// The next release: this package, with a migration that adds a column to every table.
const next = path.join(rig.sandbox.dir, 'next');
const root = path.join(import.meta.dirname, '../..');
for (const name of ['bin', 'dist', 'sql', 'migrations', 'package.json'])
  cpSync(path.join(root, name), path.join(next, name), { recursive: true });
symlinkSync(path.join(root, 'node_modules'), path.join(next, 'node_modules'));
const tables = await rig.store("select tablename from pg_tables where schemaname = 'deedglass'");
writeFileSync(
  path.join(next, 'migrations/9000_next.sql'),
  tables.map(({ tablename }) => `ALTER TABLE deedglass.${tablename} ADD next int DEFAULT 7;`).join('\n'),
);
const runNext = (...args) => rig.spawn(process.execPath, [path.join(next, 'bin/deedglass.js'), ...args]).done;

const fingerprint = () =>
  rig.store(`
    select (select to_json(s) from deedglass.store s), (select count(*) from deedglass.migration) as migrations,
           (select json_agg(s) from deedglass.session s) as sessions,
           (select md5(string_agg(xmin::text, '' order by oid)) from pg_proc) as functions`);

await t.test('it gives way to a reader, and then goes through', async (t) => {
  const reader = await rig.connect('deedglass');
  t.teardown(() => reader.end());
  await reader.query('begin; table deedglass.sessions');
  const migrating = migrateStore(storeConnection());
  await eventually(
    async () => (await rig.store("select from pg_locks where not granted and locktype = 'relation'")).length,
  );
  t.same(await rig.store('select count(*) from deedglass.sessions'), [{ count: '1' }], 'others are not held up');
  await reader.query('commit');
  t.same(await migrating, []);
  await rig.closeRuntime();
});

await t.test('a failing step rolls all of it back', async (t) => {
  const before = await fingerprint();
  for (const file of ['migrations/9001_broken.sql', 'sql/99_broken.sql']) {
    appendFileSync(path.join(next, file), 'SELECT 1 / 0;');
    t.match(await runNext('migrate'), { code: 1, err: /^Error: The store is unchanged.*division by zero.*\n.*\n$/ });
    t.same(await fingerprint(), before, file);
    rmSync(path.join(next, file));
  }
});

await t.test("an upgrade keeps the seals, and a DBA's views and grants", async (t) => {
  t.match(await runNext('observe', 'list'), { code: 1, err: 'Run "deedglass migrate"' });
  t.same(JSON.parse((await runNext('migrate', '--json')).out).migrations, ['9000_next']);
  t.match(JSON.parse((await runNext('record', 'verify', '--json')).out), {
    ok: true,
    signed: { seq: 2 },
    sessions: { held: 1 },
  });
  t.same(await rig.store('table public.mine'), [{ id: session.id, changes: '2' }]);
  const granted = 'select ok, (select count(*) from deedglass.records) from deedglass.verify_record()';
  t.same(await rig.sql('deedglass', granted, { role: 'app' }), [{ ok: true, count: '2' }]);
});

await t.test('the older program refuses the newer store, and writes nothing', async (t) => {
  const before = await fingerprint();
  const message = 'upgraded by a newer Deedglass';
  t.match(await rig.cli(['observe', 'start']), { code: 1, err: message });
  t.match(await failureOf(migrateStore(storeConnection())), { message });
  t.match(await failureOf(db.init()), { message });
  t.same(await fingerprint(), before);
});
