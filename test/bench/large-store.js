// A small session in an empty store, and again beside 10M changes and 10,000 other sessions.
import { sessionPath } from '../../dist/cli/client.js';
import { ROOMY } from '../support/rig.js';
import { duration, medianTime, report, succeed, withRig } from './measure.js';
import { serve } from './workloads.js';

async function measure(db) {
  const { rig } = db;
  const { id } = await db.record('update counters set n = n + 1 where id <= 10');
  const client = await rig.client();
  const daemon = await serve(db);
  const page = (path) => daemon.call('GET', path);
  const store = await rig.connect('deedglass');
  const steps = {
    'API: list up to ten sessions': () => client.get('/observe/sessions', { limit: 10 }),
    "API: a session's first page": () => client.get(sessionPath(id, '/transactions'), { changes: 20 }),
    'API: its undo': () => db.undoSql({ id }),
    'API: open and close': () => db.record(),
    'SQL: sessions, by id': () => store.query('select * from deedglass.sessions where id = $1', [id]),
    'SQL: session_changes, by session': () =>
      store.query('select * from deedglass.session_changes where session_id = $1', [id]),
    'SQL: health': () => store.query('table deedglass.health'),
    'SQL: seal_stale_sessions() and expire_frames()': () =>
      store.query('select deedglass.seal_stale_sessions(), deedglass.expire_frames()'),
    'Console: overview': () => page('/'),
    "Console: a session's page": () => page(`/sessions/${id}`),
    'CLI: observe show': () => succeed(rig.background(['observe', 'show', id])),
  };
  const times = {};
  for (const [name, step] of Object.entries(steps)) times[name] = await medianTime(step, 11);
  await store.end();
  await daemon.stop();
  return times;
}

export const store = () =>
  withRig(async (rig) => {
    const setup =
      'create table counters (id int primary key, n int); insert into counters select g, 0 from generate_series(1, 1000) g';
    const db = await rig.watch(null, setup, ROOMY);
    const empty = await measure(db);
    const writer = await rig.connect(db.name, 'app');
    const client = await rig.client();
    for (let session = 0; session < 10_000; session++) {
      const { id } = await client.post('/observe/sessions');
      await writer.query('update counters set n = n + 1');
      await client.post(sessionPath(id, '/close'));
    }
    await writer.end();
    const large = await measure(db);
    for (const name of Object.keys(empty))
      report(name, `empty ${duration(empty[name])}`, `large ${duration(large[name])}`);
  });
