// A dropped table, copied at the open and brought back by --rescue-sql.
import { ROOMY } from '../support/rig.js';
import { CHECKSUM, tabulate } from './inputs.js';
import { succeed, time } from './measure.js';
import { printUndo, runUndo } from './undo.js';

async function measure(rig, { setup }) {
  const db = await rig.watch(null, setup, { ...ROOMY, witness: { observe: { baseline: true } } });
  const [before] = await db.sql(CHECKSUM);
  const cli = (...args) => time(() => succeed(rig.background(args)));
  const times = { start: await cli('observe', 'start') };
  await db.sql('drop schema public cascade; create schema public');
  times.stop = await cli('observe', 'stop', 'last');
  times.print = await time(() => succeed(printUndo(rig, { id: 'last' }, '--rescue-sql')));
  times.run = await time(() => succeed(runUndo(db)));
  if ((await db.sql(CHECKSUM))[0].sum !== before.sum) throw new Error('The rescue did not restore the rows.');
  return times;
}

export const rescue = () => tabulate(measure, '^(10|100,000|1M) rows$|^1,000 tables');
