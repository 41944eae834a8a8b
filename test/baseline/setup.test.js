import { readFileSync } from 'node:fs';
import t from 'tap';
import { examine } from '../../dist/source/doctor/index.js';
import { failureOf, startRig } from '../support/rig.js';
import { definitions, rescue, rescueSql, withBaseline } from './support.js';

const rig = await startRig(t);
const findings = async () => (await examine()).filter(({ check }) => check === 'baseline');
const readers = (db, table) =>
  db.sql(
    `select rolname from pg_roles where rolname ~ '^deedglass_(witness|db)' and has_table_privilege(oid, '${table}', 'select')`,
  );

const db = await rig.watch(
  t,
  `create table people (id int primary key, name text, secret text not null);
   create table tenants (id int primary key);
   alter table tenants enable row level security;
   create policy few on tenants using (id = 1);
   insert into people select n, 'n' || n, 'hunter' || n from generate_series(1, 200) n;
   insert into tenants values (1), (2)`,
);
const config = (observe) => withBaseline({ observe, witness: { sensitive_columns: ['public.people.secret'] } });

t.test('with baselines off, nothing is granted or copied, and a rescue says so', async (t) => {
  t.match((await db.init()).baseline_notes, [/Off, so a TRUNCATE.* cannot be undone/]);
  t.strictSame(await readers(db, 'people'), []);
  const session = await db.record('update tenants set id = id');
  const refused = await rig.cli(['observe', 'show', session.id, '--rescue-sql']);
  t.match(refused, { code: 3, err: /\[state\] the session has no baseline/ });
  t.equal(refused.out, '');
});

t.test('switched on by an edit, it asks for init', async (t) => {
  db.configure(config());
  t.match(await failureOf(db.start()), { message: /permission denied/, hint: /postgres init --name db1/ });
  t.match(await findings(), [{ level: 'problem', message: /cannot read every row of public.people/ }]);
  await db.init();
  t.match(await findings(), { length: 1, 0: { level: 'ok' } });
});

t.test('row security never hides rows from the copy', async (t) => {
  const [{ rolname }] = await readers(db, 'tenants');
  await db.sql(`alter role ${rolname} nobypassrls`, 'postgres');
  t.match(await failureOf(db.start()), { message: /row-level security/, hint: /postgres init/ });
  await db.init();
  const before = [await db.contents(), await definitions(db)];
  await rescue(db, await db.record('drop table tenants'));
  t.strictSame([await db.contents(), await definitions(db)], before);
  await db.init();
});

t.test('past baseline_max_size, start refuses and leaves nothing; --no-baseline goes on', async (t) => {
  db.configure(config({ baseline_max_size: '1kB' }));
  const counts = () =>
    rig.store('select (select count(*) from deedglass.session) a, (select count(*) from deedglass.baseline) b');
  const before = await counts();
  t.match(await rig.cli(['observe', 'start']), {
    code: 1,
    err: /baseline_max_size \(1kB\) in public.people[^]*--no-baseline/,
  });
  t.strictSame(await counts(), before);
  const { err } = await rig.cli(['observe', 'run', '--no-baseline', '--json', '--', 'true']);
  t.match(JSON.parse(err), { state: 'sealed' });
  db.configure(config());
});

t.test('without pg_dump the rows are still kept', async (t) => {
  const env = { PG_BIN: rig.home };
  const { out } = await rig.cli(['connector', 'postgres', 'init', '--name', db.name, '--url', db.url], { env });
  t.match(out, /pg_dump is not installed[^]*run your migrations/);
  t.match((await rig.cli(['doctor'], { env })).out, /pg_dump is not installed/);
  const opened = await rig.json(['observe', 'start'], { env });
  t.match(opened.baseline, { rows: 202, lacking: /pg_dump is not installed/ });
  await db.sql('drop table tenants');
  const script = await rescueSql(db, await db.stop(opened));
  t.match(await failureOf(db.sql(script)), { message: /\[ddl\].*public.tenants.*definition was not saved/ });
  await db.sql('create table tenants (id bigint primary key)');
  await db.sql(script);
  t.strictSame((await db.contents())['public.tenants'], ['(1)', '(2)']);
  await db.init();
});

t.test('sensitive values stay digests, and are never written back', async (t) => {
  t.match(await failureOf(db.undoSql(await db.record('truncate people'))), { message: /\[sensitive\]/ });
  await db.sql("insert into people values (1, 'Ada', 'hunter2')");
  const session = await db.record('drop table people');
  const [stored] = await rig.store("select string_agg(images::text, '') as images from deedglass.baseline_frame");
  t.match(stored.images, 'hmac:');
  t.notMatch(stored.images, 'hunter');
  t.match(await failureOf(rescueSql(db, session)), {
    message: /\[sensitive\] public.people: column secret/,
    hint: /--without-sensitive/,
  });
  await rescue(db, session, { without_sensitive: true });
  t.strictSame(await db.sql('table people'), [{ id: 1, name: 'Ada', secret: null }]);
});

t.test('init switches baselines on for small tables, and remove takes the grants back', async (t) => {
  const small = await rig.database(
    'create schema s; create table s.t (id int primary key); create table other (id int)',
  );
  const target = ['--name', small.name, '--url', small.url];
  const { out } = await rig.cli(['connector', 'postgres', 'init', ...target, '--schema', 's']);
  t.match(out, /Baseline: +Each session starts with a copy/);
  t.match(readFileSync(`${rig.home}/connectors/${small.name}.yaml`, 'utf8'), 'baseline: true');
  t.match(await readers(small, 's.t'), { length: 1, 0: { rolname: /^deedglass_db2_/ } });
  t.strictSame(await readers(small, 'other'), []);
  t.match(await rig.json(['observe', 'start', '--connector', small.name]), {
    baseline: { tables: 1, rows: 0, lacking: null },
  });
  t.match(await rig.cli(['connector', 'postgres', 'remove', ...target, '--yes']), { code: 0 });
  t.strictSame(await small.sql("select from pg_roles where rolname ~ '^deedglass_db2'"), []);
});
