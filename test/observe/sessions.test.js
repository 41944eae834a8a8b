import t from 'tap';
import { sessionPath } from '../../dist/cli/client.js';
import { eventually, failureOf, startRig } from '../support/rig.js';

const rig = await startRig(t);
const db = await rig.watch(
  t,
  `create table orders (id int primary key, status text); create table notes (id serial primary key, body text);
   insert into orders select g, 'secret-paid' from generate_series(1, 400) g`,
);
const client = await rig.client();
const note = (body) => `insert into notes (body) values ('${body}')`;
const recordsOf = ({ id }) =>
  rig.store('select kind, body from deedglass.records where session_id = $1 order by seq', [id]);
const backdate = ({ id }, column, by) =>
  rig.store(`update deedglass.session set ${column} = ${column} - $2::interval where id = $1`, [id, by]);
const sealDue = () => rig.store('select deedglass.seal_stale_sessions()');

await t.test('a session holds what committed inside it, whenever it began', async (t) => {
  const [early, late] = [await rig.connect(db.name, 'app'), await rig.connect(db.name, 'app')];
  await db.sql(note('before'));
  await early.query(`begin; ${note('began before')}`);
  const session = await db.record(
    () => early.query('commit'),
    `set synchronous_commit = off; ${note('not flushed yet')}`,
    `begin; ${note('rolled back')}; rollback`,
    () => late.query(`begin; ${note('commits after')}`),
  );
  await late.query('commit');
  await Promise.all([early.end(), late.end()]);
  const changes = await rig.store(
    "select new_values ->> 'body' as body from deedglass.session_changes where session_id = $1 order by change_order",
    [session.id],
  );
  t.same(
    changes.map(({ body }) => body),
    ['began before', 'not flushed yet'],
  );
  t.match(session, {
    id: /^obs_[0-9a-z]{26}$/,
    state: 'sealed',
    opened_at: /^\d{4}-.*\.\d{6}Z$/,
    flags: { length: 0 },
  });
  for (const { committed_at } of session.transactions)
    t.ok(session.opened_at <= committed_at && committed_at <= session.closed_at);
});

await t.test('under load, whatever was acknowledged between start and stop is in', async (t) => {
  const writer = await rig.connect(db.name, 'app');
  const acknowledged = [];
  let isWriting = true;
  const writing = (async () => {
    while (isWriting)
      acknowledged.push(Number((await writer.query(`${note('load')} returning txid_current() as xid`)).rows[0].xid));
  })();
  for (let round = 0; round < 5; round++) {
    const earlier = acknowledged.slice();
    const opened = await db.start();
    const from = acknowledged.length + 1;
    await eventually(() => acknowledged.length > from + 10);
    const inside = acknowledged.slice(from);
    const held = new Set((await db.stop(opened)).transactions.map(({ xid }) => xid));
    t.same([inside.filter((xid) => !held.has(xid)), earlier.filter((xid) => held.has(xid))], [[], []]);
  }
  isWriting = false;
  await writing;
  await writer.end();
});

await t.test('caught needs updates plus deletes of one table in one transaction, or a truncate', async (t) => {
  const touch = (rows) => `update orders set status = status where id <= ${rows}`;
  const many = 'insert into notes (body) select g from generate_series(1, 500) g';
  t.equal(
    (await db.record(touch(99), touch(99), `${many}; ${touch(60)}; update notes set body = 'x' where id < 60`)).caught,
    null,
  );
  const caught = await db.record(touch(100), `${touch(300)}; delete from orders where id = 400`);
  t.same(
    [caught.flags, caught.caught],
    [['caught'], 'Deedglass caught this: one transaction changed 301 rows in public.orders.'],
  );
  t.match((await db.record('truncate notes')).caught, 'one transaction truncated public.notes');
  db.configure({ witness: { observe: { caught_rows: 2 } } });
  t.same((await db.record(touch(2))).flags, ['caught'], 'an edited setting applies from the next command');
  db.configure();
});

await t.test('the seal holds ids, counts and digests, and names at most 100 transactions', async (t) => {
  const session = await db.record(
    `do $$ begin for n in 1..101 loop update orders set status = 'secret-' || n where id = 1; commit; end loop; end $$`,
  );
  const [{ kind, body }] = await recordsOf(session);
  t.equal(kind, 'observe.session_sealed');
  t.match(body, {
    session: session.id,
    connector: db.name,
    window: { opened_at: session.opened_at, closed_at: session.closed_at },
    transactions: { count: 101, digest: /^[0-9a-f]{64}$/ },
    left_out: { count: 0 },
    counts: { 'public.orders': { insert: 0, update: 101, delete: 0, truncate: 0 } },
    changes_digest: /^[0-9a-f]{64}$/,
  });
  t.same(
    body.transactions.ids,
    session.transactions.slice(0, 100).map(({ id }) => id),
  );
  t.notMatch(JSON.stringify(body), 'secret');
  await db.stop(session);
  t.equal((await recordsOf(session)).length, 1, 'closing it again changes nothing');
});

await t.test('sessions that are open together share transactions and are flagged', async (t) => {
  const first = await db.start();
  const second = await db.record(note('shared'));
  const sealed = await db.stop(first);
  t.same([sealed.flags, second.flags], [['overlap'], ['overlap']]);
  t.same(sealed.transactions, second.transactions);
  t.same((await db.record()).flags, []);
});

await t.test('exclusions are sealed, and allowed only on a sealed session', async (t) => {
  const opened = await db.start();
  const choose = (verb, body) => client.post(sessionPath(opened.id, `/${verb}`), body);
  for (const statement of [note('a'), 'update orders set status = null', note('b')]) await db.sql(statement);
  t.match(await failureOf(choose('exclude', { all_except_caught: true })), { kind: 'state', hint: /observe stop/ });
  const [a, big, b] = (await db.stop(opened)).transactions.map(({ id }) => id);
  const excluded = async () => (await db.show(opened)).transactions.filter((tx) => tx.excluded).map(({ id }) => id);

  t.match(await failureOf(choose('exclude', { transactions: [a, a.replace('dtx_0', 'dtx_1')] })), {
    kind: 'not_found',
  });
  t.same(await excluded(), []);
  t.match(await choose('exclude', { all_except_caught: true }), { changed: 2, included: 1 });
  t.match(await choose('exclude', { transactions: [a] }), { changed: 0 });
  await choose('include', { transactions: [a, b] });
  await choose('exclude', { all_except: [b] });
  t.same(await excluded(), [a, big]);
  t.same(
    (await recordsOf(opened)).slice(1).map(({ kind, body }) => [kind, body.left_out.ids]),
    [
      ['observe.transactions_excluded', [a, b]],
      ['observe.transactions_included', []],
      ['observe.transactions_excluded', [a, big]],
    ],
  );
});

await t.test('with no daemon, the next command closes a session at max_session, with a note', async (t) => {
  const opened = await db.start();
  await db.sql(note('in time'));
  // Leaves the session's first 12 hours ending just after that transaction.
  await rig.store("update deedglass.session set opened_at = clock_timestamp() - interval '12 hours' where id = $1", [
    opened.id,
  ]);
  await db.stopDecoder();
  await db.sql(note('too late'));
  const [listed] = await rig.json(['observe', 'list', '--limit', '1']);
  t.match(listed, { id: opened.id, state: 'sealed', note: /max_session/, transaction_count: 1 });
});

await t.test('a decoder that is behind flags the session, and late transactions still join it', async (t) => {
  const closeWithoutDecoder = async () => {
    const opened = await db.start();
    await db.stopDecoder();
    await db.sql(note('late'));
    await rig.store('select deedglass.close_session($1)', [opened.id]);
    return opened;
  };
  const stored = async ({ id }) =>
    (await rig.store('select state, flags, transactions::int from deedglass.sessions where id = $1', [id]))[0];

  const behind = await closeWithoutDecoder();
  await sealDue();
  t.match(await stored(behind), { state: 'closing', flags: { length: 0 } });
  await backdate(behind, 'closing_since', '31 seconds');
  await sealDue();
  t.match(await stored(behind), { state: 'closing', flags: ['decoder_behind'] });
  t.match(await db.show(behind), { state: 'sealed', flags: ['decoder_behind'], transaction_count: 1 });

  const abandoned = await closeWithoutDecoder();
  await backdate(abandoned, 'closing_since', '11 minutes');
  await sealDue();
  t.same(await stored(abandoned), { state: 'sealed', flags: ['decoder_behind', 'incomplete'], transactions: 0 });
  t.match(await failureOf(rig.store('select deedglass.undo_sql($1)', [abandoned.id])), { message: '[incomplete]' });
  const completed = await db.show(abandoned);
  t.same([completed.flags, completed.transaction_count], [['decoder_behind'], 1]);
  t.same(
    (await recordsOf(abandoned)).map(({ kind }) => kind),
    ['observe.session_sealed', 'observe.session_completed'],
  );
});

await t.test('start refuses when observe mode is off, or a covered table no longer is', async (t) => {
  db.configure({ witness: { enabled: false } });
  t.match(await failureOf(db.start()), { kind: 'usage', hint: /witness\.enabled/ });
  db.configure({ witness: { observe: { enabled: false } } });
  t.match(await failureOf(db.start()), { kind: 'usage', hint: /observe\.enabled/ });
  db.configure();
  await db.sql('alter table notes replica identity default');
  t.match(await failureOf(db.start()), { message: /replica identity of public\.notes/, hint: /init/ });
  await db.sql('drop table notes; create table notes (id int)');
  t.match(await failureOf(db.start()), { message: /public\.notes was dropped/ });
  await db.init();
  t.match(await db.record('insert into notes values (1)'), { flags: { length: 0 }, transaction_count: 1 });
});
