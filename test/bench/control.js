// The commands around an undo: listing, narrowing and checking a session, and making or purging one afterwards.
import { ROOMY } from '../support/rig.js';
import { rememberRows, tabulate } from './inputs.js';
import { succeed, time, timeCommand } from './measure.js';
import { printUndo, runUndo } from './undo.js';

async function measure(rig, { setup, damage, witness, request }) {
  const db = await rig.watch(null, setup, { ...ROOMY, witness }, request);
  const checkRestored = await rememberRows(db);
  const { id, opened_at } = await db.start();
  await db.sql(damage);
  await db.stop({ id });
  await db.stopDecoder();
  const printAndRun = (...flags) =>
    time(async () => {
      await succeed(printUndo(rig, { id }, flags));
      await succeed(runUndo(db));
    });

  const times = { json: await time(() => succeed(printUndo(rig, { id }, ['--json']))) };
  times.past = await timeCommand(rig, 'observe', 'past', '--from', opened_at);
  times.check = await printAndRun('--check-sql');
  times.skip = await printAndRun('--undo-sql', '--skip-conflicts');
  await checkRestored();
  const [one] = await rig.store('select id from deedglass.session_transactions where session_id = $1 limit 1', [id]);
  times.exclude = await timeCommand(rig, 'observe', 'exclude', id, '--all-except', one.id);
  times.export = await timeCommand(rig, 'record', 'export');
  times.purge = await timeCommand(rig, 'observe', 'purge', id);
  return times;
}

export const control = () => tabulate(measure, '^(100,000|1M) (rows|transactions)$');
