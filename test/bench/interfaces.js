// A session through the API, the Console, the SQL views and the Gate, with `serve` running.
import { setTimeout as sleep } from 'node:timers/promises';
import { remoteControl } from '../support/serve.js';
import { rememberRows, tabulate } from './inputs.js';
import { medianTime, time } from './measure.js';
import { serve, TEAM_OF_ONE, timeUntilQueryable } from './workloads.js';

/** The longest that a commit takes to become queryable while `work` runs. */
async function longestDelay(db, work) {
  const [writer, store] = [await db.rig.connect(db.name, 'app'), await db.rig.connect('deedglass')];
  let [longest, isRunning] = [0, true];
  const working = work().finally(() => (isRunning = false));
  do {
    longest = Math.max(longest, await timeUntilQueryable(writer, store, 'update ticks set n = n'));
    await sleep(20);
  } while (isRunning);
  await Promise.all([working, writer.end(), store.end()]);
  return longest;
}

async function measure(rig, { setup, damage, witness, request }) {
  const db = await rig.watch(
    null,
    `${setup}; create table ticks as select 1 as n`,
    { ...TEAM_OF_ONE, witness },
    request,
  );
  const checkRestored = await rememberRows(db);
  const daemon = await serve(db, { env: { DEEDGLASS_UNDO_URL: rig.sandbox.url(db.name, 'app') } });
  const { call } = daemon;
  const { id } = await call('POST', '/v1/observe/sessions', {});
  const session = `/v1/observe/sessions/${id}`;
  await db.sql(damage);
  await remoteControl(db, (query, values) => rig.store(query, values)).caughtUp();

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
  if (action.verdict !== 'matches') throw new Error(`The verdict is ${action.verdict}.`);
  await checkRestored();
  return times;
}

export const interfaces = () => tabulate(measure, '^(10|100,000|1M) (rows|transactions)$|^1,000 tables');
