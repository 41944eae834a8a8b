import t from 'tap';
import { sessionPath } from '../../dist/cli/client.js';
import { eventually, failureOf, startRig } from '../support/rig.js';

const rig = await startRig(t);
const db = await rig.watch(t, 'create table a (id int, v text); create table b (id int)');

t.test('with nothing open, it says how to open a session', async (t) => {
  t.match(await rig.cli(['observe', 'watch']), { code: 2, err: /No session is open[^]*observe start/ });
});

t.test('it decodes for itself, shows changes as they commit, and ends at the seal', async (t) => {
  const { id } = await db.start();
  await db.stopDecoder();
  await db.sql("insert into a values (1, 'early')");
  const watch = rig.background(['observe', 'watch']);
  await eventually(() => watch.output.out.includes('+ public.a id=1 v=early'));
  await db.sql("update a set v = 'live'");
  await eventually(() => watch.output.out.includes('v: early → live'));
  await db.sql('insert into b values (7)');
  await db.stop({ id });
  const { code, out, err } = await watch.done;
  t.equal(code, 0);
  t.equal(out.match(/^dtx_/gm).length, 3, 'each once');
  t.match(err, '3 row changes in 3 transactions');
});

t.test('through a server, it gives JSON lines of one table, over more than one page', async (t) => {
  const { key } = await rig.json(['keys', 'create', '--name', 'watcher', '--role', 'admin']);
  const serve = rig.background(['serve', '--listen', '127.0.0.1:0']);
  const [url] = await eventually(() => /http:\/\/127\.0\.0\.1:\d+/.exec(serve.output.out + serve.output.err));
  const { id } = await db.start();
  const env = { DEEDGLASS_URL: url, DEEDGLASS_API_KEY: key, DEEDGLASS_HOME: `${rig.home}-none` };
  const watch = rig.background(['observe', 'watch', id, '--table', 'b', '--json'], { env });
  await db.sql(`do $$ begin for n in 1..250 loop
    set local synchronous_commit = off; insert into a values (n); commit;
    set local synchronous_commit = off; insert into b values (n); insert into a values (n); commit; end loop; end $$`);
  await db.stop({ id });
  const { code, out } = await watch.done;
  t.equal(code, 0);
  const lines = out.trimEnd().split('\n');
  t.same(
    lines.map((line) => JSON.parse(line).changes.map(({ table, cells }) => `${table} ${cells[0].new}`)),
    Array.from({ length: 250 }, (_, place) => [`public.b ${place + 1}`]),
  );
  serve.kill();
  await serve.done;
});

t.test('a cursor that the close left outside the session ends the watch', async (t) => {
  const session = await db.record('insert into b values (1)');
  const [outside] = (await db.record('insert into b values (2)')).transactions;
  const live = async (after) => (await rig.client()).get(sessionPath(session.id, '/live'), { after });
  t.has(await live(outside.id), { done: true, transactions: { length: 0 } });
  t.match(await failureOf(live('nonsense')), { kind: 'usage' });
});
