import t from 'tap';
import { sessionPath } from '../../dist/cli/client.js';
import { rescueSql, withBaseline } from '../baseline/support.js';
import * as gate from '../gate/support.js';
import { eventually, failureOf, startRig } from '../support/rig.js';

const rig = await startRig(t, { max_prepared_transactions: '2' });
const hasWal2json = await rig.allowWal2json();
const { password } = rig.sandbox;
await rig.sql('postgres', `create role agent login password '${password}' in role app`);
await rig.sql('postgres', `create role "Bö's" login password '${password}' in role app`);

const ON = { witness: { attribution: true } };
const SCHEMA = `
  create table t (id int primary key, v text);
  create table parts (id int) partition by list (id);
  create table part partition of parts default`;
const roles = (session) => session.transactions.map(({ role }) => role);
const as = (db, role, sql) => () => db.sql(sql, role);
const leftovers = async (db) =>
  db.sql(
    `select nspname::text from pg_namespace where nspname ~ 'stamps$' union all select tgname from pg_trigger where tgname ~ 'stamps$'
     union all select rolname from pg_roles where rolname = 'deedglass_${db.name}_stamps'`,
  );

t.test('each transaction shows its writer, and stamps are not changes', async (t) => {
  const db = await rig.watch(t, SCHEMA, ON);
  const trigger = `deedglass_${db.name}_stamps`;
  const session = await db.record(
    as(db, 'agent', "set application_name = 'robot'; set role app; insert into t values (1); insert into t values (2)"),
    as(db, "Bö's", 'insert into parts values (1)'),
    'begin; savepoint s; insert into t values (9); rollback to s; insert into part values (2); commit',
    'update t set v = 1 where false',
    `alter table t disable trigger ${trigger}; insert into t values (3); alter table t enable always trigger ${trigger}`,
  );
  t.same(roles(session), ['agent', "Bö's", 'app', null]);
  t.same(Object.keys(session.counts).sort(), ['public.parts', 'public.t']);
  t.same([session.flags, session.not_watched.count, session.transactions[0].change_count], [[], 0, 2]);
  const { out } = await rig.cli(['observe', 'show', session.id]);
  t.match(out, 'Writer: role agent, application "robot" (self-declared)');
  t.match(out, 'Writer: unknown');

  const typo = await rig.cli(['observe', 'exclude', session.id, '--except-role', 'agnet']);
  t.match(typo, { code: 2, err: /everything would be left out[^]*role agent/ });
  const records = async () =>
    (await rig.store('select from deedglass.records where session_id = $1', [session.id])).length;
  const recordsBefore = await records();
  t.match(await rig.cli(['observe', 'exclude', session.id, '--except-role', 'agent', '--except-app', 'robot']), {
    code: 0,
    out: 'Left out 3 transactions, 1 of them from an unknown writer. The undo now reverses 1',
  });
  t.equal(await records(), recordsBefore + 1, 'in one sealed step');

  const script = await db.undoSql(session);
  t.notMatch(script, /DISABLE TRIGGER|SHARE ROW EXCLUSIVE/);
  const undo = await db.record(script);
  t.same(await db.sql('select id from t'), [{ id: 3 }]);
  t.same(roles(undo), ['app'], 'the undo is stamped like any write');
  t.same(await db.sql(`select * from ${trigger}.stamp`), [], 'stamps are pruned');

  await rig.store('select deedglass.include_transactions($1, $2)', [
    session.id,
    session.transactions.map(({ id }) => id),
  ]);
  t.same(
    await rig.store(
      "set role deedglass_admin; select * from deedglass.exclude_other_writers('" + session.id + "', 'app')",
    ),
    [{ changed: '3', unknown: '1' }],
  );
});

t.test("stamping never breaks an application's write", async (t) => {
  const db = await rig.watch(t, SCHEMA, ON);
  const stamps = `deedglass_${db.name}_stamps`;
  const second = Object.assign(Object.create(db), { name: 'second' });
  await second.init({ witness: { attribution: ['agent'] } });
  const opened = await second.start();
  const session = await db.record(
    'begin read only; select from t; commit',
    "begin; insert into t values (1); prepare transaction 'p'",
    "commit prepared 'p'",
    'begin isolation level serializable; insert into t values (2); insert into t values (3); commit',
    as(db, 'agent', "set search_path = ''; update public.t set v = 'x'"),
    as(db, 'postgres', 'set session_replication_role = replica; truncate parts'),
  );
  t.same(roles(session), ['app', 'app', 'agent', 'postgres']);
  t.same(roles(await second.stop(opened)), [null, null, 'agent', null], 'a list stamps only its roles');
  await second.stopDecoder();

  t.match(await failureOf(db.sql(`insert into ${stamps}.stamp values ('1', 'x', 'y')`)), { code: '42501' });
  const writable = `select from pg_roles, pg_class c where rolname ~ '^deedglass_(witness|${db.name}_[0-9a-f]+)$'
    and relname in ('t', 'stamp') and has_table_privilege(rolname, c.oid, 'insert, update, delete, truncate')`;
  t.same(await db.sql(writable), [], 'the witness can write no table');
  if (rig.sandbox.binDir) t.equal((await rig.program('pg_dump', [rig.sandbox.url(db.name, 'app')]).done).code, 0);

  await db.sql(`drop schema public cascade; create schema public; ${SCHEMA}; insert into t values (1)`);
  await db.init();
  t.same(roles(await db.record('insert into t values (2)')), ['app'], 'init stamps the new tables');
  await db.sql(`drop table ${stamps}.stamp`, 'postgres');
  t.match((await db.record('insert into t values (3)')).transactions, [{ role: null, writer: 'unknown' }]);
});

t.test("the Gate's undo and a rescue are stamped like any write", async (t) => {
  const db = await rig.watch(
    t,
    `${SCHEMA}; insert into t values (1, 'a'); insert into parts values (1)`,
    withBaseline(ON),
  );
  const before = await db.contents();
  const session = await db.record(as(db, 'agent', "update t set v = 'b'; truncate parts"));
  const action = await gate.undo(db, session);
  t.match(action, { verdict: 'matches', footprint: { locks: { length: 0 } } });
  t.same(await db.contents(), before);
  t.same(await rig.store('select role from deedglass.tx where action_id = $1', [action.id]), [{ role: 'app' }]);

  const altered = await db.record(as(db, 'agent', 'alter table t drop v; delete from parts'));
  const script = await rescueSql(db, altered);
  t.same(roles(await db.record(script)), ['app']);
  t.same(await db.contents(), before);
});

t.test('an edited setting asks for init, which follows it', async (t) => {
  const db = await rig.watch(t, SCHEMA);
  const unstamped = await db.record('insert into t values (1)');
  t.match(unstamped.transactions, [{ role: null, writer: null }]);
  const excluding = (await rig.client()).post(sessionPath(unstamped.id, '/exclude-other-writers'), { roles: ['app'] });
  t.match((await failureOf(excluding)).hint, 'set witness.attribution');
  db.configure(ON);
  t.match(await failureOf(db.start()), { message: /witness.attribution .* has changed/, hint: /init/ });
  t.match(await failureOf(db.init({ witness: { attribution: ['nobody'] } })), { message: /lists nobody/ });
  await db.init({ witness: { attribution: [`"Bö's"`] } });
  t.same(roles(await db.record('insert into t values (2)', as(db, "Bö's", 'insert into t values (3)'))), [
    null,
    "Bö's",
  ]);
  t.notMatch((await db.init(undefined, { dryRun: true })).sql, 'TRIGGER', 'a second init locks no table');
  await db.init({ witness: { attribution: true, watched_tables: ['part'] } });
  t.same(roles(await db.record('insert into parts values (1)')), ['app'], 'also through a parent that is not watched');
  await db.init({});
  t.same(await leftovers(db), []);
});

t.test("a managed host's admin can set it up and remove it", async (t) => {
  const db = await rig.database(SCHEMA);
  await db.sql(
    `create role host login createdb createrole replication password '${password}' in role app;
     grant deedglass_witness to host with admin option;
     alter default privileges for role host grant all on tables to app`,
    'postgres',
  );
  const url = rig.sandbox.url(db.name, 'host');
  const refusal = await failureOf(db.init(ON, { url }));
  // Before 16 only a superuser can create the connector's login, and init prints the statement.
  if (rig.sandbox.major < 16) await db.sql(/CREATE ROLE .*;/.exec(refusal.message)[0], 'postgres');
  await db.init(undefined, { url });
  t.same(roles(await db.record(as(db, 'agent', 'insert into t values (1)'))), ['agent']);
  t.match(await failureOf(db.sql(`delete from deedglass_${db.name}_stamps.stamp`)), { code: '42501' });
  await db.stopDecoder();
  t.match(await rig.cli(['connector', 'postgres', 'remove', '--name', db.name, '--url', url, '--yes']), { code: 0 });
  t.same(await leftovers(db), []);
});

t.test('wal2json reads the same stamps', { skip: !hasWal2json && 'wal2json is not installed' }, async (t) => {
  const db = await rig.watch(t, SCHEMA, ON, { plugin: 'wal2json' });
  const session = await db.record(as(db, "Bö's", `set application_name = 'a"b'; insert into t values (1)`));
  t.match(session.transactions, [{ role: "Bö's", application: 'a"b', change_count: 1 }]);
});

t.test('a large backlog of stamps is pruned', async (t) => {
  const db = await rig.watch(t, SCHEMA, { ...ON, decoder: { heartbeat: '200ms' } });
  const table = `deedglass_${db.name}_stamps.stamp`;
  await db.sql(`insert into ${table} select n::text::xid8, '', '' from generate_series(100000, 125000) n`, 'postgres');
  await db.start();
  t.ok(await eventually(async () => (await db.sql(`select from ${table} limit 1`)).length === 0));
});
