// A dropped table, copied at the open and brought back by --rescue-sql.
import { ROOMY } from '../support/rig.js';
import { rememberRows, tabulate } from './inputs.js';
import { succeed, time, timeCommand } from './measure.js';
import { printUndo, runUndo } from './undo.js';

async function measure(rig, { setup }) {
  const db = await rig.watch(null, setup, { ...ROOMY, witness: { observe: { baseline: true } } });
  const checkRestored = await rememberRows(db);
  const times = { start: await timeCommand(rig, 'observe', 'start') };
  await db.sql('drop schema public cascade; create schema public');
  times.stop = await timeCommand(rig, 'observe', 'stop', 'last');
  times.print = await time(() => succeed(printUndo(rig, { id: 'last' }, ['--rescue-sql'])));
  times.run = await time(() => succeed(runUndo(db)));
  await checkRestored();
  return times;
}

export const rescue = () => tabulate(measure, '^(10|100,000|1M) rows$|^1,000 tables');
