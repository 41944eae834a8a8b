// Each step of a session, through the command line and psql, on inputs of many kinds.
import { ROOMY } from '../support/rig.js';
import { rememberRows, tabulate } from './inputs.js';
import { succeed, time, timeCommand } from './measure.js';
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
  const checkRestored = await rememberRows(db);
  const times = { start: await timeCommand(rig, 'observe', 'start') };
  await db.sql(damage);
  await db.sql('vacuum analyze', 'postgres');
  times.stop = await timeCommand(rig, 'observe', 'stop', 'last');
  times.show = await timeCommand(rig, 'observe', 'show', 'last');
  times.verify = await timeCommand(rig, 'record', 'verify');
  times.print = await time(() => succeed(printUndo(rig, { id: 'last' })));
  times.run = await time(() => succeed(runUndo(db)));
  await checkRestored();
  // Nothing after the newest probe expires.
  await db.record();
  await db.stopDecoder();
  times.expire = await expireAll(rig);
  return times;
}

export const wide = () => tabulate(measure);
