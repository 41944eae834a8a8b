// What witness.attribution costs the application: pgbench's throughput with a decoder running.
// Run it alone with: node test/bench/attribution.js
import { fileURLToPath } from 'node:url';
import { startRig } from '../support/rig.js';

const SETTINGS = { off: false, 'another role listed': ['postgres'], 'every writer': true };
const median = (numbers) => numbers.toSorted((one, other) => one - other)[Math.floor(numbers.length / 2)];

/** Gives `{ attribution, tps, cost }` for each setting. `tps` is a median, and `cost` the share of it lost against off. */
export async function measureAttribution(rig, { seconds = 10, rounds = 3, clients = 4, scale = 10 } = {}) {
  const db = await rig.database();
  const pgbench = async (...args) => {
    const { code, out, err } = await rig.program('pgbench', [...args, rig.sandbox.url(db.name, 'app')]).done;
    if (code !== 0) throw new Error(`pgbench failed: ${err}`);
    return Number(/^tps = ([\d.]+)/m.exec(out)?.[1]);
  };
  await pgbench('--initialize', `--scale=${scale}`);
  const runs = new Map(Object.keys(SETTINGS).map((name) => [name, []]));
  // Taking turns spreads the machine's drift over all of them.
  for (let round = 0; round < rounds; round++) {
    for (const [name, attribution] of Object.entries(SETTINGS)) {
      await db.init({ witness: { attribution } });
      const opened = await db.start();
      runs
        .get(name)
        .push(await pgbench(`--time=${seconds}`, `--client=${clients}`, '--protocol=prepared', '--no-vacuum'));
      const { transactions } = await db.stop(opened);
      if (!transactions.every(({ role }) => (role === 'app') === (attribution === true)))
        throw new Error(`The stamps do not fit the setting "${name}".`);
      await db.stopDecoder();
    }
  }
  await db.release();
  const off = median(runs.get('off'));
  return [...runs].map(([attribution, all]) => ({ attribution, tps: median(all), cost: 1 - median(all) / off }));
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const rig = await startRig({ setTimeout() {}, teardown() {} });
  console.table(await measureAttribution(rig).finally(() => rig.stop()));
}
