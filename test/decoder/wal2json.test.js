import t from 'tap';
import { failureOf, ROOMY, startRig } from '../support/rig.js';

const rig = await startRig(t);
const isInstalled = await rig.allowWal2json();
const needsPlugin = { skip: !isInstalled && 'wal2json is not installed' };
const WAL2JSON = { plugin: 'wal2json' };

const ODD = `"a, b.*\\ ""é"""`;
const SCHEMA = `
  create type mood as enum ('ok', 'null');
  create domain amount as numeric;
  create table vals (id bigint primary key, n numeric, f4 float4, f8 float8, d amount, o oid, yes boolean, bytes bytea,
    bits bit(3), varbits varbit, words text, doc json, list numeric[], m mood, at timestamptz, span interval,
    twice numeric generated always as (id * 2.0) stored);
  create table big (id int primary key, n int, body text);
  alter table big alter body set storage external;
  insert into big select 1, 0, repeat('toast ', 5000);
  create table ${ODD} ("""value"":}" text, gone int, "\t" int);
  alter table ${ODD} drop gone;
  create table parts (id int, v text) partition by range (id);
  create table low partition of parts for values from (0) to (10);
  create table high partition of parts for values from (10) to (20);
  create table only_keys (a int, b int, primary key (a, b));
  create table emptied (id int);
  insert into parts values (1, 'moves');
  insert into only_keys values (1, 1), (2, 2);
  insert into vals (id, n, f4, f8) values (1, 'NaN', '-Infinity', 'Infinity'), (2, null, null, null)`;
const WORKLOAD = [
  String.raw`insert into vals values
    (9007199254740993, 12345678901234567890.123456789000, 1.17549435e-38, '-0', 'NaN', 4294967295, true, '\x00ff5c22',
     '101', '', E'"\\/\b\f\n\r\t\x01\x7f é 😀 \\u0041 }]', '{"a": 1.0,  "a": null}', '{1.10,NaN,NULL}', 'null',
     'infinity', '-1 mon 2 days'),
    (-9223372036854775808, 'Infinity', 'NaN', 0.1::float8 + 0.2, 1.50, 0, false, '', '000', '1', 'null', 'null', '{}', 'ok',
     '0044-03-15 12:00 BC', '0')`,
  `update vals set n = 1, f8 = 'NaN' where id = 1; update vals set words = '', f4 = 1e30 where id = 2`,
  'delete from vals where id in (1, 2)',
  'update big set n = 1; update big set body = body || 1; update big set id = 2',
  `insert into ${ODD} values ('x', null), (null, 2); update ${ODD} set "\t" = 3; delete from ${ODD} where """value"":}" = 'x'`,
  'update parts set id = 11; update only_keys set b = 5 where a = 1; delete from only_keys where a = 2',
  String.raw`select pg_logical_emit_message(true, 'other', '\xff00227d'::bytea), pg_logical_emit_message(false, 'x', 'y');
   insert into big select n, n, repeat(md5(n::text), 200) from generate_series(10, 400) n`,
];

t.test('one workload gives the same transactions, digests and undo under both plugins', needsPlugin, async (t) => {
  const db = await rig.watch(t, SCHEMA, ROOMY);
  const twin = Object.assign(Object.create(db), { name: 'twin' });
  await twin.init(ROOMY, WAL2JSON);
  t.teardown(() => twin.stopDecoder());
  const before = await db.contents();
  const recordBoth = async (...steps) => {
    const opened = await twin.start();
    return [await db.record(...steps), await twin.stop(opened)];
  };
  const digests = ({ id }) =>
    rig.store('select id, xid, digest from deedglass.session_transactions where session_id = $1 order by lsn', [id]);
  const statements = async (session) =>
    (await db.undoSql(session))
      .replace(/^--.*\n/gm, '')
      .replaceAll(session.id, '')
      .replace(/'\d+'::xid/g, 'the probe');

  const [plain, json] = await recordBoth(...WORKLOAD);
  t.same(json.flags, []);
  t.equal(json.transactions.length, WORKLOAD.length);
  t.same(json.transactions, plain.transactions, 'ids, times and counts');
  t.same(await digests(json), await digests(plain));
  t.equal(await statements(json), await statements(plain));
  await db.undo(json);
  t.same(await db.contents(), before);

  const [plainTruncate, jsonTruncate] = await recordBoth('truncate emptied, parts');
  t.equal(jsonTruncate.counts['public.parts'].truncate, 2);
  t.same(await digests(jsonTruncate), await digests(plainTruncate));
});

t.test('what wal2json cannot show is flagged, and never undone', needsPlugin, async (t) => {
  const db = await rig.watch(
    t,
    `create schema s;
     create table s.t (id int primary key, code int not null unique, a float8, b numeric);
     insert into s.t select n, n, 1, 1 from generate_series(1, 9) n`,
    { witness: { watched_tables: ['s.t'] } },
    WAL2JSON,
  );
  const lowered = (identity, write) =>
    `alter table s.t replica identity ${identity}; ${write}; alter table s.t replica identity full`;
  const cases = [
    ["insert into s.t values (20, 20, 'NaN', null)", 'coverage', /NULL from NaN or infinity in a, b of s\.t/],
    ["update s.t set a = null, b = 'NaN' where id = 20", 'coverage', /NULL from NaN/],
    [lowered('default', 'update s.t set a = 2 where id = 1'), 'coverage', /without their old rows/],
    [lowered('default', 'delete from s.t where id = 2'), 'coverage', /without their old rows/],
    [lowered('using index t_code_key', 'delete from s.t where id = 3'), 'coverage', /without their old rows/],
    ['alter schema s rename to x; delete from x.t where id = 4; alter schema x rename to s', 'ddl', /schema/],
  ];
  for (const [write, flag, detail] of cases) {
    const session = await db.record(write);
    t.same(session.flags, [flag], write);
    const { message } = await failureOf(db.undoSql(session));
    t.match(message, `[${flag}]`);
    t.match(message, detail);
  }
  await db.sql('alter table s.t drop b');
  const before = await db.contents();
  await db.undo(await db.record('delete from s.t where id = 5'));
  t.same(await db.contents(), before, 'a column dropped earlier is not taken for a lowered identity');
});

t.test("a table that takes another's name keeps its secrets", needsPlugin, async (t) => {
  const db = await rig.watch(
    t,
    'create table people (id int, ssn text); create table notes (id int, body text)',
    { witness: { sensitive_columns: ['public.people.ssn'] } },
    WAL2JSON,
  );
  const { id } = await db.record(
    "drop table notes; alter table people rename to notes; insert into notes values (1, 'hush')",
  );
  t.match(await rig.store('select new_values from deedglass.session_changes where session_id = $1', [id]), [
    { new_values: { ssn: /^hmac:/ } },
  ]);
});

t.test('changing the plugin keeps the backlog, also under a running decoder', needsPlugin, async (t) => {
  const db = await rig.watch(t, 'create table t (id int primary key)');
  const opened = await db.start();
  await db.stopDecoder();
  await db.sql('insert into t values (1)');
  await db.init(undefined, WAL2JSON);
  const plugins = () => db.sql('select plugin from pg_replication_slots where database = current_database()');
  t.same(await plugins(), [{ plugin: 'wal2json' }]);
  await db.stop(await db.start());
  await db.sql('insert into t values (2)');
  await db.init(undefined, { plugin: 'pgoutput' });
  await db.sql('insert into t values (3)');
  t.same(await plugins(), [{ plugin: 'pgoutput' }]);
  const session = await db.stop(opened);
  t.same(session.findings, []);
  t.equal(session.counts['public.t'].insert, 3);
});

t.test('init refuses, before it changes anything, where wal2json cannot work', async (t) => {
  await rig.sql('postgres', "create database latin encoding 'LATIN1' locale 'C' template template0");
  await rig.sql('latin', 'create table t (id int)');
  const url = rig.sandbox.url('latin');
  const { code, err } = await rig.cli([
    'connector',
    'postgres',
    'init',
    '--name',
    'latin',
    '--url',
    url,
    '--plugin',
    'wal2json',
  ]);
  t.not(code, 0);
  t.match(err, 'The database is LATIN1');
  t.equal(err.includes('wal2json is not installed'), !isInstalled);
  t.same(await rig.sql('latin', 'select pubname from pg_publication'), []);
  t.same(await rig.sql('latin', "select slot_name from pg_replication_slots where database = 'latin'"), []);
});
