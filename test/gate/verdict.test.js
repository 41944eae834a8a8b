import { hash } from 'node:crypto';
import t from 'tap';
import { Markers } from '../../dist/decoder/markers.js';
import { startRig } from '../support/rig.js';
import { holdCommit, ORDERS, recordsOf, request, sign, undo } from './support.js';

const rig = await startRig(t, { fsync: 'off' });
const hasWal2json = await rig.allowWal2json();
const CONFIG = { decoder: { max_images_per_tx: 12 }, witness: { sensitive_columns: ['public.users.secret'] } };
const db = await rig.watch(
  null,
  `${ORDERS};
   create table log (line text); insert into log values ('a'), ('a'), ('b');
   create table seats (id int primary key, seat text); create unique index on seats (lower(seat));
   insert into seats values (1, 'x'), (2, 'y');
   create table tickets (id int generated always as identity primary key, seat int references seats on update cascade);
   insert into tickets (seat) values (1), (2);
   create table parts (id int, zone int, primary key (id, zone)) partition by list (zone);
   create table parts_1 partition of parts for values in (1);
   create table parts_2 (zone int not null, id int not null); alter table parts attach partition parts_2 for values in (2);
   insert into parts values (7, 1), (8, 2);
   create table users (id int primary key, name text, secret text); insert into users values (1, 'a', 's')`,
  CONFIG,
);

const HONEST = {
  'more rows than the image cap': ["update orders set note = 'n'", 'delete from log', 'update tickets set seat = null'],
  'keyless duplicates': ["insert into log values ('a'); update log set line = 'c' where line = 'b'"],
  'unique values that changed hands': [
    "update seats set seat = 't' where id = 1; update seats set seat = 'x' where id = 2; update seats set seat = 'y' where id = 1",
  ],
  'keys that changed hands': [
    'update seats set id = 3 where id = 1; update seats set id = 1 where id = 2; update seats set id = 2 where id = 3',
  ],
  'rows that are deleted and inserted again': ['update tickets set id = default'],
  'rows that moved between partitions': ['update parts set zone = 3 - zone'],
  'digested columns': ["update users set name = 'b'; insert into users values (2, 'c', 't')"],
};

await t.test('every way of writing a plan matches it', async (t) => {
  for (const [name, steps] of Object.entries(HONEST)) {
    const before = await db.contents();
    const { verdict, not_compared } = await undo(db, await db.record(...steps));
    t.same([verdict, not_compared, await db.contents()], ['matches', [], before], name);
  }
});

await t.test('what others have changed since is no difference', async (t) => {
  const session = await db.record("update orders set status = 'x'", "insert into users values (3, 'd', null)");
  await db.sql("alter table orders add extra int default 5; update orders set note = 'later' where id = 1");
  db.configure({ ...CONFIG, witness: { sensitive_columns: ['public.users.secret', 'public.users.name'] } });
  t.has(await undo(db, session), { verdict: 'matches', not_compared: ['public.users.name'] });
});

const STRAY = {
  'another value': ["update public.orders set status = 'wrong' where id = 1", 'public.orders', 2],
  'another column': ["update public.orders set note = 'stray' where id = 2", 'public.orders', 2],
  'another row': ['delete from public.orders where id = 10', 'public.orders', 1],
  'a row left out': ["update public.orders set status = 'void' where id = 3", 'public.orders', 2],
  'another table': ["update public.log set line = line where line = 'b'", 'public.log', 1],
};

await t.test("a transaction that does anything beyond the plan doesn't match", async (t) => {
  for (const [name, [statement, table, images]] of Object.entries(STRAY)) {
    await db.sql("update orders set status = 'new'");
    const action = await request(db, await db.record("update orders set status = 'void' where id <= 3"));
    const relay = await holdCommit(t, db);
    process.env.DEEDGLASS_UNDO_URL = relay.url;
    await Promise.all([sign(db, action), relay.held.then(({ commit }) => commit(statement))]);
    const { verdict, differences } = (await recordsOf(rig, action)).at(-1).body;
    t.same([verdict, differences], ['does_not_match', { [table]: images }], name);
  }
});

await t.test('only the ledger’s xid together with its marker claims a transaction', async (t) => {
  const markers = await Markers.load((await rig.runtime()).store);
  const action = await request(db, await db.record());
  const app = await rig.connect(db.name, 'app');
  t.teardown(() => app.end());
  /** `choose` gives the marker to send, then the xid and the marker that the ledger holds. */
  const write = (choose) => async () => {
    await app.query('begin');
    const [sent, xid, entered] = choose(Number((await app.query('select txid_current() as xid')).rows[0].xid));
    await rig.store('update deedglass.action set xid = $2, marker_hash = $3 where id = $1', [
      action.id,
      xid,
      hash('sha256', entered, 'buffer'),
    ]);
    await app.query("select pg_logical_emit_message(true, 'deedglass.gate', $1::text)", [sent]);
    await app.query("insert into log values ('w'); commit");
  };
  const seen = async (choose) => (await db.record(write(choose))).transactions.length;
  const same = (marker, xid) => [marker, xid, marker];
  t.equal(await seen((xid) => same(markers.create(xid - 1), xid - 1)), 1, 'a copied marker');
  t.equal(await seen((xid) => same(markers.create(xid), xid - 1)), 1, 'a well-signed marker under another xid');
  t.equal(await seen((xid) => [markers.create(xid), xid, markers.create(xid)]), 1, 'a reused xid');
  t.equal(await seen((xid) => same(markers.create(xid), xid)), 0, 'both');
});

await t.test('a TRUNCATE is undone from a baseline, with attribution on', async (t) => {
  const other = await rig.watch(t, ORDERS, { witness: { attribution: true, observe: { baseline: true } } });
  const before = await other.contents();
  const session = await other.record("update orders set note = 'n' where id = 1", 'truncate orders');
  t.match(await undo(other, session), { verdict: 'matches', transaction: { changes: 10 } });
  t.same(await other.contents(), before);
});

await t.test('wal2json carries the marker too', { skip: !hasWal2json && 'wal2json is not installed' }, async (t) => {
  const other = await rig.watch(null, ORDERS, {}, { plugin: 'wal2json' });
  t.equal((await undo(other, await other.record('delete from orders'))).verdict, 'matches');
});
