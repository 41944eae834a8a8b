import t from 'tap';
import { eventually, failureOf, startRig } from '../support/rig.js';
import { definitions, rescue, rescueSql, withBaseline } from './support.js';

const MIGRATIONS = `
  create type mood as enum ('good', 'bad');
  create domain money2 as numeric(8, 2) check (value >= 0);
  create table users (id serial primary key, email text collate "C" not null unique, mood mood not null default 'good', ok boolean);
  create table "Order $rescue$ s" (
    id int generated always as identity primary key, user_id int not null references users on delete cascade,
    total money2 not null default 1 constraint small check (total < 1000), cents int generated always as (total * 100) stored);
  create index by_total on "Order $rescue$ s" (total) where total > 1;
  create table log (at date, line text) partition by range (at);
  create table log_old partition of log for values from (minvalue) to ('2020-01-01');
  create table log_new partition of log default;
  create index on log (at);
  create function note() returns trigger language plpgsql as $$ begin insert into public.log values ('2021-01-01', tg_op); return null; end $$;
  create trigger noted after insert or delete or update on users for each row execute function note();
  create function quiet() returns trigger language plpgsql as $$ begin return new; end $$;
  create trigger quiet before insert on log for each row execute function quiet();
  create view totals as select user_id, sum(total) from "Order $rescue$ s" group by 1;
  comment on table users is 'People';
  grant select on users to pg_monitor;`;
const ROWS = String.raw`
  insert into users (email, mood, ok) select n || '@x', 'bad', n % 2 = 0 from generate_series(1, 30) n;
  insert into "Order $rescue$ s" (user_id, total) select id, id + 0.25 from users;
  insert into log values ('2001-01-01', E'\\connect\n''x'' \x1b'), (null, null), (null, null);`;
const RESET = 'drop schema public cascade; create schema public';
const ORDERS = '"Order $rescue$ s"';

const rig = await startRig(t);
const db = await rig.watch(t, MIGRATIONS + ROWS, withBaseline());
const state = async () => ({ rows: await db.contents(), definitions: await definitions(db) });
const original = await state();
const messageOf = async (promise) => (await failureOf(promise))?.message;

/** Runs a case on the tables as they were first, and watches them again afterwards. */
function scenario(name, body) {
  t.test(name, async (t) => {
    await body(t);
    await db.sql(`${RESET}; ${MIGRATIONS} ${ROWS}`);
    await db.sql('drop schema if exists deedglass_rescue cascade', 'postgres');
    await db.init();
  });
}

scenario('a reset, its migrations and a seed, beside another writer', async (t) => {
  let wanted;
  const session = await db.record(
    {
      other:
        "insert into users (email) values ('new@x'); update users set ok = null where id = 2; delete from users where id = 3",
    },
    async () => (wanted = await state()),
    "update users set mood = 'good'; delete from users where id > 20",
    RESET,
    MIGRATIONS,
    "insert into users (email) values ('seed@x')",
  );
  t.match(await failureOf(db.undoSql(session)), { message: /\[ddl\]/, hint: /--rescue-sql/ });
  t.match((await rig.cli(['observe', 'show', session.id])).out, `observe show ${session.id} --rescue-sql`);
  const { out: script } = await rig.cli(['observe', 'show', session.id, '--rescue-sql']);
  t.notMatch(script, /^\\/m, 'no psql command');
  const inSql = await rig.store('select deedglass.rescue_sql($1) as piece', [session.id]);
  t.equal(inSql.map(({ piece }) => `${piece}\n`).join(''), script, 'SQL prints the same');
  await db.sql(script);
  t.strictSame(await state(), wanted);
  t.strictSame(await db.sql('select id, email, mood from deedglass_rescue.users'), [
    { id: 1, email: 'seed@x', mood: 'good' },
  ]);
  t.match(await messageOf(db.sql(script)), /\[conflict\].*rescued already/);
  const next = `with u as (insert into users (email) values ('next') returning id) insert into ${ORDERS} (user_id) select id from u returning id, user_id`;
  t.strictSame(await db.sql(next), [{ id: 31, user_id: 32 }]);
});

scenario('a dropped schema is created again, for its owner even by a superuser', async (t) => {
  await db.sql('grant usage on schema public to public');
  const session = await db.record('drop schema public cascade');
  await db.sql(await rescueSql(db, session), 'postgres');
  t.strictSame(await state(), original);
  t.match(await db.sql("select has_schema_privilege('public', 'public', 'usage') as usable"), [{ usable: true }]);
});

scenario('writers that run through the copy and the open lose nothing to a reset', async (t) => {
  let isWriting = true;
  let rounds = 0;
  const writers = [1, 2].map(async (id) => {
    const client = await rig.connect(db.name, 'app');
    for (; isWriting; rounds++) {
      await client.query(`update users set ok = not ok where id = ${id}; select pg_sleep(0.005);
        insert into ${ORDERS} (user_id) values (${id}); delete from ${ORDERS} where user_id = ${id} and id % 3 = 0`);
    }
    await client.end();
  });
  const opened = await db.start();
  const atOpen = rounds;
  await eventually(() => rounds > atOpen + 10);
  isWriting = false;
  await Promise.all(writers);
  const wanted = await state();
  await db.sql(`${RESET}; ${MIGRATIONS}`);
  const session = await db.stop(opened);
  await rig.store('select deedglass.exclude_transactions($1, $2)', [
    session.id,
    session.transactions.map(({ id }) => id),
  ]);
  await rescue(db, session);
  t.strictSame(await state(), wanted);
});

scenario('dropped, rewritten and renamed columns and tables', async (t) => {
  const session = await db.record(
    `alter table ${ORDERS} drop total cascade, drop id`,
    'alter table users alter mood drop default, alter mood type text using 1, alter email type text using md5(email)',
    'alter table users rename ok to fine; alter table users rename to people',
    'alter table log drop line; drop table log_old',
  );
  await rescue(db, session);
  const { rows, definitions } = await state();
  const collation = (line) => !line.includes('email text');
  t.strictSame(definitions.filter(collation), original.definitions.filter(collation));
  t.strictSame(rows['public.users'], original.rows['public.users']);
  t.strictSame(
    await db.sql(`select count(*)::int from ${ORDERS} where (id, total, cents) = (user_id, id + 0.25, id * 100 + 25)`),
    [{ count: 30 }],
  );
  t.strictSame(rows['public.log_old'], original.rows['public.log_old']);
  t.strictSame(rows['public.log_new'], original.rows['public.log_new']);
  t.match(
    await db.sql('select count(*)::int from deedglass_rescue.users'),
    [{ count: 30 }],
    'the rewritten rows are kept',
  );
});

scenario('an added column keeps its values, and tables that were not touched are left alone', async (t) => {
  const session = await db.record(
    `alter table ${ORDERS} drop total cascade`,
    { other: `insert into ${ORDERS} (user_id) values (5)` },
    `alter table ${ORDERS} add tag text default 'none'; update ${ORDERS} set tag = 'theirs' where id = 31`,
    `update ${ORDERS} set tag = 'mine', user_id = 2 where id = 1; delete from ${ORDERS} where id = 2`,
  );
  await db.sql("insert into users (email) values ('later@x')");
  await rescue(db, session);
  t.strictSame(await db.sql(`select id, user_id, total, tag from ${ORDERS} where id in (1, 2, 31) order by id`), [
    { id: 1, user_id: 1, total: '1.25', tag: 'mine' },
    { id: 2, user_id: 2, total: '2.25', tag: 'none' },
    { id: 31, user_id: 5, total: '1.00', tag: 'theirs' },
  ]);
  t.equal((await db.contents())['public.users'].length, 31);
});

scenario('it stops, naming the cause, where a recreated table cannot take the rows', async (t) => {
  const script = await rescueSql(db, await db.record('drop table users cascade'));
  const cases = [
    ['id int, email varchar(3)', /column email was text and is now character varying\(3\)/],
    ['id int, email int', /invalid input syntax for type integer/],
    ['id int, tenant int not null', /null value in column "tenant"/],
  ];
  for (const [columns, cause] of cases) {
    await db.sql(`create table users (${columns})`);
    const before = await state();
    const message = await messageOf(db.sql(script));
    t.match(message, /^\[ddl\] The rescue could not put the old rows into public.users/);
    t.match(message, cause);
    t.strictSame(await state(), before);
    await db.sql('drop table users');
  }
  await db.sql(`insert into ${ORDERS} (user_id) values (999)`);
  t.match(await messageOf(db.sql(script)), /\[conflict\].*violates foreign key/);
  await db.sql(`delete from ${ORDERS} where user_id = 999`);
  await db.sql(script);
  t.strictSame(await state(), original, 'the foreign key that the drop took from another table is back');
});

scenario("another writer's change to a value that the agent wrote is a conflict", async (t) => {
  const session = await db.record(
    `update ${ORDERS} set total = 0 where id = 4`,
    { other: `update ${ORDERS} set total = total + 1 where id = 4` },
    RESET,
  );
  t.match(await failureOf(rescueSql(db, session)), {
    message: /^The rescue of .*\n\[conflict\] .*key \(id\)=\(4\), which the agent had changed/,
    hint: /^Include the transactions that are left out/,
  });
  await rescue(db, session, { table: ['public.users'] });
  t.strictSame(await db.contents(), { 'public.users': original.rows['public.users'] });
});

t.test('the whole database is dropped and created again, with the stamp triggers of attribution', async (t) => {
  await db.init(withBaseline({ witness: { attribution: true } }));
  const opened = await db.start();
  await db.stopDecoder();
  await eventually(async () => !(await failureOf(rig.sql('postgres', `drop database ${db.name} with (force)`))));
  await rig.database('', db.name);
  const session = await db.stop(opened);
  t.strictSame(session.flags, ['coverage', 'ddl']);
  await rescue(db, session);
  t.strictSame(await state(), original);
  await db.stopDecoder();
  await db.init();
  t.strictSame((await db.record('update users set ok = true where id = 1')).flags, []);
});
