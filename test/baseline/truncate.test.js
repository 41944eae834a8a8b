import t from 'tap';
import { eventually, failureOf, ROOMY, startRig } from '../support/rig.js';
import { rescueSql, withBaseline } from './support.js';

const rig = await startRig(t);
const db = await rig.watch(
  t,
  String.raw`
  create table parent (id serial primary key, note text, n int not null default 0, twice int generated always as (n * 2) stored);
  create table child (id int generated always as identity primary key, parent_id int references parent);
  create table bag (word text);
  create table odd (id int primary key, t text, b bytea, f float8, at timestamptz, i interval, j json, a text[], ok boolean, c char(4));
  create table part (id int primary key) partition by range (id);
  create table part_low partition of part for values from (0) to (10);
  create table part_high partition of part for values from (10) to (99);
  create table counter (id serial primary key, n int);
  insert into parent (note) select 'p' || n from generate_series(1, 20) n;
  insert into child (parent_id) select id from parent;
  insert into bag values ('a'), ('a'), (null), ('');
  insert into odd values (1, E'tab\t nl\n cr\r \\N \\ "q" é \b\f\013', '\x005c', 0.1, '2020-01-01 00:00+03:30', '-1 day 2 hours', '{"a":  1}', '{NULL,"x,y"}', true, 'a'),
    (2, '\N', null, 'NaN', null, null, null, null, null, null), (3, repeat('long ', 60000), null, null, null, null, null, null, null, null);
  insert into part values (1), (11);
  insert into counter (n) select 0 from generate_series(1, 3000);
  alter database db1 set timezone = 'Asia/Tehran'; alter database db1 set extra_float_digits = -3`,
  withBaseline(),
);
const refusalOf = async (session, query) => (await failureOf(db.undo(session, query)))?.message;

t.test('a truncate of every kind of table is undone, with the changes around it', async (t) => {
  const before = await db.contents();
  const session = await db.record(
    "update parent set n = 5 where id < 4; insert into bag values ('a'); delete from child where id = 2",
    'truncate parent, bag, odd, part restart identity cascade',
    "insert into parent (note) values ('reused key'); insert into bag values ('b'), ('a')",
    "truncate bag; insert into bag values ('c'); truncate bag; insert into bag values ('a')",
  );
  t.match(session, { flags: ['caught'], baseline: { tables: 6, rows: 3049, lacking: null } });
  const [{ body }] = await rig.store('select body from deedglass.records where seq = $1', [session.record.seq]);
  t.match(body.baseline, { rows: 3049, digest: /^[0-9a-f]{64}$/ });
  const script = await db.undoSql(session);
  await db.sql(script);
  t.strictSame(await db.contents(), before);
  t.match(await failureOf(db.sql(script)), { message: /\[conflict\]/ }, 'a second run stops');
  const next = await db.sql(`with p as (insert into parent default values returning id)
    insert into child (parent_id) select id from p returning id, parent_id`);
  t.strictSame(next, [{ id: 21, parent_id: 21 }], 'restarted sequences are past the restored keys');
});

t.test("an excluded writer's rows come back too, and its later ones stay", async (t) => {
  const session = await db.record(
    { other: 'insert into part values (2); delete from part where id = 1' },
    'truncate part',
    { other: 'insert into part values (3)' },
  );
  await db.undo(session);
  t.strictSame((await db.contents())['public.part_low'], ['(2)', '(3)']);
});

t.test('the Gate undoes a truncate by the same plan', async (t) => {
  db.configure(withBaseline({ undo: { ...ROOMY.undo, self_countersign: true } }));
  process.env.DEEDGLASS_UNDO_URL = rig.sandbox.url(db.name, 'app');
  const before = await db.contents();
  const { id: session } = await db.record('truncate parent restart identity cascade');
  const client = await rig.client();
  const { id } = await client.post('/gate/actions', { session, reason: 'truncated by mistake' });
  t.match(await client.post(`/gate/actions/${id}/countersign`), { verdict: 'matches' });
  t.strictSame(await db.contents(), before);
});

t.test('the conflict rules are those of a delete', async (t) => {
  const session = await db.record('truncate part');
  await db.sql('insert into part values (11)');
  t.match(await refusalOf(session), /\[conflict\] public.part: key \(id\)=\(11\)/);
  await db.sql('delete from part');
  t.match(await refusalOf(session, { max_rows: 2 }), /\[max_rows\] the session changed 3 rows/);
  await db.undo(session, { max_rows: 3 });
});

t.test('writers that commit during the copy are neither lost nor counted twice', async (t) => {
  const [slow, busy, blocker] = await Promise.all([1, 2, 3].map(() => rig.connect(db.name, 'app')));
  t.teardown(() => Promise.all([slow, busy, blocker].map((client) => client.end())));
  let isWriting = true;
  const writing = (async () => {
    for (let n = 0; isWriting; n++) {
      await busy.query(`update counter set n = n + 1 where id = ${2 + (n % 7)}; insert into counter (n) values (-1)`);
    }
  })();
  await slow.query('begin; update counter set n = 99 where id = 1');
  // Holding the store's table keeps the copy between its snapshot and the open.
  const store = await rig.connect('deedglass');
  await store.query('begin; lock deedglass.baseline_frame');
  const opening = db.start();
  await eventually(
    async () => (await rig.store("select from pg_locks where not granted and locktype = 'relation'")).length,
  );
  await slow.query('commit');
  t.match(await (await rig.client()).get('/observe/baselines'), { copying: [{ connector: db.name }] });
  await store.end();
  const opened = await opening;
  const { rows } = await blocker
    .query(
      `begin; lock counter;
    select (c.*)::text as row from counter c; truncate counter; commit`,
    )
    .then((results) => results[2]);
  isWriting = false;
  await writing;
  const session = await db.stop(opened);
  await (await rig.client()).post(`/observe/sessions/${session.id}/exclude`, { all_except_caught: true });
  const after = (await db.contents())['public.counter'];
  await db.undo(session);
  t.strictSame((await db.contents())['public.counter'], [...rows.map(({ row }) => row), ...after].sort());
  t.ok(rows.some(({ row }) => row === '(1,99)'));
});

t.test('a change that was not recorded in full makes the rows unknowable', async (t) => {
  db.configure(withBaseline({ decoder: { max_images_per_tx: 2 } }));
  t.teardown(() => db.configure(withBaseline()));
  const session = await db.record({ other: "insert into bag values ('x'), ('y'), ('z')" }, 'truncate bag');
  t.match(await refusalOf(session), /\[image_cap\] public.bag: the rows that the TRUNCATE removed are not known/);
});

t.test('a baseline that does not add up is refused', async (t) => {
  const session = await db.record('delete from odd where id = 2', 'truncate odd');
  await rig.store(`update deedglass.baseline_frame set images = array(select replace(unnest(images), 'NaN', '1'))
    where baseline_id = (select max(id) from deedglass.baseline)`);
  t.match(await refusalOf(session), /\[coverage\] public.odd: .* do not add up/);
  const [{ problems }] = await rig.store('select problems from deedglass.verify_record()');
  t.strictSame(problems, [`Session ${session.id}: its baseline is not the one that was sealed.`]);
});

t.test('a kept baseline counts toward the size of the store, and goes with the frames', async (t) => {
  const session = await db.record('truncate counter');
  const copied = () => rig.store('select from deedglass.baselines where session_id = $1', [session.id]);
  t.equal((await copied()).length, 6);
  const [{ freed }] = await rig.store('select deedglass.purge_session($1)::int as freed', [session.id]);
  t.ok(freed > session.baseline.bytes && session.baseline.bytes > 10000);
  t.strictSame(await copied(), []);
  t.match(await failureOf(rescueSql(db, session)), { message: /\[expired\]/ });
});

t.test('a session opened from SQL says that it has no baseline', async (t) => {
  const [opened] = await rig.store('select deedglass.open_session($1) as id', [db.name]);
  t.match(await db.stop(opened), { baseline: null, note: /no baseline, because it was opened from SQL/ });
});

t.test('a baseline that nothing needs is dropped at the seal', async (t) => {
  const count = () => rig.store('select count(*) from deedglass.baseline_frame');
  const before = await count();
  const session = await db.record((opened) => t.ok(opened.baseline), 'update parent set n = 1 where id = 1');
  t.equal(session.baseline, null);
  t.strictSame(await count(), before);
  const [{ body }] = await rig.store('select body from deedglass.records where seq = $1', [session.record.seq]);
  t.notOk('baseline' in body);
});
