import t from 'tap';
import { eventually, failureOf, startRig } from '../support/rig.js';

const rig = await startRig(t);
const SCHEMA = 'create table t (id int primary key, v text)';

/** The watched server's time, as a zone's clocks show it. */
async function now(db, zone = 'UTC', suffix = 'Z') {
  const format = `'YYYY-MM-DD"T"HH24:MI:SS.US'`;
  return (await db.sql(`select to_char(clock_timestamp() at time zone '${zone}', ${format}) as at`))[0].at + suffix;
}
const past = async (db, range) => (await rig.client()).post('/observe/sessions/past', { connector: db.name, ...range });

t.test('it seals exactly the range, from a backlog that no decoder has seen', async (t) => {
  const db = await rig.watch(t, SCHEMA, { decoder: { heartbeat: '100ms' } });
  await db.sql("insert into t values (1, 'before')");
  const from = await now(db, 'Asia/Kathmandu', '');
  await db.sql("update t set v = 'inside'");
  await db.sql("insert into t values (2, 'inside')");
  const to = await now(db, 'Pacific/Honolulu', '-10:00');
  await db.sql("insert into t values (3, 'after')");
  const session = await rig.json(['observe', 'past', '--from', from, '--to', to, '--label', 'oops'], {
    env: { TZ: 'Asia/Kathmandu' },
  });
  t.match(session, { state: 'sealed', made_afterwards: true, label: 'oops', transaction_count: 2 });
  t.same(session.flags, []);
  t.equal(session.opened_at.slice(-8), `${from.slice(-7)}Z`, 'to the microsecond');
  const [{ body }] = await rig.store('select body from deedglass.records where session_id = $1', [session.id]);
  t.equal(body.window.made_afterwards, true);
  await db.undo(session);
  t.same((await db.contents())['public.t'], ['(1,before)', '(3,after)']);

  const [first] = (await db.show(session)).transactions;
  const edge = await past(db, { from: session.opened_at, to: first.committed_at });
  t.match(edge, { transaction_count: 1, flags: ['overlap'] }, 'the end is included');
  t.equal((await past(db, { from: first.committed_at, to })).transaction_count, 2, 'and so is the start');
});

t.test('its flags are true although no decoder ran', async (t) => {
  const db = await rig.watch(t, SCHEMA, { decoder: { max_images_per_tx: 2 } });
  const over = async (sql, role) => {
    await db.stopDecoder();
    const from = await now(db);
    await db.sql(sql, role);
    return past(db, { from });
  };
  const capped = await over('insert into t select generate_series(1, 5)');
  t.same([capped.flags, capped.counts['public.t'].insert], [[], 5]);
  t.match((await failureOf(db.undoSql(capped))).message, '[image_cap]');
  t.same((await over("alter table t alter v type text using 'lost'")).flags, ['ddl']);
  const publication = `alter publication deedglass_${db.name}`;
  t.same((await over(`${publication} drop table t; delete from t; ${publication} add table t`, 'postgres')).flags, [
    'coverage',
  ]);
  t.same((await over('insert into t values (1)')).flags, [], 'and a later range is clean again');
  const freeSlot = async () => {
    await db.stopDecoder();
    await eventually(async () => (await db.sql('select from pg_replication_slots where active')).length === 0);
  };
  await freeSlot();
  const from = await now(db);
  await db.sql('insert into t values (9)');
  await db.sql(`select pg_replication_slot_advance('deedglass_${db.name}', pg_current_wal_lsn())`, 'postgres');
  await db.sql('insert into t values (10)');
  const skipped = await past(db, { from });
  t.same([skipped.transaction_count, skipped.flags], [1, ['coverage']], 'a loss before its first transaction counts');
  await freeSlot();
  const lost = await over(
    `insert into t values (2); select pg_drop_replication_slot('deedglass_${db.name}')`,
    'postgres',
  );
  t.same([lost.state, lost.flags], ['sealed', ['coverage']]);
});

t.test('a write just after the range is a conflict, even where only a digest shows it', async (t) => {
  const db = await rig.watch(t, SCHEMA, { witness: { sensitive_columns: ['public.t.v'] } });
  const from = await now(db);
  await db.sql("insert into t values (1, 'a')");
  const to = await now(db);
  await db.sql("update t set v = 'b'");
  t.match((await failureOf(db.undo(await past(db, { from, to })))).message, /\[(conflict|sensitive)\]/);
  t.same(await db.sql('select v from t'), [{ v: 'b' }]);
});

t.test('SQL can make one, and a duration counts back from now', async (t) => {
  const db = await rig.watch(t, SCHEMA);
  const from = await now(db);
  await db.record('insert into t values (1)');
  const [{ id }] = await rig.store(
    `set role deedglass_admin; select deedglass.past_session('${from}', connector => '${db.name}') as id`,
  );
  const sealed = await eventually(
    async () => (await rig.store("select * from deedglass.sessions where id = $1 and state = 'sealed'", [id]))[0],
  );
  t.match(sealed, { transactions: '1', made_afterwards: true, opened_by: 'sql:postgres' });
  const recent = await past(db, { from: '20ms', to: '5ms' });
  t.equal(Date.parse(recent.closed_at) - Date.parse(recent.opened_at), 15);
});

t.test('a range that is wrong, or that the store does not cover, is refused', async (t) => {
  const db = await rig.watch(t, SCHEMA);
  const from = await now(db);
  const refusals = [
    [{ from: '2h' }, 'state', /does not cover/],
    [{ from, to: '2999-01-01T00:00Z' }, 'usage', /has not come yet/],
    [{ from, to: '1h' }, 'usage', /not after its start/],
    [{ from: '2027-02-30T00:00Z' }, 'usage', /is not a time/],
    [{ from: 'yesterday' }, 'usage', /is not a time/],
    [{ from: '2020-01-01T10:00' }, 'usage', /has no time zone/],
  ];
  for (const [range, kind, message] of refusals) t.match(await failureOf(past(db, range)), { kind, message });
  const twice = ['observe', 'past', '--connector', db.name, '--from', '2020-10-25T02:30'];
  t.match(await rig.cli(twice, { env: { TZ: 'Europe/Berlin' } }), { code: 2, err: /clocks changed/ });
  t.same(await rig.store('select from deedglass.sessions where connector = $1', [db.name]), []);

  const { hint } = await failureOf(past(db, { from: '2h' }));
  t.equal((await past(db, { from: /\d\S+Z/.exec(hint)[0] })).state, 'sealed', 'the time that it offers works');
});

t.test('a range whose transactions have expired is refused', async (t) => {
  const db = await rig.watch(t, SCHEMA, { witness: { observe: { retention: '1s' } }, decoder: { heartbeat: '100ms' } });
  const from = await now(db);
  await db.sql('insert into t values (1)');
  await db.stop(await db.start());
  await eventually(async () => {
    await rig.store('select deedglass.expire_frames()');
    const held = await rig.store(
      'select from deedglass.tx join deedglass.connector c on c.id = connector_id where name = $1',
      [db.name],
    );
    return held.length === 0;
  });
  t.match(await failureOf(past(db, { from })), { message: /does not cover/ });
});
