import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import path from 'node:path';
import t from 'tap';
import { removeConnector } from '../../dist/observe/removal.js';
import { findConnector } from '../../dist/store/connectors.js';
import { eventually, failureOf, startRig } from '../support/rig.js';

const rig = await startRig(t);
const SHOP = `
  create table orders (id int primary key, total int);
  create table notes (body text);
  create table codes (code text not null, n int); create unique index codes_code on codes (code);
  alter table codes replica identity using index codes_code;
  insert into orders values (1, 10); insert into notes values ('a')`;

const init = (db, ...more) => rig.cli(['connector', 'postgres', 'init', '--name', db.name, '--url', db.url, ...more]);
const identities = async (db) =>
  (
    await db.sql(`select relname || ' ' || relreplident::text as line from pg_class
                 where relnamespace = 'public'::regnamespace and relkind = 'r' order by 1`)
  ).map(({ line }) => line);
const footprint = async (db) =>
  (
    await db.sql(
      `
    select 'slot ' || slot_name as item from pg_replication_slots where database = current_database() union all
    select 'publication ' || pubname from pg_publication union all
    select 'role' from pg_roles where rolname like 'deedglass\\_${db.name}\\_%' order by 1`,
      'postgres',
    )
  ).map(({ item }) => item);

await t.test('bad input gets one message, and creates nothing', async (t) => {
  const db = await rig.database(SHOP);
  const cases = [
    [['--url', db.url.replace(rig.sandbox.password, 'hunter2')], 1, /password authentication failed[^]*Check the user/],
    [['--url', db.url.replace(/\/\w+$/, '/nowhere')], 1, /"nowhere" does not exist/],
    [['--url', 'postgres://u:hunter2@127.0.0.1:1/x'], 1, /Cannot connect[^]*server is running/],
    [['--url', 'postgres://u:hunter2#x@127.0.0.1/x'], 2, /not a Postgres URL[^]*percent-encoded/],
    [['--url', 'hunter2'], 2, /not a Postgres URL/],
    [['--tables', 'orders,ordrs,"Orders"'], 2, /public\.ordrs[^]*public\."Orders"/],
    [['--schema', 'empty'], 2, /No table matches empty\.\*[^]*migrations/],
    [['--store-url', db.url.replace(/\/\w+$/, '/elsewhere')], 1, /"elsewhere" does not exist/],
    [['--name', '../x'], 2, /not a connector name/],
    [['--wal-limit', 'lots'], 2, /Give a size/],
  ];
  for (const [args, exitCode, message] of cases) {
    const { code, out, err } = await init(db, ...args);
    t.match({ code, out, err }, { code: exitCode, out: /^$/, err: message });
    t.notMatch(err, /hunter2|\n +at /);
  }
  t.same(await footprint(db), []);
  t.same(readdirSync(rig.home, { recursive: true }), ['connectors']);
});

await t.test('a dry run prints the SQL and changes nothing', async (t) => {
  const db = await rig.database(SHOP);
  const { code, out } = await init(db, '--dry-run');
  t.equal(code, 0);
  t.match(
    out,
    /CREATE DATABASE deedglass[^]*CREATE PUBLICATION[^]*public\.notes REPLICA IDENTITY FULL[^]*pg_create_logical/,
  );
  t.same(await footprint(db), []);
  t.same(await db.sql("select from pg_database where datname = 'deedglass'"), []);
  t.same(readdirSync(rig.home, { recursive: true }), ['connectors']);
});

await t.test('init sets up, is idempotent, and remove takes it out again', async (t) => {
  const db = await rig.database(SHOP);
  const original = await identities(db);
  t.match(await init(db, '--schema', 'public'), { code: 0, out: /watches 3 tables/ });
  t.same(await identities(db), ['codes f', 'notes f', 'orders f']);
  t.match(
    readFileSync(path.join(rig.home, 'connectors', `${db.name}.yaml`), 'utf8'),
    /public\.\*[^]*max_rows: 5000000/,
  );
  await db.sql("update notes set body = 'b'");

  const secrets = readdirSync(path.join(rig.home, 'credentials')).map((name) =>
    path.join(rig.home, 'credentials', name),
  );
  const saved = () => secrets.map((file) => readFileSync(file, 'utf8'));
  const first = saved();
  t.same(new Set(secrets.map((file) => statSync(file).mode & 0o777)), new Set([0o600]));
  t.notMatch(first.join(), rig.sandbox.password, "init's own password is not stored");

  const [{ rolname }] = await db.sql(`select rolname from pg_roles where rolname like 'deedglass\\_${db.name}\\_%'`);
  const [rights] = await db.sql(`select pg_has_role('${rolname}', 'deedglass_witness', 'member') as witness,
    has_table_privilege('${rolname}', 'orders', 'insert, update, delete, truncate') as writes`);
  t.same(rights, { witness: true, writes: false });

  const session = await db.record('update orders set total = 11', () => db.init());
  t.match(session, { flags: { length: 0 }, transaction_count: 1 }, 'init inside a window changes nothing');
  t.same(saved(), first);
  t.match(await rig.json(['connector', 'list']), [{ connector: db.name, watched_tables: 3, faults: { length: 0 } }]);

  const open = await db.start();
  await db.sql('delete from orders');
  const runtime = await rig.runtime();
  const remove = ['connector', 'postgres', 'remove', '--name', db.name];
  t.match(await rig.cli(remove), { code: 2, err: /--yes/ });
  t.match(await rig.cli([...remove, '--yes']), { code: 1, err: /--url, or set PGUSER/ });
  const removeThrough = async (url) =>
    failureOf(
      removeConnector(runtime, await findConnector(runtime.store, db.name), { url, actor: 'test', onProgress() {} }),
    );
  t.match(await removeThrough(rig.sandbox.url('postgres')), { message: /not the database/ });
  t.equal((await db.show(open)).state, 'open', 'a wrong URL ends no recording');
  t.match(await removeThrough(rig.sandbox.url(db.name, 'app')), { message: /Could not drop the replication slot/ });
  t.match(await db.record(), { state: 'sealed', flags: { length: 0 } }, 'a removal that fails leaves it recording');
  const env = { PGUSER: 'postgres', PGPASSWORD: rig.sandbox.password };
  t.match(await rig.cli([...remove, '--yes'], { env }), { code: 0 });
  t.same(await footprint(db), []);
  t.same(await identities(db), original);
  t.notOk(existsSync(path.join(rig.home, 'credentials', `${db.name}.witness-url`)));
  t.match(await db.show(open), { state: 'sealed', flags: { length: 0 }, transaction_count: 1 });
  await db.undo(open);
  t.same(await db.sql('table orders'), [{ id: 1, total: 11 }], 'its sessions can still be undone');

  await db.init();
  t.match(await db.record('delete from orders'), { transaction_count: 1 }, 'and the name can be used again');
  await db.stopDecoder();
  const installed = await footprint(db);
  t.match(await rig.cli([...remove, '--forget', '--yes']), { code: 0 });
  t.same(
    [await footprint(db), await rig.json(['connector', 'list'])],
    [installed, []],
    '--forget leaves the server alone',
  );
  await db.release();
});

await t.test(
  'init waits behind an open writer without holding up others, and resumes after being killed',
  async (t) => {
    const db = await rig.database(SHOP);
    const writer = await rig.connect(db.name, 'app');
    await writer.query('begin; insert into orders values (2, 20)');
    const first = rig.background(['connector', 'postgres', 'init', '--name', db.name, '--url', db.url]);
    await eventually(() => /Waiting to cover public\.orders, for pid \d+ \(app/.test(first.output.err));
    await db.sql("set lock_timeout = '5s'; update orders set total = 12");
    first.kill('SIGKILL');
    await first.done;
    t.match(await failureOf(db.start()), { message: /did not finish/, hint: /init/ });
    await writer.query('commit');
    await writer.end();
    await db.init();
    t.match(await db.record('delete from orders'), { counts: { 'public.orders': { delete: 2 } } });
    await db.release();
  },
);

await t.test('two connectors share a table, and it keeps full images until the last one goes', async (t) => {
  const db = await rig.database(SHOP);
  const original = await identities(db);
  // The login of a connector with this name looks like the store's own.
  for (const name of ['store', 'two']) await db.init(undefined, { name });
  t.match(await rig.cli(['observe', 'start']), { code: 2, err: /several connectors[^]*store, two/ });
  const remove = (name) => rig.cli(['connector', 'postgres', 'remove', '--name', name, '--url', db.url, '--yes']);
  await remove('store');
  t.same(await identities(db), ['codes f', 'notes f', 'orders f']);
  await remove('two');
  t.same(await identities(db), original);
});

await t.test('an edited table list asks for init, which follows it', async (t) => {
  const db = await rig.watch(t, SHOP);
  db.configure({ witness: { watched_tables: ['orders'] } });
  t.match(await failureOf(db.start()), { kind: 'usage', message: /watched_tables/, hint: /init/ });
  await db.init();
  t.same(await identities(db), ['codes i', 'notes d', 'orders f']);
  const session = await db.record('delete from orders; delete from notes', "insert into notes values ('b')");
  t.equal(session.transaction_count, 1, 'a transaction that touched no watched table is not held');
  t.same(Object.keys(session.counts), ['public.orders']);
  t.same(session.not_watched.tables.sort(), ['public.codes', 'public.notes']);
  t.match((await rig.cli(['observe', 'show', session.id])).out, /Not watched: .*public\.notes/);
  db.configure({ witness: { watched_tables: ['orders'], sensitive_columns: ['public.orders.totl'] } });
  t.match(await failureOf(db.init()), { kind: 'usage', message: /public\.orders\.totl/ });
  db.configure({ witness: { watched_tables: ['orders'] } });
});

await t.test('a name that is taken by another database is refused', async (t) => {
  const db = await rig.watch(t, SHOP);
  const other = await rig.database(SHOP);
  t.match(await failureOf(other.init(undefined, { name: db.name })), { message: /watches database/ });
});

await t.test("whatever would break the application's writes is refused, all at once", async (t) => {
  const { major } = rig.sandbox;
  const db = await rig.database(`${SHOP}; create view recent as table orders; create unlogged table cache (n int)`);
  const expected = [/public\.recent is not an ordinary/, /ALTER TABLE public\.cache SET LOGGED/];
  if (major >= 15) {
    await db.sql('create publication theirs for table orders (id)', 'postgres');
    expected.push(/theirs lists columns of public\.orders/);
  }
  if (major >= 18) {
    await db.sql('create table doubled (n int primary key, twice int generated always as (n * 2) stored)');
    await db.sql('create table virtual (n int primary key, twice int generated always as (n * 2) virtual)');
    await db.sql('create publication everything for all tables', 'postgres');
    expected.push(/everything SET \(publish_generated_columns = stored\)/, /virtual generated column \(twice\)/);
  }
  const { message } = await failureOf(db.init({ witness: { watched_tables: ['public.*', 'recent', 'cache'] } }));
  for (const problem of expected) t.match(message, problem);
  t.same(
    (await identities(db)).filter((line) => line.endsWith(' f')),
    [],
  );
});

await t.test('a partition made after init takes writes, and is named as not watched', async (t) => {
  const db = await rig.watch(
    t,
    'create table log (day int, line text) partition by list (day); create table log1 partition of log for values in (1)',
  );
  await db.sql('create table log2 partition of log for values in (2)');
  t.match(await db.record("insert into log values (1, 'a')"), {
    flags: { length: 0 },
    not_watched: { tables: ['public.log2'] },
  });
  const blind = await db.record("insert into log values (2, 'b'); update log set line = 'c'");
  t.same(blind.flags, ['coverage']);
  await db.init();
  t.match(await db.record('delete from log'), { flags: { length: 0 }, counts: { 'public.log': { delete: 2 } } });
});
