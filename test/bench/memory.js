// One transaction of 5M rows: the time of each step, and the most private memory of our process and of any server process.
import { readFileSync } from 'node:fs';
import { duration, megabytes, peakMemory, report, succeed, time, withRig } from './measure.js';
import { printUndo, runUndo } from './undo.js';
import { orders, TEAM_OF_ONE, updateOrders } from './workloads.js';

const ROWS = Number(process.env.BENCH_ROWS || 5e6);

export const memory = () =>
  withRig(async (rig) => {
    const db = await rig.watch(null, orders(ROWS), TEAM_OF_ONE);
    const [{ pid }] = await rig.sql('postgres', "select pid from pg_stat_activity where backend_type = 'checkpointer'");
    const postmaster = /PPid:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1];
    const backends = () => readFileSync(`/proc/${postmaster}/task/${postmaster}/children`, 'utf8').trim().split(' ');
    const step = async (what, child) => {
      let seconds, client;
      const server = await peakMemory(backends, async () => {
        client = await peakMemory(
          () => [child.pid],
          async () => (seconds = await time(() => succeed(child))),
        );
      });
      report(what, duration(seconds), `client ${megabytes(client)}`, `server ${megabytes(server)}`);
    };
    const damage = async () => {
      const session = await db.start();
      await db.stopDecoder();
      await db.sql(updateOrders(ROWS, 1));
      return session;
    };
    const checkRestored = async () => {
      if ((await db.sql("select from orders where status <> 'paid' limit 1")).length > 0)
        throw new Error('The undo did not restore the rows.');
    };
    const session = await damage();
    await step('recorded and sealed', rig.background(['observe', 'stop', session.id]));
    await step('shown', rig.background(['observe', 'show', session.id]));
    await step('verified', rig.background(['record', 'verify']));
    await step('undo printed', printUndo(rig, session));
    await step('undo run', runUndo(db));
    await checkRestored();

    const second = await damage();
    await succeed(rig.background(['observe', 'stop', second.id]));
    await step('asked of the Gate', rig.background(['observe', 'undo', second.id, '--reason', 'bench']));
    const env = { DEEDGLASS_UNDO_URL: rig.sandbox.url(db.name, 'app') };
    await step('countersigned, run and judged', rig.background(['gate', 'countersign', 'last', '--yes'], { env }));
    await checkRestored();
  });
