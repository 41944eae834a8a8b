// How fast a backlog is stored. Every contender reads the same WAL through a slot of its own, as a whole process.
import path from 'node:path';
import { findConnector } from '../../dist/store/connectors.js';
import { ROOMY } from '../support/rig.js';
import { duration, medianTime, megabytes, ratio, report, ROUNDS, succeed, withRig } from './measure.js';
import { orders, pgbench, updateOrders } from './workloads.js';

const PEER = path.join(import.meta.dirname, 'peer.js');

/** One connector and one closed session for each round, none of them decoded yet. */
export async function buildBacklog(db, workload, config = ROOMY, request = {}) {
  const names = Array.from({ length: ROUNDS }, (_, round) => `${db.name}-${round}`);
  const connectors = names.map((name) => db.sibling(name));
  const sessions = [];
  for (const connector of connectors) await connector.init(config, request);
  for (const connector of connectors) {
    sessions.push((await connector.start()).id);
    await connector.stopDecoder();
  }
  await workload();
  const runtime = await db.rig.runtime();
  for (const [round, name] of names.entries()) {
    const fence = await runtime.prober(await findConnector(runtime.store, name)).probe();
    await runtime.store.sql`select stop_session(${sessions[round]}, 'bench', ${fence})`;
  }
  await db.rig.sql('postgres', 'vacuum');
  await db.sql('vacuum', 'postgres');
  await db.rig.sql('postgres', 'checkpoint');
  return sessions;
}

/** Seconds for `observe stop` to store and seal it. */
export function storeBacklog(rig, sessions, changes) {
  return medianTime(async (round) => {
    const { counts, state } = await rig.json(['observe', 'stop', sessions[round]]);
    const stored = Object.values(counts).reduce((sum, table) => sum + table.insert + table.update + table.delete, 0);
    if (state !== 'sealed' || stored !== changes) throw new Error(`${state} with ${stored} of ${changes} changes`);
  });
}

async function compare(db, workload, changes) {
  const { rig } = db;
  const publication = `deedglass_${db.name}_0`;
  const sessions = await buildBacklog(db, async () => {
    for (let round = 0; round < ROUNDS; round++)
      await db.sql(`select pg_create_logical_replication_slot('peer${round}', 'pgoutput')`, 'postgres');
    await workload();
  });
  const peek = `select count(*) from pg_logical_slot_peek_binary_changes('peer0', null, null, 'proto_version', '1', 'publication_names', '${publication}')`;
  const server = await medianTime(() => db.sql(peek, 'postgres'));
  const ours = await storeBacklog(rig, sessions, changes);
  const [{ size }] = await rig.store(
    "select pg_total_relation_size('deedglass.frame') + pg_total_relation_size('deedglass.tx') as size",
  );
  report("the server's own decoding", duration(server));
  report('Deedglass: stored, digested and sealed', duration(ours), megabytes(size / ROUNDS));
  if (process.env.BENCH_NO_PEER) return;

  await rig.sql('postgres', 'create database peer');
  const peer = await medianTime((round) =>
    succeed(rig.spawn(process.execPath, [PEER, db.url, rig.sandbox.url('peer'), `peer${round}`, publication, changes])),
  );
  const [{ peerSize }] = await rig.sql('peer', 'select pg_total_relation_size(\'changes\') as "peerSize"');
  report('peer', duration(peer), megabytes(peerSize));
  report('peer ÷ Deedglass', ratio(peer, ours), ratio(peerSize, size / ROUNDS));
}

export const bulk = () =>
  withRig(async (rig) => {
    const db = await rig.database(orders(1e6));
    await compare(db, () => db.sql(updateOrders(1e6, 100)), 1e6);
  });

export const oltp = () =>
  withRig(async (rig) => {
    const db = await rig.database();
    await pgbench(db, '-iq', '-s', '10');
    await compare(db, () => pgbench(db, '-n', '-M', 'prepared', '-c', '2', '-t', '50000'), 4e5);
  });
