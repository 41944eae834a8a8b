import { writeFileSync } from 'node:fs';
import path from 'node:path';
import t from 'tap';
import { BIN, eventually, startRig } from '../support/rig.js';

const rig = await startRig(t);
const db = await rig.watch(
  t,
  `create table orders (id int primary key, status text); insert into orders select g, 'paid' from generate_series(1, 150) g`,
);
const lastSession = async () =>
  (await rig.store('select state, transactions::int from deedglass.sessions order by opened_at desc limit 1'))[0];
const node = (script) => ['observe', 'run', '--', process.execPath, '-e', script];

await t.test(
  'run gives its command stdin and stdout, no DEEDGLASS_ variable, and passes on its exit code',
  async (t) => {
    const script = `console.log(Object.keys(process.env).filter((name) => /^DEEDGLASS/.test(name)).length, fs.readFileSync(0, 'utf8')); process.exit(7)`;
    const { code, out, err } = await rig.cli(node(script), { input: 'hello', env: { DEEDGLASS_OTHER: 'x' } });
    t.same([code, out], [7, '0 hello\n']);
    t.match(err, /sealed/);
  },
);

await t.test('run records its command, whose own flags stay its own', async (t) => {
  const psql = path.join(rig.sandbox.binDir, 'psql');
  const { code, err } = await rig.cli([
    'observe',
    'run',
    '--label',
    'nightly',
    psql,
    db.url,
    '-c',
    "update orders set status = 'void'",
  ]);
  t.equal(code, 0);
  t.match(
    err,
    /Deedglass caught this: one transaction changed 150 rows in public\.orders[^]*observe show obs_\w+ --undo-sql/,
  );
  t.match(await rig.json(['observe', 'exclude', 'last', '--all-except-caught']), { included: 1, excluded: 0 });
});

await t.test('run seals however its command ends', async (t) => {
  t.match(await rig.cli(['observe', 'run', '--', 'no-such-program in quotes']), {
    code: 127,
    err: /command not found\n.*sh -c[^]*sealed/,
  });
  t.match(await rig.cli(node("process.kill(process.pid, 'SIGKILL')")), { code: 137, err: /sealed/ });
  for (const [signal, expected] of [
    ['SIGINT', 130],
    ['SIGTERM', 143],
  ]) {
    const run = rig.background(node("console.log('ready'); setInterval(() => {}, 1000)"));
    await eventually(() => run.output.out);
    await db.sql('update orders set status = status where id = 1');
    run.kill(signal);
    t.equal((await run.done).code, expected);
    t.same(await lastSession(), { state: 'sealed', transactions: 1 });
  }
});

await t.test('start, stop, show, exclude and include', async (t) => {
  const id = (await rig.cli(['observe', 'start', '--label', 'a\x1b[2Jlabel'])).out.trim();
  await db.sql("update orders set status = E'x\\x1b[31m\\ny' where id <= 25");
  await db.sql('delete from orders where id = 150');
  t.match(await rig.cli(['observe', 'show', id, '--undo-sql']), { code: 3, out: /^$/, err: /\[state\]/ });
  t.match(await rig.json(['observe', 'stop', 'last']), {
    id,
    state: 'sealed',
    counts: { 'public.orders': { update: 25, delete: 1 } },
  });

  const { out } = await rig.cli(['observe', 'show', id], { env: { CI: 'true' } });
  for (const line of [
    "Changes from any writer during this window appear here. Leave out anything that wasn't the agent before you undo.",
    'Observed: what Postgres committed. Nothing was compared with what the agent said.',
    `deedglass observe show ${id} --undo-sql`,
    '… and 5 more',
  ])
    t.match(out, line);
  t.match(out, "~ public.orders id=20  status: void → 'x\\u001b[31m\\ny'");
  t.match(out, '- public.orders id=150 status=void');
  t.notMatch(out, /matches|doesn.t match/i, 'a session has no verdict');
  t.notOk(out.includes('\x1b'), 'no escape reaches a pipe, from colours or from values');
  t.ok((await rig.cli(['observe', 'show', id], { env: { FORCE_COLOR: '1' } })).out.includes('\x1b[31m- public.orders'));
  const largest = await rig.cli(['observe', 'show', id, '--limit', '1'], { env: { FORCE_COLOR: '1', NO_COLOR: '1' } });
  t.match(largest.out, /largest transactions[^]*25 changes/);
  t.notOk(largest.out.includes('\x1b'), 'NO_COLOR has the last word');

  const [update, deletion] = (await rig.json(['observe', 'show', id])).transactions;
  t.match(await rig.json(['observe', 'exclude', id, '--all-except', deletion.id]), { included: 1, excluded: 1 });
  t.match((await rig.cli(['observe', 'show', id, '--undo-sql'])).out, /public\.orders: insert 1 row\n/);
  t.match(await rig.json(['observe', 'include', id, update.id]), { included: 2, excluded: 0 });
  t.match(await rig.cli(['observe', 'include', id, 'dtx_nope']), { code: 2, err: /holds no transaction "dtx_nope"/ });
});

await t.test('list filters and pages', async (t) => {
  t.same(
    (await rig.json(['observe', 'list', '--caught', '--state', 'sealed', '--connector', db.name])).map(
      ({ label }) => label,
    ),
    ['nightly'],
  );
  t.same(await rig.json(['observe', 'list', '--state', 'open']), []);
  const { out, err } = await rig.cli(['observe', 'list', '--limit', '6']);
  t.match(out, /Deedglass caught this.*--undo-sql/);
  t.equal((await rig.json(['observe', 'list', '--before', /--before (\w+)/.exec(err)[1]])).length, 1);
});

await t.test('a reader that stops early is no error', async (t) => {
  const piped = (pipe, args) =>
    rig.spawn('bash', ['-c', `set -o pipefail; "$@" ${pipe}`, '-', process.execPath, BIN, ...args]).done;
  t.match(await piped('| true', ['observe', 'show', 'last']), { code: 0, err: /^$/ });
  t.match(await piped('2>&1 | true', node('process.exit(7)')), { code: 7 });
  t.same(await lastSession(), { state: 'sealed', transactions: 0 });
});

await t.test('wrong usage exits 2 and names the next step', async (t) => {
  const cases = [
    [['observe', 'show', 'obs_nope'], /no session "obs_nope"[^]*observe list/],
    [['observe', 'start', '--connector', 'nope'], new RegExp(`no connector named "nope"[^]*${db.name}`)],
    [['observe', 'list', '--state', 'done'], /not a state/],
    [['observe', 'exclude', 'last'], /name transactions/],
    [['observe', 'past', '--from', '1h', '--no-baseline'], /unknown option/],
    [['observe', 'show', 'last', '--max-rows', '5'], /Add --undo-sql/],
    [['observe', 'shwo'], /Did you mean show/],
  ];
  for (const [args, err] of cases) t.match(await rig.cli(args), { code: 2, out: /^$/, err });
  const elsewhere = { env: { DEEDGLASS_HOME: path.join(rig.home, 'empty') } };
  t.match(await rig.cli(['observe', 'list'], elsewhere), { code: 2, err: /not set up[^]*connector postgres init/ });
  writeFileSync(
    path.join(rig.home, 'connectors', `${db.name}.yaml`),
    'witness:\n  watched_tables: [orders]\n  observe:\n    caught_row: 5\n',
  );
  t.match(await rig.cli(['observe', 'start']), { code: 2, err: /\.yaml:4[^]*caught_rows/ });
});
