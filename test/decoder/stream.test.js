import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import t from 'tap';
import { eventually, failureOf, ROOMY, startRig } from '../support/rig.js';

const rig = await startRig(t);
const sha256 = (...parts) => createHash('sha256').update(Buffer.concat(parts)).digest();

/** The documented format, written again: length-prefixed images, chained in blocks of 1 MiB. */
function digestOf(images) {
  const framed = images.map((image) => Buffer.from(`....${image}`));
  for (const bytes of framed) bytes.writeUInt32BE(bytes.length - 4);
  const stream = Buffer.concat(framed);
  let digest = Buffer.alloc(0);
  for (let at = 0; at < stream.length; at += 2 ** 20) digest = sha256(digest, stream.subarray(at, at + 2 ** 20));
  return digest.toString('hex');
}

const SHAPE = sha256(Buffer.from('["public.t","public.t",["id","v"],[],false]')).toString('hex').slice(0, 16);
const TABLE = 'create table t (id int primary key, v text)';
const range = (from, to) => Array.from({ length: to - from + 1 }, (_, place) => from + place);
const insertSql = (from, to, width) =>
  `insert into t select n, repeat('x', ${width}) from generate_series(${from}, ${to}) n`;
const insertImages = (from, to, width) => range(from, to).map((id) => `{I,${SHAPE},"${id}","${'x'.repeat(width)}"}`);

const storedTransactions = (db) =>
  rig.store(
    `select changes::int, kept::int, encode(digest, 'hex') as digest, encode(coalesce(images_digest, digest), 'hex') as of_kept
     from deedglass.tx join deedglass.connector c on c.id = connector_id where name = $1 order by lsn`,
    [db.name],
  );
const changes = ({ id }) =>
  rig.store(
    'select old_values, new_values from deedglass.session_changes where session_id = $1 order by change_order',
    [id],
  );

t.test('the image cap leaves counts exact, and each digest covers what it should', async (t) => {
  const db = await rig.watch(t, TABLE, { decoder: { max_images_per_tx: 3 } });
  const session = await db.record(
    insertSql(1, 3, 1),
    insertSql(4, 7, 1),
    String.raw`update t set v = 'é"\' where id = 1; delete from t where id = 2; update t set v = null where id = 3; truncate t`,
  );
  const expected = [
    insertImages(1, 3, 1),
    insertImages(4, 7, 1),
    [
      String.raw`{U,${SHAPE},"1","x","1","é\"\\"}`,
      `{D,${SHAPE},"2","x"}`,
      `{U,${SHAPE},"3","x","3",NULL}`,
      `{T,${SHAPE}}`,
    ],
  ];
  t.same(session.counts, { 'public.t': { insert: 7, update: 2, delete: 1, truncate: 1 } });
  t.same(
    await storedTransactions(db),
    expected.map((all) => ({
      changes: all.length,
      kept: 3,
      digest: digestOf(all),
      of_kept: digestOf(all.slice(0, 3)),
    })),
  );
  t.equal((await changes(session)).length, 9);
  t.match((await failureOf(db.undoSql(session))).message, '[image_cap]');
});

t.test('digests do not depend on frames, batches or the cap', async (t) => {
  // Small ones that share a frame, one over several batches, and images that are each larger than a digest block.
  const inserts = [
    [1, 2, 10],
    [3, 900, 100],
    [901, 10_000, 1000],
    [10_001, 10_001, 5],
    [10_002, 10_004, 2_500_000],
    [10_005, 10_005, 1],
  ];
  const live = await rig.watch(t, TABLE, ROOMY);
  const [late, capped] = ['late', 'capped'].map((name) => Object.assign(Object.create(live), { name }));
  await late.init(ROOMY);
  await capped.init({ decoder: { max_images_per_tx: 2000 } });
  const opened = [await late.start(), await capped.start()];
  await Promise.all([late.stopDecoder(), capped.stopDecoder()]);
  const sessions = [];
  for (const insert of inserts) sessions.push(await live.record(insertSql(...insert)));
  const whole = await late.stop(opened[0]);
  await capped.stop(opened[1]);

  const expected = (cap) =>
    inserts.map((insert) => {
      const all = insertImages(...insert);
      const kept = all.slice(0, cap);
      return { changes: all.length, kept: kept.length, digest: digestOf(all), of_kept: digestOf(kept) };
    });
  t.same(await storedTransactions(live), expected(), 'each in batches of its own');
  t.same(await storedTransactions(late), expected(), 'all from one backlog');
  t.same(await storedTransactions(capped), expected(2000));
  const [shared] = await rig.store(`
    select count(*)::int from deedglass.frame join deedglass.connector c on c.id = connector_id
    where name = 'late' and first_lsn < last_lsn`);
  t.ok(shared.count > 0, 'the backlog was framed differently');
  const ids = await rig.store(
    "select (new_values ->> 'id')::int as id from deedglass.session_changes where session_id = $1 order by change_order",
    [whole.id],
  );
  t.equal(ids.map(({ id }) => id).join(), range(1, 10_005).join(), 'each image once, in order');
  await Promise.all([late.stopDecoder(), capped.stopDecoder()]);
});

t.test('stray messages, and tables that others publish, add and hide nothing', async (t) => {
  const db = await rig.watch(t, `${TABLE}; create table other (id int)`, { witness: { watched_tables: ['t'] } });
  await db.sql(`alter publication deedglass_${db.name} add table other`, 'postgres');
  const session = await db.record(
    "select pg_logical_emit_message(true, 'deedglass', 'fence'), pg_logical_emit_message(false, 'deedglass', 'fence')",
    String.raw`select pg_logical_emit_message(true, 'deedglass', '\xff00'::bytea); insert into t values (1)`,
    "select pg_logical_emit_message(true, repeat('p', 5000), repeat('c', 1000000)), pg_logical_emit_message(true, '', '')",
    'insert into other values (1)',
    'begin; insert into t values (2); savepoint s; insert into t values (3); rollback to s; commit',
  );
  t.same(session.flags, []);
  t.equal(session.transactions.length, 2);
  t.same(session.counts, { 'public.t': { insert: 2, update: 0, delete: 0, truncate: 0 } });
});

t.test("values ignore the database's settings, and an unchanged large value is taken from the old row", async (t) => {
  const db = await rig.watch(
    t,
    `create table v (at timestamptz, span interval, f float8, bytes bytea, big text);
     alter table v alter big set storage external;
     insert into v values ('2020-02-01 00:00Z', '-1 day -1 hour', 0.1::float8 + 0.2, 'a', repeat('b', 9000))`,
  );
  const settings = [
    "timezone = 'Asia/Tehran'",
    "datestyle = 'SQL, DMY'",
    'intervalstyle = sql_standard',
    'extra_float_digits = -5',
    'bytea_output = escape',
  ];
  await db.sql(settings.map((setting) => `alter database ${db.name} set ${setting}`).join(';'));
  const row = {
    at: '2020-02-01 00:00:00+00',
    span: '-1 days -01:00:00',
    f: '0.30000000000000004',
    bytes: '\\x61',
    big: 'b'.repeat(9000),
  };
  t.same(await changes(await db.record("update v set bytes = 'b'")), [
    { old_values: row, new_values: { ...row, bytes: '\\x62' } },
  ]);
});

t.test('a database that is not UTF-8 is recorded and restored', async (t) => {
  await rig.sql('postgres', "create database legacy owner app encoding 'WIN1251' locale 'C' template template0");
  const db = Object.assign(Object.create(await rig.database()), {
    name: 'legacy',
    database: 'legacy',
    url: rig.sandbox.url('legacy'),
  });
  await db.sql(`set client_encoding = utf8; grant all on schema public to app`, 'postgres');
  await db.sql(`create table "счёт" ("имя" text); insert into "счёт" values ('Жук €')`);
  await db.init({});
  t.teardown(() => db.release());
  const session = await db.record(`update "счёт" set "имя" = 'Ёж'`);
  t.same(Object.keys(session.counts), ['public."счёт"']);
  t.same(await changes(session), [{ old_values: { имя: 'Жук €' }, new_values: { имя: 'Ёж' } }]);
  await db.undo(session);
  t.same(await db.sql(`select encode(convert_to("имя", 'WIN1251'), 'hex') as bytes from "счёт"`), [
    { bytes: 'c6f3ea2088' },
  ]);
});

t.test('memory stays flat however large a transaction is', { skip: process.platform !== 'linux' }, async (t) => {
  const db = await rig.watch(t, TABLE, ROOMY);
  const peakMegabytes = async (from, to) => {
    const opened = await db.start();
    await db.stopDecoder();
    await db.sql(insertSql(from, to, 20_000));
    const stop = rig.background(['observe', 'stop', opened.id, '--json']);
    let peak = 0;
    const timer = setInterval(() => {
      const status = stop.exitCode === null ? readFileSync(`/proc/${stop.pid}/status`, 'utf8') : '';
      peak = Math.max(peak, Number(/VmHWM:\s*(\d+)/.exec(status)?.[1] ?? 0) / 1024);
    }, 20);
    const { out } = await stop.done.finally(() => clearInterval(timer));
    t.equal(JSON.parse(out).counts['public.t'].insert, to - from + 1);
    return peak;
  };
  const [for60, for360] = [await peakMegabytes(1, 3000), await peakMegabytes(3001, 21_000)];
  t.ok(
    for60 > 0 && for360 - for60 < 100,
    `${Math.round(for60)} MB for 60 MB of rows, ${Math.round(for360)} MB for 360 MB`,
  );
});

t.test('a burst is stored to its end with nothing after it, and its WAL is freed', async (t) => {
  const db = await rig.watch(t, TABLE, { decoder: { heartbeat: '10m' } });
  await db.start();
  await db.sql(`do $$ begin for n in 1..500 loop insert into t values (n, 'x'); commit; end loop; end $$`);
  await eventually(async () => (await storedTransactions(db)).length === 500);
  const [{ lsn }] = await rig.store('select max(lsn)::text as lsn from deedglass.tx');
  const confirmed = `select from pg_replication_slots where database = current_database() and confirmed_flush_lsn > '${lsn}'`;
  t.ok(await eventually(async () => (await db.sql(confirmed)).length === 1));
});
