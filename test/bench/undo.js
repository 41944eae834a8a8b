// An undo of 100,000 rows, printed by the command line and run by psql, beside the bare statements that do the same.
import path from 'node:path';
import { BIN, ROOMY } from '../support/rig.js';
import { duration, median, ratio, report, ROUNDS, succeed, time, withRig } from './measure.js';
import { orders } from './workloads.js';

const DAMAGE =
  "update orders set status = 'cancelled', updated_at = now() where id <= 50000; delete from orders where id > 150000";
const BARE = `
  update orders o set status = s.status, updated_at = s.updated_at from saved.orders s where s.id = o.id and s.id <= 50000;
  insert into orders select * from saved.orders where id > 150000`;

export function printUndo(rig, session, flags = ['--undo-sql']) {
  const file = path.join(rig.sandbox.dir, 'undo.sql');
  const command = [process.execPath, BIN, 'observe', 'show', session.id, ...flags];
  return rig.spawn('sh', ['-c', 'exec "$@" > "$0"', file, ...command]);
}

export function runUndo(db) {
  const { sandbox } = db.rig;
  return db.rig.program('psql', [
    '-Xq',
    '-v',
    'ON_ERROR_STOP=1',
    '-f',
    path.join(sandbox.dir, 'undo.sql'),
    sandbox.url(db.name, 'app'),
  ]);
}

/** The longest that a write to one of the undone rows, and to another row, waits while `work` runs. */
async function longestWaits(db, work) {
  let isRunning = true;
  const writers = [1, 100000].map(async (id) => {
    const client = await db.rig.connect(db.name, 'app');
    let longest = 0;
    while (isRunning)
      longest = Math.max(
        longest,
        await time(() => client.query(`update orders set note = note where id = ${id}; select pg_sleep(0.01)`)),
      );
    await client.end();
    return longest - 0.01;
  });
  await work();
  isRunning = false;
  return Promise.all(writers);
}

export const undo = () =>
  withRig(async (rig) => {
    const db = await rig.watch(
      null,
      `${orders(2e5)}; create schema saved; create table saved.orders as table orders`,
      ROOMY,
    );
    const times = { bare: [], print: [], run: [] };
    const damage = async () => {
      const session = await db.record(DAMAGE);
      await db.stopDecoder();
      await db.sql('vacuum analyze orders');
      return session;
    };
    for (let round = 0; round < ROUNDS; round++) {
      await damage();
      times.bare.push(await time(() => db.sql(BARE)));
      const session = await damage();
      times.print.push(await time(() => succeed(printUndo(rig, session))));
      times.run.push(await time(() => succeed(runUndo(db))));
      if ((await db.sql('table saved.orders except table orders')).length > 0)
        throw new Error('The undo did not restore the rows.');
    }
    const [bare, print, run] = Object.values(times).map(median);
    report('the bare statements', duration(bare));
    report(
      'Deedglass: printed + run',
      `${duration(print)} + ${duration(run)}`,
      `${ratio(print + run, bare)} the bare statements`,
    );
    await succeed(printUndo(rig, await damage()));
    const [same, other] = await longestWaits(db, () => succeed(runUndo(db)));
    report("an application's write waits, on an undone row · on another row", `${duration(same)} · ${duration(other)}`);
  });
