import t from 'tap';
import { sessionPath } from '../../dist/cli/client.js';
import { listActions, previewUndo, readAction, reject } from '../../dist/gate/index.js';
import { failureOf, startRig } from '../support/rig.js';
import { ORDERS, recordsOf, request, sign, undo } from './support.js';

const rig = await startRig(t, { fsync: 'off', logging_collector: 'on', log_filename: 'server.log' });
const db = await rig.watch(
  null,
  `${ORDERS};
   create table people (name text primary key, age int);
   insert into people values ('private-name', 1), ('other', 2);
   create function refuse() returns trigger language plpgsql as $$ begin raise 'fired'; end $$;
   create trigger guard before delete on people for each row execute function refuse()`,
);
const runtime = await rig.runtime();
const stateOf = async (session) => (await db.show(session)).state;
const touch = () => db.record("update orders set status = status || '!' where id <= 3");
t.afterEach(() => db.configure());

await t.test('an undo is asked for, countersigned by another admin, checked and sealed', async (t) => {
  const before = await db.contents();
  const session = await db.record(
    "update orders set status = 'void' where id < 4",
    "insert into people values ('x', 3)",
  );
  const preview = await previewUndo(runtime, session.id);
  t.same(preview.footprint.tables, {
    'public.orders': { insert: 0, update: 3, delete: 0 },
    'public.people': { insert: 0, update: 0, delete: 1 },
  });
  t.match(preview.footprint.locks, [/SHARE ROW EXCLUSIVE on public.people/]);
  t.same(await listActions(runtime.store, { limit: 1 }), [], 'a preview stores nothing');

  const action = await request(db, session);
  t.has(action, { state: 'pending', verdict: null, footprint: preview.footprint });
  t.equal(await stateOf(session), 'undoing');
  const exclusion = { transactions: [session.transactions[0].id] };
  t.match(await failureOf((await rig.client()).post(sessionPath(session.id, '/exclude'), exclusion)), {
    kind: 'state',
  });
  t.match(await failureOf(request(db, session)), { kind: 'refused', message: /\[state\] its undo act_\w+ is pending/ });
  t.match(await failureOf(sign(db, action, 'key:alice')), { kind: 'forbidden' });

  const bystander = await db.start();
  const done = await sign(db, action);
  t.has(done, { state: 'done', verdict: 'matches', partial: false, decided_by: 'key:bob', self_countersigned: false });
  t.same(await db.contents(), before);
  t.equal(await stateOf(session), 'undone');
  const watched = await db.stop(bystander);
  t.same([watched.transactions, watched.flags], [[], []], 'it joins no open session, and flags none');
  t.match(await recordsOf(rig, action), [
    { kind: 'gate.undo_requested', actor: 'key:alice', body: { plan_digest: action.plan_digest, reason: 'a test' } },
    { kind: 'gate.undo_countersigned', actor: 'key:bob' },
    { kind: 'gate.undo_executed', body: { verdict: 'matches', transaction: { changes: 4 } } },
  ]);
  t.match(await failureOf(sign(db, action)), { kind: 'state' });
  t.match(await failureOf(request(db, session)), { kind: 'refused', message: /\[state\]/ });
  t.same(await rig.store('select count(*)::int from deedglass.action_row'), [{ count: 0 }], 'its rows are not kept');
});

await t.test('two admins at the same moment run it once', async (t) => {
  const action = await request(db, await touch());
  const results = await Promise.allSettled([sign(db, action, 'key:bob'), sign(db, action, 'key:carol')]);
  t.same(results.map(({ value, reason }) => value?.verdict ?? reason.kind).sort(), ['matches', 'state']);
  t.equal((await recordsOf(rig, action)).length, 3);
});

await t.test('rejecting frees the session, and a team of one is recorded as such', async (t) => {
  const session = await touch();
  t.match(await failureOf(request(db, session, { reason: ' ' })), { kind: 'usage' });
  const first = await request(db, session);
  t.has(await reject(runtime, 'key:bob', first.id, 'too early'), { state: 'rejected', note: 'too early' });
  t.equal(await stateOf(session), 'sealed');
  t.match(await failureOf(sign(db, first)), { kind: 'state' });
  db.configure({ undo: { self_countersign: true } });
  const second = await sign(db, await request(db, session), 'key:alice');
  t.match((await recordsOf(rig, second)).at(-1).body, { verdict: 'matches', self_countersigned: true });
});

await t.test('the limits hold at the request and again at the execution', async (t) => {
  const session = await touch();
  db.configure({ undo: { max_rows: 2 } });
  const refusal = await failureOf(request(db, session, { max_rows: 100 }));
  t.match(refusal, { kind: 'refused', message: /\[max_rows\]/ });
  t.notMatch(refusal.hint, /--max-rows/);
  t.same((await previewUndo(runtime, session.id)).refusal.reasons, ['max_rows']);

  db.configure();
  const [action, contents] = [await request(db, session), await db.contents()];
  db.configure({ undo: { max_rows: 2 } });
  await rig.store("update deedglass.session set closed_at = closed_at - interval '8 days' where id = $1", [session.id]);
  t.match(await failureOf(sign(db, action)), { kind: 'refused', message: /\[max_age\][^]*\[max_rows\]/ });
  t.has(await readAction(runtime.store, action.id), { state: 'failed', causes: ['max_age', 'max_rows'] });
  t.same(await db.contents(), contents);
  db.configure();
  t.match(await failureOf(request(db, session)), { message: /\[max_age\]/ });
});

await t.test('a plan that has changed since the request is not run', async (t) => {
  const session = await touch();
  const action = await request(db, session);
  await db.sql('create trigger late before update on orders for each row execute function refuse()');
  t.match(await failureOf(sign(db, action)), { kind: 'refused', message: /no longer the one/ });
  t.match(await undo(db, session), { verdict: 'matches', footprint: { locks: [/trigger late/] } });
  await db.sql('drop trigger late on orders');
});

await t.test('a conflict rolls back, names its key only to the caller, and allows another try', async (t) => {
  const session = await db.record('update people set age = age + 10', "update orders set note = 'n'");
  await db.sql("update people set age = 50 where name = 'private-name'");
  const [action, contents] = [await request(db, session), await db.contents()];
  t.match(await failureOf(sign(db, action)), { kind: 'refused', message: /\[conflict\] public.people.*private-name/ });
  t.same(await db.contents(), contents);
  t.match((await recordsOf(rig, action)).at(-1), { kind: 'gate.undo_failed', body: { causes: ['conflict'] } });

  const partial = await undo(db, session, { skip_conflicts: true });
  t.match(partial, { verdict: 'matches', partial: true, skipped: 1, skipped_rows: [{ key: /private-name/ }] });
  t.same((await db.contents())['public.people'], ['(other,2)', '(private-name,50)']);
  t.equal(await stateOf(session), 'sealed');

  const [{ kept }] = await rig.store(`
    select concat((select json_agg(r) from deedglass.record r), (select json_agg(a) from deedglass.action a),
                  pg_read_file(pg_current_logfile())) as kept`);
  t.match(kept, 'database system is ready');
  t.notMatch(kept, 'private-name');
});

await t.test('an undo of some tables is partial, and one of nothing is whole', async (t) => {
  const session = await db.record('update people set age = 7', "update orders set note = 'm'");
  t.has(await undo(db, session, { tables: ['public.orders'] }), { verdict: 'matches', partial: true });
  t.same(await db.sql('select distinct age, (select count(note)::int from orders) from people'), [
    { age: 7, count: 0 },
  ]);
  t.equal(await stateOf(session), 'sealed');

  const empty = await db.record("insert into orders values (99, 'x', null)", 'delete from orders where id = 99');
  t.match(await undo(db, empty), { verdict: 'matches', transaction: { changes: 0 } });
  t.equal(await stateOf(empty), 'undone');
});

await t.test('without the right write connection nothing is signed', async (t) => {
  const action = await request(db, await touch());
  const signWith = (url) => ((process.env.DEEDGLASS_UNDO_URL = url), failureOf(sign(db, action)));
  t.match(await signWith(''), { kind: 'usage', hint: /Set DEEDGLASS_UNDO_URL/ });
  db.configure({ undo: { url_env: 'DEEDGLASS_SHOP_WRITER' } });
  t.match(await signWith(rig.sandbox.url(db.name, 'app')), { hint: /Set DEEDGLASS_SHOP_WRITER/ });
  db.configure();
  const twin = await rig.database(ORDERS);
  t.match(await signWith(rig.sandbox.url(twin.name, 'app')), {
    kind: 'usage',
    message: /not the one that db1 watches/,
  });
  t.equal((await readAction(runtime.store, action.id)).state, 'pending');

  await rig.sql('postgres', `create role guest login password '${rig.sandbox.password}'`);
  t.match(await signWith(rig.sandbox.url(db.name, 'guest')), { hint: /as the tables' owner/ });
  t.has(await readAction(runtime.store, action.id), { state: 'failed', causes: ['42501'] });
});
