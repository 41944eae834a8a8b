// What being watched costs the application. The set-ups take turns, so that drift hits all of them alike.
import { median, report, ROUNDS, withRig } from './measure.js';
import { pgbench, serve } from './workloads.js';

export const overhead = () =>
  withRig(async (rig) => {
    const [plain, watched, stamped] = [await rig.database(), await rig.database(), await rig.database()];
    for (const db of [plain, watched, stamped]) await pgbench(db, '-iq', '-s', '10');
    await watched.init({});
    await stamped.init({ witness: { attribution: true } });
    const rate = async (db) =>
      Number(/tps = ([\d.]+)/.exec(await pgbench(db, '-M', 'prepared', '-c', '2', '-T', '5', '-n'))[1]);
    const rates = {
      unwatched: [],
      'full images, decoder paused': [],
      'and attribution, decoder paused': [],
      'full images, decoder running': [],
    };
    const [unwatched, paused, attributed, running] = Object.values(rates);
    for (let round = 0; round < ROUNDS; round++) {
      unwatched.push(await rate(plain));
      paused.push(await rate(watched));
      attributed.push(await rate(stamped));
    }
    await stamped.release();
    await watched.record();
    const daemon = await serve(watched);
    for (let round = 0; round < ROUNDS; round++) running.push(await rate(watched));
    await daemon.stop();
    for (const [what, values] of Object.entries(rates)) {
      report(
        `pgbench, ${what}`,
        `${Math.round(median(values))} tps`,
        `${Math.round((100 * median(values)) / median(unwatched))}%`,
      );
    }
  });
