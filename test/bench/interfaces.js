// A session through the API, the Console, the SQL views and the Gate, with `serve` running.
import { setTimeout as sleep } from 'node:timers/promises';
import { eventually, ROOMY } from '../support/rig.js';
import { CHECKSUM, tabulate } from './inputs.js';
import { medianTime, time } from './measure.js';
import { serve } from './workloads.js';

/** The longest that a commit takes to become queryable while `work` runs. */
async function longestDelay(db, work) {
  const [writer, store] = [await db.rig.connect(db.name, 'app'), await db.rig.connect('deedglass')];
  const newest = 'select xid from deedglass.tx order by connector_id desc, lsn desc limit 1';
  let [longest, isRunning] = [0, true];
  const working = work().finally(() => (isRunning = false));
  do {
    const { rows } = await writer.query('update ticks set n = n returning txid_current() as xid');
    const delay = await time(async () => {
      while ((await store.query(newest)).rows[0].xid !== rows[0].xid) await sleep(1);
    });
    longest = Math.max(longest, delay);
    await sleep(20);
  } while (isRunning);
  await Promise.all([working, writer.end(), store.end()]);
  return longest;
}

async function measure(rig, { setup, damage, witness, request }) {
  const undo = { ...ROOMY.undo, self_countersign: true };
  const db = await rig.watch(
    null,
    `${setup}; create table ticks as select 1 as n`,
    { ...ROOMY, undo, witness },
    request,
  );
  const [before] = await db.sql(CHECKSUM);
  const { key } = await rig.json(['keys', 'create', '--name', 'bench', '--role', 'admin']);
  const daemon = await serve(db, { env: { DEEDGLASS_UNDO_URL: rig.sandbox.url(db.name, 'app') } });
  const call = async (method, path, body) => {
    const headers = { authorization: `Bearer ${key}`, 'content-type': 'application/json' };
    const response = await fetch(daemon.url + path, { method, headers, body: JSON.stringify(body) });
    if (!response.ok) throw new Error(`${path}: ${await response.text()}`);
    return path.startsWith('/v1') ? response.json() : response.text();
  };
  const { id } = await call('POST', '/v1/observe/sessions', {});
  const session = `/v1/observe/sessions/${id}`;
  await db.sql(damage);
  const [{ lsn }] = await db.sql('select pg_current_wal_insert_lsn() as lsn', 'postgres');
  await eventually(async () => (await rig.store('select from deedglass.progress where lsn >= $1', [lsn])).length, 600);

  const times = {};
  times.delay = await longestDelay(
    db,
    async () => (times.seal = await time(() => call('POST', `${session}/close`, {}))),
  );
  times.API = await medianTime(() => call('GET', `${session}/transactions?changes=20`));
  times.Console = await medianTime(() => call('GET', `/sessions/${id}`));
  const store = await rig.connect('deedglass');
  const changes = 'from deedglass.session_changes where session_id = $1';
  times['SQL 100'] = await medianTime(() => store.query(`select * ${changes} limit 100`, [id]));
  times['SQL all'] = await time(() => store.query(`select count(old_values), count(new_values) ${changes}`, [id]));
  await store.end();
  let action;
  const ask = { session: id, reason: 'bench' };
  times.request = await time(async () => (action = await call('POST', '/v1/gate/actions', ask)));
  times.sign = await time(async () => (action = await call('POST', `/v1/gate/actions/${action.id}/countersign`, {})));
  await daemon.stop();
  if (action.verdict !== 'matches' || (await db.sql(CHECKSUM))[0].sum !== before.sum)
    throw new Error('The undo did not restore the rows.');
  return times;
}

export const interfaces = () => tabulate(measure, '^(10|100,000|1M) (rows|transactions)$|^1,000 tables');
