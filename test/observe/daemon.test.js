import { readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import t from 'tap';
import { readSignedHead } from '../../dist/record/head.js';
import { eventually, startRig } from '../support/rig.js';
import { remoteControl, startServe } from '../support/serve.js';

const rig = await startRig(t);
const TABLE =
  'create table notes (id serial primary key, body text); create schema other; create table other.busy (filler text)';
/** No heartbeat comes by itself, so whatever is sealed here was sealed on being asked. */
const QUIET = { decoder: { heartbeat: '10m' } };
const db = await rig.watch(undefined, TABLE, QUIET);
const store = (query, values) => rig.store(query, values);
const control = remoteControl(db, store);
const get = (route) => fetch(serve.url + route);
let serve;

async function recordThrough(database, during = () => {}) {
  const remote = remoteControl(database, store);
  const id = await remote.open();
  await database.sql(`insert into notes (body) values ('row-secret')`);
  await during();
  return remote.seal(id);
}

await t.test('it waits for a store that is away at start-up', async (t) => {
  await rig.sandbox.shutdown('fast');
  serve = await startServe(rig);
  await serve.logged('store failed');
  t.equal((await get('/healthz')).status, 503);
  t.match(await (await get('/metrics')).text(), /^deedglass_store_up 0$/m);
  await rig.sandbox.start();
  await serve.logged('decoding');
  t.same(await (await get('/healthz')).json(), { status: 'ok' });
});

await t.test('it seals, signs and counts', async (t) => {
  const { flags, record_seq } = await recordThrough(db);
  t.same(flags, []);
  await eventually(() => readSignedHead()?.seq === Number(record_seq));
  const metrics = await (await get('/metrics')).text();
  for (const line of [
    'changes_total 1',
    'decoder_running 1',
    'lag_bytes \\d+',
    'retained_wal_bytes \\d+',
    'store_bytes [1-9]\\d*',
  ])
    t.match(metrics, new RegExp(`^deedglass_${line.replace(' ', '{connector="db1"} ')}$`, 'm'));
  t.notMatch(metrics, /row-secret/);
  t.equal((await get('/v1/observe/sessions')).status, 401, 'everything else needs a key');
});

await t.test('a bad address is explained', async (t) => {
  const [taken, malformed] = await Promise.all(
    [new URL(serve.url).host, '127.0.0.1:99999'].map((address) => rig.cli(['serve', '--listen', address])),
  );
  t.match(taken, { code: 1, err: /Cannot listen on .*\n.*--listen/ });
  t.match(malformed, { code: 2, err: /Write HOST:PORT/ });
});

await t.test('connectors come, break, change and go', async (t) => {
  const second = await rig.watch(undefined, TABLE, QUIET);
  await serve.logged('decoding', second.name);
  writeFileSync(path.join(rig.home, 'connectors', `${second.name}.yaml`), 'witness: [');
  await serve.logged('connector file failed');
  db.configure({ ...QUIET, witness: { sensitive_columns: ['public.notes.body'] } });
  await serve.logged('connector file applied', db.name);
  const { id } = await recordThrough(db);
  const body = `select new_values ->> 'body' from deedglass.session_changes where session_id = $1`;
  t.match(await control.value(body, [id]), /^hmac:/, 'an edit is in force');
  t.equal((await recordThrough(second)).transactions, '1', 'a broken file leaves the last good settings');
  t.match(serve.lines('connector file failed'), { length: 1, 0: { connector: 'db2', problem: /db2.yaml:1/ } });
  second.configure(QUIET);
  await serve.logged('connector file recovered');
  const removal = await rig.cli(['connector', 'postgres', 'remove', '--name', 'db2', '--yes', '--url', second.url]);
  t.equal(removal.code, 0, removal.err);
  await serve.logged('connector removed', 'db2');
});

await t.test('a second serve stands by and takes over', async (t) => {
  const first = serve;
  serve = await startServe(rig);
  await serve.logged('standing by');
  const session = await recordThrough(db, async () => {
    t.has(await first.stop(), { code: 0, out: '' });
    await db.sql('insert into notes default values');
  });
  t.same([session.flags, session.transactions], [[], '2']);
  t.equal(first.lines().at(-1).msg, 'stopped');
});

await t.test("it takes over from a command's decoder, which hears of the seal", async (t) => {
  await serve.stop();
  const session = await db.record('insert into notes default values', async () => {
    serve = await startServe(rig);
    await serve.logged('decoding');
    await db.sql('insert into notes default values');
  });
  t.match(session, { flags: { length: 0 }, transactions: { length: 2 } });
  const runtime = await rig.runtime();
  const recorder = await runtime.recorder({ id: 1, name: db.name });
  let heard = false;
  recorder.once('sealed', () => (heard = true));
  await recordThrough(db);
  t.ok(await eventually(() => heard));
  await rig.closeRuntime();
});

await t.test('idle, it writes nothing and does not hold up a fast shutdown', async (t) => {
  const nextXid = () => control.value('select pg_snapshot_xmax(pg_current_snapshot())::text::int');
  await rig.sql('postgres', 'alter system set autovacuum = off');
  await rig.sql('postgres', 'select pg_reload_conf()');
  await db.sql(`insert into other.busy values ('WAL that the decoder has nothing to store from')`);
  const before = await nextXid();
  await sleep(2000);
  t.ok((await nextXid()) - before <= 3, 'at most a round of housekeeping');
  await rig.sandbox.shutdown('fast');
  await rig.sandbox.start();
  t.notMatch(readFileSync(path.join(rig.sandbox.dir, 'postgres.log'), 'utf8'), /replication timeout/);
});

await t.test('with the watched tables idle and others busy, retained WAL stays flat', async (t) => {
  db.configure({ decoder: { heartbeat: '100ms' } });
  const retained = 'select pg_current_wal_lsn() - restart_lsn from pg_replication_slots';
  for (let round = 0; round < 2; round++) {
    await db.sql(`insert into other.busy select repeat('x', 1000) from generate_series(1, 10000)`);
    // A slot moves up to a list of running transactions, which a busy server logs every 15 seconds by itself.
    const isFreed = async () => (await store('checkpoint'), (await control.value(retained)) < 2 ** 20);
    t.ok(await eventually(isFreed), 'under 1 MB after 10 MB more');
  }
  db.configure(QUIET);
});

const SLOT = `'deedglass_db1'`;
const stopWalsender = `select pg_terminate_backend(active_pid, 5000) from pg_replication_slots where slot_name = ${SLOT}`;

/** Runs `statements` while serve cannot get the slot back. */
async function behindItsBack(database, statements) {
  // Frozen half-way through a batch, it would keep a new slot waiting for that transaction.
  const busy = `select from pg_stat_activity where application_name = 'deedglass' and datname = 'deedglass' and state <> 'idle'`;
  await eventually(async () => {
    serve.kill('SIGSTOP');
    if ((await store(busy)).length === 0) return true;
    serve.kill('SIGCONT');
  });
  await rig.sql('postgres', stopWalsender);
  for (const statement of statements) await rig.sql(database, statement);
  serve.kill('SIGCONT');
}

const dropSlot = `select pg_drop_replication_slot(${SLOT})`;
const createSlot = `select pg_create_logical_replication_slot(${SLOT}, 'pgoutput')`;
const unseen = 'insert into notes default values';
const LOSSES = {
  'a dropped slot': () => behindItsBack(db.name, [unseen, dropSlot]),
  'a slot recreated by someone else': () => behindItsBack(db.name, [dropSlot, unseen, createSlot]),
  'a slot recreated in another database': () => behindItsBack('postgres', [dropSlot, createSlot]),
  'a dropped publication': () => db.sql(`drop publication deedglass_db1; ${unseen}`, 'postgres'),
  'a dropped publication and no write': () => db.sql('drop publication deedglass_db1', 'postgres'),
  'the database dropped and created again': async () => {
    await behindItsBack('postgres', ['drop database db1 with (force)']);
    await rig.database(TABLE, db.name);
  },
};
for (const [name, lose] of Object.entries(LOSSES)) {
  await t.test(`${name} gives coverage, and init recovers under the same serve`, async (t) => {
    t.ok((await recordThrough(db, lose)).flags.includes('coverage'));
    await db.init();
    t.match(await recordThrough(db), { flags: { length: 0 }, transactions: /^1$/ });
  });
}

await t.test('it stops rather than write to a newer store', async (t) => {
  await store('update deedglass.store set migrations = migrations + 1');
  t.match(await serve.done, { code: 1, err: /upgraded by a newer Deedglass/ });
  t.notMatch(serve.output.err, /row-secret/);
});
