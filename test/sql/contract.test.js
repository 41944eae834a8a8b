import { readFileSync } from 'node:fs';
import path from 'node:path';
import t from 'tap';
import { createLogins, examples, psql, SQL_MANUAL } from '../support/psql.js';
import { eventually, failureOf, startRig } from '../support/rig.js';

const rig = await startRig(t);
const db = await rig.database(
  `create table orders (id int primary key, status text); create table customers (name text);
   insert into orders select n, 'paid' from generate_series(1, 301) n`,
  'shop',
);
// No heartbeat comes in time to seal anything: only the close's own wake-up can.
await db.init({ decoder: { heartbeat: '10m' } });
await createLogins(rig);
const names = async (sql) => (await rig.store(sql)).map(({ name }) => name).sort();
const ROUTINES = `pg_proc p where pronamespace = 'deedglass'::regnamespace`;
const RELATIONS = `pg_class c where relnamespace = 'deedglass'::regnamespace and relkind in ('r', 'v', 'S')`;
const runnableBy = (role) =>
  names(`select proname as name from ${ROUTINES} and has_function_privilege('${role}', p.oid, 'execute')`);
const readableBy = (role) =>
  names(`select relname as name from ${RELATIONS} and has_table_privilege('${role}', c.oid, 'select')`);

await t.test('opening from SQL needs a decoder', async (t) => {
  t.match((await psql(rig, 'dba', 'select deedglass.open_session()')).err, /DG004: No decoder.*\nHINT: .*serve/);
});

await t.test("the manual's examples take a session from open to undo", async (t) => {
  const [, open, close, read, undo, verify] = examples('sql');
  const run = async (script) => {
    const { out, err } = await psql(rig, 'dba', script);
    t.equal(err, '');
    return out;
  };
  await db.record();
  const listener = await rig.connect('deedglass', 'analyst');
  t.teardown(() => listener.end());
  const caught = [];
  listener.on('notification', ({ payload }) => caught.push(JSON.parse(payload)));
  await listener.query('listen deedglass_caught');

  await db.sql("insert into customers values ('before')");
  const [health, id] = (await run(`${open}\n\\echo :session`)).split('\n');
  t.match(health, /^shop\|t\|\{\}\|/);
  await db.sql("update orders set status = 'void'");
  await db.sql("insert into customers values ('during')");
  const ofSession = (script) => run(`\\set session ${id}\n${script}`);
  t.equal(await ofSession(close), id);
  await db.sql("insert into customers values ('after')");

  await eventually(() => caught.length > 0);
  const message = 'Deedglass caught this: one transaction changed 301 rows in public.orders.';
  t.same(caught, [{ session: id, connector: 'shop', message }]);
  const lines = (await run(read)).split('\n');
  t.match(lines[0], `sealed|{caught}|${message}`);
  t.equal(lines.filter((line) => line.startsWith('dtx_')).length, 2);
  t.same(lines.slice(3, 5), ['1|paid|void', '2|paid|void']);
  t.equal(await ofSession(undo), '1\n301|t|{}');
  t.equal(await ofSession(verify), '2|observe.session_sealed|sql:dba\n3|observe.transactions_excluded|sql:dba\nt|3|{}');

  t.match(await psql(rig, 'app', readFileSync(path.join(rig.sandbox.dir, 'undo.sql')), 'shop'), { code: 0 });
  t.same(await db.sql('select distinct status, (select count(*)::int from customers) as kept from orders'), [
    { status: 'paid', kept: 3 },
  ]);
  const tx = `(select id from deedglass.session_transactions where session_id = '${id}' and excluded)`;
  const moves = ['exclude', 'include', 'include'].map((verb) => `select deedglass.${verb}_transaction('last', :'tx');`);
  t.equal(await run(`select ${tx} as tx \\gset\n${moves.join('')}`), '0\n1\n0');
});

await t.test('errors carry their SQLSTATE and a hint', async (t) => {
  for (const [call, code] of [
    ["open_session('nobody')", 'DG002'],
    ["open_session('shop', repeat('x', 501))", 'DG001'],
    ['close_session(null)', 'DG002'],
    ["exclude_transaction('last', 'dtx_1')", 'DG002'],
    ["undo_sql('last', 5)", 'DU005'],
    ['purge_session(deedglass.open_session())', 'DG003'],
  ]) {
    const error = await failureOf(rig.sql('deedglass', `select deedglass.${call}`, { role: 'dba' }));
    t.match(error, { code, hint: /\w/ }, call);
  }
});

const READER_VIEWS = ['health', 'records', 'session_transactions', 'sessions', 'undo_plans'];

await t.test('a reader sees everything but row values, and changes nothing', async (t) => {
  await db.start();
  const views = await readableBy('analyst');
  t.same(
    READER_VIEWS.filter((view) => !views.includes(view)),
    [],
  );
  const everything = views.map((view) => `table deedglass.${view};`).join('');
  const { out, err } = await psql(rig, 'analyst', `${everything} select * from deedglass.verify_record()`);
  t.equal(err, '');
  t.match(out, 'public.orders');
  t.notMatch(out, /paid|void|during/);
  for (const sql of [
    '* from deedglass.session_changes',
    "deedglass.undo_sql('last')",
    "deedglass.close_session('last')",
  ])
    t.match((await psql(rig, 'analyst', `select ${sql}`)).err, '42501', sql);
});

await t.test('cron seals and expires, and nothing else', async (t) => {
  t.same(await runnableBy('janitor'), ['expire_frames', 'seal_stale_sessions']);
  t.same(await readableBy('janitor'), []);
  const script = 'select deedglass.seal_stale_sessions(), deedglass.expire_frames(); table deedglass.sessions';
  t.match(await psql(rig, 'janitor', script), { out: '0|0', err: '42501' });
});

await t.test("the application's role can read and call nothing", async (t) => {
  t.match((await psql(rig, 'app', 'select')).err, 'permission denied for database');
  await rig.store('grant connect on database deedglass to app');
  t.match((await psql(rig, 'app', 'table deedglass.sessions')).err, 'permission denied for schema');
  t.same([...(await runnableBy('app')), ...(await readableBy('app'))], []);
});

await t.test('the catalog keeps the promises', async (t) => {
  t.same(await runnableBy('public'), []);
  const definers = await rig.store(`select proname, proconfig from ${ROUTINES} and prosecdef`);
  t.ok(definers.length > 10);
  t.same(
    definers.filter(({ proconfig }) => !proconfig?.includes('search_path=deedglass, pg_temp')),
    [],
  );
  const anyRole = `unnest('{deedglass_reader,deedglass_admin,deedglass_cron}'::name[]) as role`;
  t.same(
    await names(`
      select proname as name from ${anyRole}, ${ROUTINES}
        and has_function_privilege(role, p.oid, 'execute') and obj_description(p.oid, 'pg_proc') is null
      union select relname from ${anyRole}, ${RELATIONS}
        and has_table_privilege(role, c.oid, 'select') and (relkind <> 'v' or obj_description(c.oid, 'pg_class') is null)
      union select relname from ${anyRole}, ${RELATIONS} and has_table_privilege(role, c.oid, 'insert, update, delete, truncate')`),
    [],
    'whatever is granted is a commented function or a commented, read-only view',
  );
  const views = await readableBy('dba');
  t.equal((await psql(rig, 'dba', views.map((view) => `table deedglass.${view};`).join(''))).err, '');
});

await t.test('the manual lists every view, function and SQLSTATE', async (t) => {
  const promised =
    await names(`select proname as name from ${ROUTINES} and has_function_privilege('dba', p.oid, 'execute')
                                and obj_description(p.oid, 'pg_proc') not like 'Used by the views%'`);
  const missing = [...promised.map((name) => `${name}(`), ...(await readableBy('dba')).map((name) => `${name}\``)];
  t.same(
    missing.filter((name) => !SQL_MANUAL.includes(`| \`${name}`)),
    [],
  );
  const source = readFileSync(new URL('../../sql/10_errors.sql', import.meta.url), 'utf8');
  t.same(
    [...SQL_MANUAL.matchAll(/^\| `(D[GU]\d+)` +\| `(\w+)`/gm)].map(([, code, kind]) => [kind, code]),
    [...source.matchAll(/WHEN '(\w+)' THEN '(\w+)'/g)].map(([, kind, code]) => [kind, code]),
  );
});
