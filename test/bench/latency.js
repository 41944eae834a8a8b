import { setTimeout as sleep } from 'node:timers/promises';
import { duration, medianTime, percentile, report, succeed, time, withRig } from './measure.js';
import { orders, serve, timeUntilQueryable } from './workloads.js';

const spread = (times) => `p50 ${duration(percentile(times, 0.5))}, p99 ${duration(percentile(times, 0.99))}`;

async function closeToSealed(writer, { call }) {
  const post = (path) => call('POST', `/v1/observe/sessions${path}`, {});
  const times = [];
  for (let round = 0; round < 200; round++) {
    const { id } = await post('');
    await writer.query(`update orders set total = ${round} where id <= 10`);
    times.push(
      await time(async () => {
        if ((await post(`/${id}/close`)).state !== 'sealed') throw new Error('The session did not seal.');
      }),
    );
  }
  return times;
}

async function commitToQueryable(db, writer) {
  const store = await db.rig.connect('deedglass');
  const times = [];
  for (let round = 0, due = performance.now(); round < 1000; round++) {
    await sleep((due += 10) - performance.now());
    times.push(await timeUntilQueryable(writer, store, `update orders set total = ${round} where id = 1`));
  }
  await store.end();
  return times;
}

export const latency = () =>
  withRig(async (rig) => {
    const db = await rig.watch(null, orders(1000));
    const daemon = await serve(db);
    const writer = await rig.connect(db.name, 'app');
    report('close to sealed, in the API', spread(await closeToSealed(writer, daemon)));
    report('commit to queryable, at 100 transactions a second', spread(await commitToQueryable(db, writer)));
    await writer.end();
    await daemon.stop();

    const node = await medianTime(() => succeed(rig.spawn(process.execPath, ['-e', '0'])), 21);
    report('node -e 0', duration(node));
    for (const args of [
      ['observe', 'list'],
      ['observe', 'show', 'last'],
      ['observe', 'run', 'true'],
    ]) {
      const seconds = await medianTime(() => succeed(rig.background(args)), 21);
      report(args.join(' '), duration(seconds), `+${duration(seconds - node)}`);
    }
  });
