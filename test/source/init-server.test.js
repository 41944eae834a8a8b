import t from 'tap';
import { eventually, failureOf, startRig } from '../support/rig.js';

const TABLE = 'create table orders (id int primary key); insert into orders values (1)';

await t.test('every fault of the server and the role is listed with its fix', async (t) => {
  const rig = await startRig(t, {
    wal_level: 'replica',
    max_slot_wal_keep_size: '-1',
    synchronous_commit: 'local',
    synchronous_standby_names: '*',
  });
  const db = await rig.database(TABLE);
  await rig.sql('postgres', `create role weak login password '${rig.sandbox.password}'`);
  const { message } = await failureOf(db.init({}, { url: rig.sandbox.url(db.name, 'weak') }));
  const fixes = [
    'SET wal_level = logical',
    'SET synchronous_standby_names',
    'ALTER ROLE weak CREATEROLE;',
    'ALTER ROLE weak CREATEDB;',
    'ALTER ROLE weak REPLICATION;',
    `GRANT CREATE ON DATABASE ${db.name} TO weak;`,
    'GRANT app TO weak;',
    '--wal-limit',
  ];
  for (const fix of fixes) t.match(message, fix);
  t.same(await db.sql("select from pg_roles where rolname like 'deedglass%'"), []);
});

await t.test("a managed host's admin can set up and remove, with the WAL limit asked for", async (t) => {
  const rig = await startRig(t, { max_slot_wal_keep_size: '-1' });
  const db = await rig.database(TABLE);
  await rig.sql(
    'postgres',
    `create role host_admin login createdb createrole replication password '${rig.sandbox.password}' in role app`,
  );
  const url = rig.sandbox.url(db.name, 'host_admin');

  // It may not set the limit, nor before 16 create a replication role: init prints both for a superuser.
  const { message } = await failureOf(db.init({}, { url, walLimit: 1024 }));
  const statements = [...message.matchAll(/^ {4}(.*) -- as a superuser/gm)].flatMap(([, line]) =>
    line.split(/(?<=;) /),
  );
  t.equal(statements.length, rig.sandbox.major < 16 ? 3 : 2);
  for (const statement of statements) await rig.sql('postgres', statement);
  await eventually(async () => (await db.sql('show max_slot_wal_keep_size'))[0].max_slot_wal_keep_size === '1GB');

  await db.init({}, { url, walLimit: 1024 });
  const session = await db.record('delete from orders');
  await db.undo(session);
  t.same(await db.sql('table orders'), [{ id: 1 }]);
  t.match(await rig.cli(['connector', 'postgres', 'remove', '--name', db.name, '--url', url, '--yes']), {
    code: 0,
    err: /^$/,
  });
  t.same(await db.sql('select from pg_replication_slots union all select from pg_publication'), []);

  await db.init({}, { walLimit: 2048 });
  t.ok(await eventually(async () => (await db.sql('show max_slot_wal_keep_size'))[0].max_slot_wal_keep_size === '2GB'));
});
