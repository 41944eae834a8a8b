// The store has a server of its own, and both servers are reached through a proxy. KILLS sets the rounds of kill -9.
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import pg from 'pg';
import t from 'tap';
import { startSandbox } from '../../dist/sandbox/index.js';
import { startProxy } from '../support/proxy.js';
import { eventually, ROOMY, startRig } from '../support/rig.js';
import { bigInsert, LEDGER, recordsExactly, remoteControl, startServe } from '../support/serve.js';

const KILLS = Number(process.env.KILLS ?? 4);

const [rig, storeServer] = await Promise.all([startRig(t, { wal_sender_timeout: '2s' }), startSandbox()]);
t.setTimeout(600_000 + KILLS * 10_000);
const [toWatched, toStore] = [await startProxy(t, rig.sandbox.port), await startProxy(t, storeServer.port)];
t.teardown(() => storeServer.stop());

async function connectStore() {
  const client = new pg.Client(storeServer.url('postgres')).on('error', () => {});
  await client.connect();
  return client;
}

async function store(query, values) {
  const client = await connectStore();
  return (await client.query(query, values).finally(() => client.end())).rows;
}

const db = await rig.database(LEDGER);
await db.init(
  { ...ROOMY, decoder: { ...ROOMY.decoder, heartbeat: '200ms' } },
  { url: toWatched.url(db.url), storeUrl: toStore.url(storeServer.url('postgres')) },
);
const control = remoteControl(db, store);
let serve = await startServe(rig);

const survives = (name, faults) =>
  t.test(name, { timeout: 600_000 + KILLS * 10_000 }, async (t) => {
    await recordsExactly(t, db, control, faults);
    t.equal(serve.exitCode, null, 'serve is still running');
    t.ok(serve.lines(), 'and has printed only log lines');
  });

/** Runs `fault` at a moment when part of a large transaction is in the store, and the rest is not. */
async function midTransaction(fault) {
  const blocker = await connectStore();
  await control.caughtUp();
  const writer = await rig.connect(db.name, 'app');
  await writer.query(`begin; ${bigInsert(10)}`);
  // The transaction's own row is its last, and a trigger holds it up.
  const xid = (await writer.query('select txid_current() as xid')).rows[0].xid;
  await blocker.query(`
    create or replace function hold() returns trigger language plpgsql as 'begin perform pg_advisory_xact_lock(1); return new; end';
    create or replace trigger hold before insert on deedglass.tx for each row when (new.xid = ${xid}) execute function public.hold();
    select pg_advisory_lock(1)`);
  await writer.query('commit').finally(() => writer.end());
  await eventually(() => control.value(`select true from pg_locks where locktype = 'advisory' and not granted`));
  await fault().finally(() => blocker.end());
}

async function kill() {
  await serve.stop('SIGKILL');
  serve = await startServe(rig);
}

async function restart(server) {
  await server.shutdown('immediate');
  await server.start();
}

await survives(`kill -9, ${KILLS} times at random moments`, async () => {
  const moments = fc.sample(fc.noBias(fc.nat(400)), { seed: 4, numRuns: KILLS });
  for (const [round, ms] of moments.entries()) {
    await serve.logged('decoding');
    if (round % 10 === 1) await db.sql(bigInsert(10));
    await sleep(ms);
    await kill();
  }
});

await survives('kill -9 in the middle of a large transaction', () => midTransaction(kill));

await survives('immediate restarts of the watched server and of the store', async () => {
  await restart(rig.sandbox);
  await control.caughtUp();
  await restart(storeServer);
  await midTransaction(() => restart(storeServer));
});

await survives('cut connections', async () => {
  toWatched.cut();
  await control.caughtUp();
  toStore.cut();
  await midTransaction(async () => toWatched.cut());
});

await survives('connections to both servers that hang silently', async () => {
  const writer = () => control.value('select deedglass.decoder_pid(1)');
  const hangs = () => serve.lines('decoder failed').filter(({ problem }) => /stopped answering/.test(problem));
  const before = await writer();
  // Without a timeout the server never frees the slot by itself.
  await db.sql('alter system set wal_sender_timeout = 0', 'postgres');
  await db.sql('select pg_reload_conf()', 'postgres');
  toWatched.hang();
  await eventually(() => hangs().length === 1);
  await control.caughtUp();
  toStore.hang();
  await eventually(async () => ![before, null].includes(await writer()));
  await db.sql('alter system reset wal_sender_timeout', 'postgres');
  await db.sql('select pg_reload_conf()', 'postgres');
  await eventually(() => hangs().length === 2);
});

await t.test('a store stalled for longer than wal_sender_timeout, and than a hung connection gets', async (t) => {
  const backends = async () => [
    await db.sql('select active_pid from pg_replication_slots'),
    await control.value('select deedglass.decoder_pid(1)'),
  ];
  await recordsExactly(t, db, control, async () => {
    const before = await backends();
    const blocker = await connectStore();
    await blocker.query('begin; lock table deedglass.frame');
    await db.sql(bigInsert(20));
    await sleep(6500);
    await blocker.end();
    await control.caughtUp();
    t.same(await backends(), before, 'both connections outlast it');
  });
});

await survives('a store that refuses writes for a while', async () => {
  const refusals = (pattern) => serve.lines('decoder failed').some(({ problem }) => pattern.test(problem));
  const setReadOnly = async (value) => {
    await store(`alter system set default_transaction_read_only = ${value}`);
    await store('select pg_reload_conf()');
  };
  await setReadOnly('on');
  await eventually(() => refusals(/read-only/));
  await setReadOnly('off');
  await control.caughtUp();
  // As on a full disk, the refusal comes while a batch is being sent.
  await store(`alter table deedglass.frame add constraint full_disk check (last_ordinal < 100) not valid`);
  await db.sql(bigInsert(10));
  await eventually(() => refusals(/full_disk/));
  await store('alter table deedglass.frame drop constraint full_disk');
});

await t.test('SIGTERM ends it while both servers are silent', async (t) => {
  toWatched.hang({ newOnes: true });
  toStore.hang({ newOnes: true });
  await sleep(300);
  t.match(await serve.stop(), { code: 0 });
  t.notMatch(serve.output.err, /c4ca4238a0b9|postgres:\/\//, 'no row value or URL was ever logged');
});
