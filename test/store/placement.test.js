import { existsSync, mkdirSync, readdirSync } from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import t from 'tap';
import { startSandbox } from '../../dist/sandbox/index.js';
import { eventually, failureOf, startRig } from '../support/rig.js';

const rig = await startRig(t);
const TABLE = 'create table items (n int primary key)';
const faketime = readdirSync('/usr/lib')
  .map((folder) => `/usr/lib/${folder}/faketime/libfaketime.so.1`)
  .find((file) => existsSync(file));

/** Only the servers that `start` starts get the wrong clock. */
async function withClockOff(minutes, start) {
  const env = { LD_PRELOAD: faketime, FAKETIME: `${minutes}m`, FAKETIME_DISABLE_SHM: '1', DONT_FAKE_MONOTONIC: '1' };
  Object.assign(process.env, env);
  try {
    return await start();
  } finally {
    for (const name of Object.keys(env)) delete process.env[name];
  }
}

/** A session by fences and one by SQL's times, each with writes just outside it, and the undo of both. */
async function recordAndUndo(t, db) {
  const { store } = await rig.runtime();
  await db.sql('truncate items');
  const fenced = await db.record('insert into items values (1)');
  await db.sql('insert into items values (2)');
  // Across two servers an edge given as a time is widened by the last probe's round trip.
  const margin = await store.value(store.sql`
    select extract(epoch from most_skew - least_skew)::float8 * 1000 from probe order by lsn desc limit 1`);
  await sleep(margin + 5);
  const id = await store.value(store.sql`select open_session()`);
  await db.sql('insert into items values (3)');
  await store.sql`select close_session(${id})`;
  const timed = await eventually(async () => {
    const session = await db.show({ id });
    return session.state === 'sealed' && session;
  });
  for (const session of [fenced, timed]) {
    t.same([session.note, session.transactions.length], [null, 1]);
    t.notOk(session.flags.includes('decoder_behind'));
    t.ok(Math.abs(Date.parse(session.closed_at) - Date.now()) < 120_000, "times are the watched server's");
    await db.undo(session);
  }
  t.same(await db.sql('table items'), [{ n: 2 }]);
  await store.sql`select expire_frames()`;
  t.match(await (await rig.client()).get('/records/verify'), { ok: true, sessions: { expired: 0 } });
}

await t.test('the store inside the watched database', async (t) => {
  const db = await rig.database(TABLE);
  await db.init({ decoder: { heartbeat: '10m' } }, { storeUrl: db.url });
  t.same(await rig.sql('postgres', "select from pg_database where datname = 'deedglass'"), []);
  await recordAndUndo(t, db);
  t.same(await db.sql("select tablename from pg_publication_tables where schemaname = 'deedglass'"), []);
  t.match(await failureOf(db.sql('table deedglass.session_changes')), { code: '42501' }, "the database's owner");

  await db.record();
  const position = () => db.sql('select lsn from deedglass.progress', 'postgres');
  await eventually(async () => {
    const before = await position();
    await sleep(400);
    return before[0].lsn === (await position())[0].lsn;
  });
  t.pass("storing does not feed the decoder's own input for ever");
  await rig.closeRuntime();
});

await t.test('the store on a second server', { skip: !faketime && 'libfaketime is not installed' }, async (t) => {
  const second = await withClockOff('+7', startSandbox);
  t.teardown(() => rig.closeRuntime().then(second.stop));
  process.env.DEEDGLASS_HOME = rig.home = path.join(rig.sandbox.dir, 'second-home');
  mkdirSync(path.join(rig.home, 'connectors'), { recursive: true, mode: 0o700 });
  const db = await rig.database(TABLE);
  // Each of these would be passed at once by the store's own clock.
  const config = { witness: { observe: { max_session: '5m', retention: '5m' } }, undo: { max_age: '5m' } };
  await db.init(config, { storeUrl: second.url('postgres') });

  for (const minutes of [7, -7]) {
    if (minutes < 0) {
      await rig.closeRuntime();
      await second.shutdown('fast');
      await withClockOff(minutes, second.start);
    }
    const { store } = await rig.runtime();
    const now = await store.value(store.sql`select extract(epoch from now())::float8 * 1000`);
    t.equal(Math.round((now - Date.now()) / 60_000), minutes);
    await recordAndUndo(t, db);
  }
});
