// Each step of a session, through the command line and psql, on inputs of many kinds.
import { ROOMY } from '../support/rig.js';
import { CHECKSUM, tabulate } from './inputs.js';
import { succeed, time } from './measure.js';
import { printUndo, runUndo } from './undo.js';

/** The store knows the watched server's time by a probe's skew. */
async function expireAll(rig) {
  await rig.store("update deedglass.probe set least_skew = '31 days', most_skew = '31 days'");
  const seconds = await time(async () => {
    while ((await rig.store('select deedglass.expire_frames() > 0 as more'))[0].more);
  });
  if ((await rig.store('select from deedglass.frame limit 1')).length > 0) throw new Error('Frames are left.');
  return seconds;
}

async function measure(rig, { setup, damage, witness, request }) {
  const db = await rig.watch(null, setup, { ...ROOMY, witness }, request);
  const [before] = await db.sql(CHECKSUM);
  const cli = (...args) => time(() => succeed(rig.background(args)));
  const times = { start: await cli('observe', 'start') };
  await db.sql(damage);
  await db.sql('vacuum analyze', 'postgres');
  times.stop = await cli('observe', 'stop', 'last');
  times.show = await cli('observe', 'show', 'last');
  times.verify = await cli('record', 'verify');
  times.print = await time(() => succeed(printUndo(rig, { id: 'last' })));
  times.run = await time(() => succeed(runUndo(db)));
  if ((await db.sql(CHECKSUM))[0].sum !== before.sum) throw new Error('The undo did not restore the rows.');
  await db.record();
  await db.stopDecoder();
  times.expire = await expireAll(rig);
  return times;
}

export const wide = () => tabulate(measure);
