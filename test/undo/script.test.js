// The script as a DBA meets it: its text, its limits, its locks, and the writers that run beside it.
import { readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import t from 'tap';
import { eventually, failureOf, startRig } from '../support/rig.js';

const GOLDEN = path.join(import.meta.dirname, 'golden.sql');
const rig = await startRig(t);
const database = await rig.watch(
  null,
  `
  create table loan (id int primary key, reader text, due date);
  create table fine (id int primary key, loan int references loan on delete cascade, pence int);
  create table shelf (id int primary key, books int);
  create function stamp() returns trigger language plpgsql as $$ begin return new; end $$;
  create trigger stamp before update on shelf for each row execute function stamp();
  insert into loan select g, 'reader ' || g, date '2031-01-01' + g from generate_series(1, 4) g;
  insert into fine values (1, 4, 50); insert into shelf values (1, 10)`,
);
const original = await database.contents();
const psql = (input) =>
  rig.program('psql', ['-XAt', '-v', 'ON_ERROR_STOP=1', rig.sandbox.url(database.name, 'app')], { input }).done;
const isWaiting = () =>
  eventually(async () => (await rig.sql('postgres', 'select from pg_locks where not granted')).length > 0);

async function connection(t) {
  const client = await rig.connect(database.name, 'app');
  t.teardown(() => client.end());
  return client;
}

t.test('a small script reads as the golden file does, and runs in psql', async (t) => {
  const session = await database.record(
    `update loan set due = '2031-12-31' where id < 4`,
    'delete from loan where id = 4',
    `insert into loan values (5, 'O''Neil')`,
  );
  const script = await database.undoSql(session);
  const steady = script
    .replace(session.id, 'obs_ID')
    .replace(/\d{4}-\d\d-\d\dT\S+/g, 'TIME')
    .replace(/'[0-9a-f]{32}'/g, `'DIGEST'`);
  if (process.env.UPDATE_GOLDEN) writeFileSync(GOLDEN, steady);
  t.equal(steady, readFileSync(GOLDEN, 'utf8'), 'UPDATE_GOLDEN=1 rewrites the file');
  t.match(await psql(script.replace(/^ {2}\('2', .*\n/m, '')), {
    code: 3,
    err: /\[state\] The staged rows are incomplete/,
  });
  t.match(await psql(script), { code: 0, err: /^$/ });
  t.same(await database.contents(), original);
});

t.test('--check-sql and --skip-conflicts on the command line', async (t) => {
  const session = await database.record(`update loan set reader = 'nobody'`);
  await database.sql(`update loan set reader = 'reader 2' where id = 2`);
  const show = (...flags) => rig.cli(['observe', 'show', session.id, ...flags]);
  const [check, skip, misused] = await Promise.all([
    show('--check-sql'),
    show('--undo-sql', '--skip-conflicts'),
    show('--skip-conflicts'),
  ]);
  const listed = /^public\.loan\|key \(id\)=\(2\)\|column reader has changed$/m;
  t.match(check.out, /BEGIN READ ONLY/);
  t.match(await psql(check.out), { code: 0, out: listed });
  t.match(await psql(skip.out), { code: 0, out: listed, err: /The undo is partial\. Rows left as they are: 1\./ });
  t.same(await database.contents(), original);
  t.match(misused, { code: 2, err: /Add --undo-sql/ });
});

t.test('it takes the locks that its header names, and no others', async (t) => {
  const session = await database.record('update shelf set books = 0', `update loan set reader = 'x' where id = 1`);
  const script = await database.undoSql(session);
  t.match(script, /SHARE ROW EXCLUSIVE on public\.shelf \(blocks writes\), to silence trigger stamp/);
  const undo = await connection(t);
  await undo.query(script.replace(/COMMIT;\n$/, ''));
  const { rows } =
    await undo.query(`select relname || ' ' || mode as lock from pg_locks join pg_class c on c.oid = relation
    where pid = pg_backend_pid() and relnamespace = 'public'::regnamespace and mode !~ '^(AccessShare|RowShare|RowExclusive)'`);
  t.same(rows, [{ lock: 'shelf ShareRowExclusiveLock' }]);
  await database.sql(
    `set lock_timeout = '20s'; table shelf; update loan set due = due where id = 2; select from loan for key share`,
  );
  await undo.query('commit');
  t.same(await database.contents(), original);
  t.same(await database.sql(`select tgenabled from pg_trigger where tgname = 'stamp'`), [{ tgenabled: 'O' }]);
});

t.test('a writer that is in flight when the undo starts', async (t) => {
  const writer = await connection(t);
  async function race(session, write) {
    await writer.query(`begin; ${write}`);
    const undone = failureOf(database.undo(session));
    await isWaiting();
    await writer.query('commit');
    return (await undone)?.message;
  }
  const renamed = await database.record(`update loan set reader = 'x' where id = 1`);
  t.match(await race(renamed, `update loan set reader = 'y' where id = 1`), /\(1\): column reader has changed/);
  await database.sql(`update loan set reader = 'x' where id = 1`);
  t.equal(await race(renamed, 'update loan set due = null where id = 1'), undefined);
  t.same(await database.sql('select reader, due from loan where id = 1'), [{ reader: 'reader 1', due: null }]);

  t.match(
    await race(await database.record('insert into loan values (6)'), 'insert into fine values (2, 6)'),
    /^\[conflict\] public\.fine/,
  );
  t.match(
    await race(await database.record('delete from fine where id = 2'), 'insert into fine values (2, 1)'),
    /^\[conflict\] fine/,
  );
});

t.test('it gives up on a lock, and on tables that changed since it was printed', async (t) => {
  const script = await database.undoSql(await database.record('update shelf set books = 1'));
  const writer = await connection(t);
  await writer.query('begin; insert into shelf values (2)');
  t.match(script, /lock_timeout = '3s'/);
  t.match(
    (await failureOf(database.sql(script.replace(`'3s'`, `'50ms'`)))).message,
    /^\[conflict\] Another transaction holds a lock/,
  );
  await writer.query('rollback; create trigger second before update on shelf for each row execute function stamp()');
  t.match((await failureOf(database.sql(script))).message, /^\[ddl\] public\.shelf: its definition has changed/);
});

t.test('limits', async (t) => {
  const refusal = async (...request) => (await failureOf(database.undoSql(...request)))?.message;
  const insert = (from, to) => `insert into shelf select generate_series(${from}, ${to})`;
  t.equal(await refusal(await database.record(insert(1001, 2000))), undefined, 'exactly at both defaults');
  const many = await database.record(insert(2001, 3000), insert(3001, 3001));
  t.match(await refusal(many), /\[max_rows\] the session changed 1001 rows, and undo.max_rows is 1000/);
  t.equal(await refusal(many, { max_rows: 1001 }), undefined);
  t.match(await refusal(await database.record(insert(4001, 5001)), { max_rows: 5000 }), /\[image_cap\] public\.shelf/);
  await rig.store(`update deedglass.session set closed_at = closed_at - interval '8 days' where id = $1`, [many.id]);
  t.match(await refusal(many), /\[max_age\][^]*\[max_rows\]/);
  t.match(await refusal(await database.start()), /\[state\] the session is open/);
});
