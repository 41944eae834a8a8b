import t from 'tap';
import { readAction } from '../../dist/gate/index.js';
import { createKey } from '../../dist/store/keys.js';
import { eventually, startRig } from '../support/rig.js';
import { holdCommit, ORDERS, recordsOf, request, sign, undo } from './support.js';

const rig = await startRig(t, { fsync: 'off' });
const db = await rig.watch(null, ORDERS);
const original = await db.contents();
const { key } = await createKey((await rig.runtime()).store, 'test', { name: 'bob', role: 'admin' });
const show = async (action) => (await rig.client()).get(`/gate/actions/${action.id}`);
const ended = (action) => eventually(() => show(action).then((shown) => shown.state !== 'running' && shown));
const isWaitingIn = async (database) =>
  (
    await rig.sql(
      database,
      "select from pg_stat_activity where wait_event_type = 'Lock' and datname = current_database()",
    )
  ).length > 0;

async function pendingUndo() {
  const session = await db.record("update orders set status = 'void'");
  return { session, action: await request(db, session), damaged: await db.contents() };
}

function startCountersign(action, url = process.env.DEEDGLASS_UNDO_URL) {
  return rig.background(['gate', 'countersign', action.id], {
    env: { DEEDGLASS_API_KEY: key, DEEDGLASS_UNDO_URL: url },
  });
}

async function kill(child) {
  child.kill('SIGKILL');
  await child.done;
}

/** A countersign whose process is killed with its COMMIT on the way. */
async function killAtCommit(t, action) {
  const relay = await holdCommit(t, db);
  const child = startCountersign(action, relay.url);
  const held = await relay.held;
  await kill(child);
  const { store } = await rig.runtime();
  await eventually(async () => (await store.sql`select from interrupted_actions()`).length);
  return held;
}

async function expectNotRun(t, { session, action, damaged }) {
  t.has(await ended(action), { state: 'failed', causes: ['interrupted'], committed: false });
  t.same(await db.contents(), damaged);
  t.equal((await undo(db, session)).verdict, 'matches', 'another try works');
}

async function expectRunOnce(t, { session, action }) {
  t.has(await ended(action), { state: 'done', verdict: 'matches' });
  t.same(await db.contents(), original);
  t.equal((await db.show(session)).state, 'undone');
  t.equal((await recordsOf(rig, action)).filter(({ kind }) => kind === 'gate.undo_executed').length, 1);
}

await t.test('killed while the script runs', async (t) => {
  const pending = await pendingUndo();
  const blocker = await rig.connect(db.name);
  await blocker.query('begin; select from orders where id = 5 for update');
  const child = startCountersign(pending.action);
  await eventually(() => isWaitingIn(db.name));
  t.equal((await show(pending.action)).state, 'running', 'a live runner is left alone');
  await kill(child);
  await blocker.end();
  await expectNotRun(t, pending);
});

await t.test('killed after the ledger entry, and the COMMIT never arrives', async (t) => {
  const pending = await pendingUndo();
  (await killAtCommit(t, pending.action)).server.destroy();
  await expectNotRun(t, pending);
});

await t.test('killed during the commit, which arrives late', async (t) => {
  const pending = await pendingUndo();
  const bystander = await db.start();
  const { commit } = await killAtCommit(t, pending.action);
  t.equal((await show(pending.action)).state, 'running', 'nothing is concluded while the transaction lives');
  await commit();
  await expectRunOnce(t, pending);
  t.same((await db.stop(bystander)).transactions, []);
});

await t.test('killed after the commit, and finished by serve', async (t) => {
  const pending = await pendingUndo();
  await db.stopDecoder();
  const blocker = await rig.connect('deedglass');
  await blocker.query('begin; select from deedglass.progress for update');
  const child = startCountersign(pending.action);
  const { store } = await rig.runtime();
  await eventually(async () => (await readAction(store, pending.action.id)).committed);
  await kill(child);
  await blocker.end();
  const serve = rig.background(['serve', '--listen', '127.0.0.1:0']);
  await eventually(async () => (await readAction(store, pending.action.id)).verdict);
  await kill(serve);
  await expectRunOnce(t, pending);
});

await t.test('the answer to the COMMIT is lost', async (t) => {
  const pending = await pendingUndo();
  const relay = await holdCommit(t, db);
  process.env.DEEDGLASS_UNDO_URL = relay.url;
  const signing = sign(db, pending.action);
  const { gate, commit } = await relay.held;
  gate.destroy();
  await Promise.all([commit(), signing]);
  await expectRunOnce(t, pending);
});

await t.test(
  'the server crashes before the commit',
  { skip: !rig.sandbox.binDir && 'needs a local server' },
  async (t) => {
    const pending = await pendingUndo();
    await killAtCommit(t, pending.action);
    await rig.closeRuntime();
    await rig.sandbox.shutdown('immediate');
    await rig.sandbox.start();
    await expectNotRun(t, pending);
  },
);

await t.test('with the log lost as well, it says that it cannot tell', async (t) => {
  const { action, session } = await pendingUndo();
  const { commit } = await killAtCommit(t, action);
  await db.stopDecoder();
  await commit();
  const drop = 'select pg_drop_replication_slot(slot_name) from pg_replication_slots where not active';
  await eventually(async () => (await rig.sql('postgres', drop)).length);
  t.match(await ended(action), { state: 'unknown', verdict: null, note: /slot/ });
  await t.rejects(request(db, session), { kind: 'refused', message: /could not check/ });
});
