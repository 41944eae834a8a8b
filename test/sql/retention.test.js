import t from 'tap';
import { housekeep } from '../../dist/observe/housekeeping.js';
import { eventually, failureOf, ROOMY, startRig } from '../support/rig.js';

const rig = await startRig(t);
const TABLE = 'create table items (id serial primary key, note text)';
const insert = (note, rows = 1) =>
  `insert into items (note) select '${note} ' || md5(random()::text) from generate_series(1, ${rows})`;
const store = (sql) => rig.store(`set search_path = deedglass; ${sql}`);
const value = async (sql) => Object.values((await store(sql))[0])[0];
const expire = async () => {
  while (Number(await value('select expire_frames()')) > 0);
};
const ours = (db) => `connector_id = (select id from connector where name = '${db.name}')`;
const purge = async ({ id }) => (await rig.client()).post(`/observe/sessions/${id}/purge`);

/** The first word of each note that the store still has an image of. */
const notesHeld = (db) =>
  value(`select array(select distinct split_part((image::text[])[4], ' ', 1) from frame, unnest(images) image
                      where ${ours(db)} order by 1)`);

/** Lets days pass, as the store sees it: it knows the watched server's time by the newest probe's skew. */
async function wait(db, days) {
  await db.stopDecoder();
  await store(`update probe set least_skew = '${days} days', most_skew = '${days} days' where ${ours(db)}`);
}

/** Decodes all that is committed, in one batch where it is small. */
async function catchUp(db) {
  await purge(await db.record());
}

async function checkBooks(t, db) {
  const measured = `select (select coalesce(sum(frame_bytes(f)), 0) from frame f where ${ours(db)})
                         + (select tx_bytes(count(*)) from tx where ${ours(db)})`;
  t.equal(await value(`select store_bytes from health where connector = '${db.name}'`), await value(measured));
  t.same((await (await rig.client()).get('/records/verify')).problems, []);
}

await t.test('an aged session loses its frames and keeps its summary', async (t) => {
  const db = await rig.watch(t, TABLE);
  await db.sql(insert('outside'));
  const session = await db.record(insert('inside', 3), { other: insert('other') });
  await db.sql('create table later (n int)');
  await catchUp(db);
  await wait(db, 29);
  t.equal(await value('select expire_frames()'), '0');
  t.same(await notesHeld(db), ['inside', 'other', 'outside']);

  await store(`insert into gap select connector_id, '0/1', '0/2', 'old' from progress where ${ours(db)}`);
  await wait(db, 31);
  await housekeep(await rig.runtime());
  t.same(await notesHeld(db), []);
  t.same(await db.show(session), { ...session, frames: 'expired', transactions: [] });
  t.same(
    await store(`select (select count(*) from tx) as tx, (select count(*) from probe) as probes, (select count(*) from gap) as gaps,
                        (select count(*) from catalog) as catalogs, (select count(*) from exclusion) as exclusions`),
    [{ tx: '0', probes: '1', gaps: '0', catalogs: '2', exclusions: '0' }],
  );
  t.match(await failureOf(db.undoSql(session)), { kind: 'refused', message: '[expired]' });
  t.match((await rig.cli(['observe', 'show', session.id])).out, 'Frames expired: undo no longer possible');
  t.match(await (await rig.client()).get('/records/verify'), {
    ok: true,
    sessions: { held: 0, expired: 1, purged: 1 },
  });
  await checkBooks(t, db);
  await db.undo(await db.record(insert('again')));
  t.equal((await db.sql('table items')).length, 5, 'and the next session works');
});

await t.test('open, closing and undoing sessions never lose frames', async (t) => {
  const db = await rig.watch(t, TABLE, { witness: { observe: { max_session: '168h' } } });
  const undoing = await db.record(insert('undoing'));
  await db.sql(insert('between'));
  const closing = await db.start();
  await db.sql(insert('closing'));
  const open = await db.start();
  await db.sql(insert('open'));
  await catchUp(db);
  await db.stopDecoder();
  await store(`update session set state = 'undoing' where id = '${undoing.id}'; select close_session('${closing.id}')`);
  await wait(db, 400);
  await expire();
  t.same(await notesHeld(db), ['closing', 'open', 'undoing']);
  t.equal(
    await value(`select count(*) from session s join probe p using (connector_id)
                       where id = '${undoing.id}' and lsn in (open_probe, close_probe)`),
    '2',
  );
  for (const { id } of [undoing, closing, open])
    t.match(await failureOf(store(`select purge_session('${id}')`)), { code: 'DG003' });
  await wait(db, 0);
  await store(`update session set state = 'sealed' where id = '${undoing.id}'`);
  t.equal((await db.stop(open)).transactions.length, 1);
  await checkBooks(t, db);
});

await t.test("an action's transaction follows decoder.retention", async (t) => {
  const db = await rig.watch(t, TABLE, { decoder: { retention: '60d' } });
  for (const note of ['action', 'plain']) await db.sql(insert(note));
  await catchUp(db);
  await store(`update tx set action_id = 'act_1' where lsn = (select min(lsn) from tx where ${ours(db)})`);
  await wait(db, 31);
  await expire();
  t.same(await notesHeld(db), ['action']);
  await wait(db, 61);
  await expire();
  t.same(await notesHeld(db), []);
});

await t.test('a purge takes only its own images out of a shared frame', async (t) => {
  const db = await rig.watch(t, TABLE);
  const runtime = await rig.runtime();
  const [connector] = await store(`select * from connector where name = '${db.name}'`);
  // With no decoder until the end, the sessions' changes come in one batch.
  const fence = () => runtime.prober(connector).probe();
  const open = async () => ({
    id: await value(`select start_session('${db.name}', null, 'test', '${await fence()}')`),
  });
  const close = async ({ id }) => store(`select stop_session('${id}', 'test', '${await fence()}')`);
  const sessions = {};
  const whole = { before: 2, middle: 3, after: 1 };
  for (const [note, rows] of Object.entries(whole)) {
    sessions[note] = await open();
    await db.sql(insert(note, rows));
    if (note === 'middle') sessions.inner = await open();
    if (note === 'middle') await db.sql(insert('shared')).then(() => close(sessions.inner));
    await close(sessions[note]);
  }
  await db.stop(sessions.after);
  t.ok(Number(await value(`select count(*) from frame where ${ours(db)} and first_lsn < last_lsn`)) > 0);

  t.match(await rig.json(['observe', 'purge', sessions.middle.id]), { purged: true, still_held: 1 });
  t.same(await notesHeld(db), ['after', 'before', 'shared']);
  t.match(await purge(sessions.middle), { purged: false, freed_bytes: 0 });
  t.same((await db.show(sessions.middle)).transactions, []);
  await checkBooks(t, db);
  await purge(sessions.after);
  await purge(sessions.inner);
  t.same(await notesHeld(db), ['before']);
  t.equal(
    await value(`select retained_from(${connector.id}) > from_lsn from session where id = '${sessions.after.id}'`),
    true,
  );
  await checkBooks(t, db);
  await db.undo(sessions.before);
  t.equal((await db.sql('table items')).length, 5);
});

await t.test('max_store_size evicts the oldest unheld frames, and then refuses to start', async (t) => {
  const db = await rig.watch(t, TABLE, ROOMY);
  const held = await db.record(insert('held', 2000));
  for (const note of ['first', 'second', 'third']) await db.sql(insert(note, 2000));
  await catchUp(db);
  const size = Number(await value(`select store_bytes from health where connector = '${db.name}'`));
  const limit = (share) =>
    db.configure({ decoder: { ...ROOMY.decoder, max_store_size: `${Math.round(size * share)}B` } });

  limit(0.6);
  await catchUp(db);
  t.same(await notesHeld(db), ['held', 'third'], 'start does it, with no daemon');
  await checkBooks(t, db);

  limit(0.1);
  const refusal = await failureOf(db.start());
  t.match(refusal, { kind: 'state', message: 'decoder.max_store_size', hint: `deedglass observe purge ${held.id}` });
  t.same(await notesHeld(db), ['held']);
  t.ok((await purge(held)).freed_bytes > size / 5);
  t.match(await db.record(), { state: 'sealed' });
});

await t.test('expiry and the decoder do not wait for each other', async (t) => {
  const db = await rig.watch(t, TABLE, { decoder: { heartbeat: '100ms' } });
  await db.sql(insert('old'));
  await catchUp(db);
  await store(`update tx set committed_at = committed_at - interval '31 days' where ${ours(db)}`);
  // Probes outlive the retention by a minute, so these are not dropped.
  await store(`update probe set at = at - interval '30 days 1 second' where ${ours(db)}`);
  const expiry = await rig.connect('deedglass');
  t.teardown(() => expiry.end());
  const [, { rows }] = await expiry.query('begin; select deedglass.expire_frames() as dropped');
  t.equal(rows[0].dropped, '1');
  await db.sql(insert('new'));
  await eventually(async () => (await notesHeld(db)).includes('new'));
  t.equal(await value('select expire_frames()'), '0', 'a second caller steps aside');
  await expiry.query('commit');
  t.same(await notesHeld(db), ['new']);
  await db.stopDecoder();
  await checkBooks(t, db);
});

await t.test('a running action keeps what its verdict needs', async (t) => {
  const db = await rig.watch(t, TABLE);
  await db.sql(insert('earlier'));
  const { id } = await db.record();
  await store(`
    insert into action (id, session_id, connector_id, state, reason, options, plan_digest, footprint, partial, requested_by, from_lsn)
    select 'act_2', id, connector_id, 'running', '', '{}', '', '{}', false, '', close_probe from session where id = '${id}'`);
  await db.sql(insert('undo'));
  const runner = await rig.connect('deedglass');
  t.teardown(() => runner.end());
  await runner.query('select pg_advisory_lock(deedglass.runner_lock(a)) from deedglass.action a');
  await catchUp(db);
  await wait(db, 31);
  await expire();
  t.same(await notesHeld(db), ['undo']);
  await store('delete from action');
  await expire();
  t.same(await notesHeld(db), []);
});

await t.test('a session cannot open where changes are gone', async (t) => {
  const db = await rig.watch(t, TABLE);
  const session = await db.record(insert('gone'));
  await purge(session);
  const reopen = `select start_session('${db.name}', null, 'test', open_probe) from session where id = '${session.id}'`;
  t.match(await failureOf(store(reopen)), { code: 'DG003', message: 'dropped from the store' });
});
