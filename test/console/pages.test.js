import t from 'tap';
import { shellWord } from '../../dist/config/shell-word.js';
import { FLAG_MEANINGS, FRAMES_EXPIRED } from '../../dist/config/wording.js';
import { createConsole } from '../../dist/console/app.js';
import { readTimeline } from '../../dist/console/queries.js';
import { createKey } from '../../dist/store/keys.js';
import { eventually, ROOMY, startRig } from '../support/rig.js';

const rig = await startRig(t);
const ORDERS = `create table orders (id int primary key, status text); insert into orders select generate_series(1, 5), 'paid'`;
const db = await rig.watch(null, `${ORDERS}; create table events (id int primary key)`, {
  decoder: ROOMY.decoder,
  undo: { self_countersign: true, max_rows: 6000 },
  witness: { observe: { caught_rows: 5 } },
});
process.env.DEEDGLASS_UNDO_URL = rig.sandbox.url(db.name, 'app');
const runtime = await rig.runtime();
const app = createConsole(runtime);
const { key } = await createKey(runtime.store, 'test', { name: 'ana', role: 'admin' });

const unescaped = (html) => html.replaceAll('&quot;', '"').replaceAll('&#39;', "'").replaceAll('&amp;', '&');

/** Gets a page, or posts a form, and follows a redirect. */
async function visit(path, form) {
  const init = form ? { method: 'POST', body: new URLSearchParams(form) } : {};
  const response = await app.request(path, { ...init, headers: { authorization: `Bearer ${key}` } });
  if (response.status === 303) return visit(response.headers.get('location'));
  const html = await response.text();
  const first = (pattern) => pattern.exec(html)?.[1].replaceAll('&amp;', '&');
  return {
    path,
    html,
    status: response.status,
    text: unescaped(html.replace(/<\/?(bdi|span|strong|code|a)\b[^>]*>/g, '').replace(/(<[^>]+>)+/g, ' ')),
    transactions: [...html.matchAll(/<article id="(\w+)"/g)].map(([, id]) => id),
    link: (name) => first(new RegExp(`href="([^"]*)"[^>]*>${name}<`)),
    refresh: first(/data-refresh="([^"]+)"/),
  };
}
const pageOf = ({ id }, rest = '', form) => visit(`/sessions/${id}${rest}`, form);

const insertEach = (from, to) => `do $$ begin for n in ${from}..${to} loop
  perform set_config('synchronous_commit', 'off', true); insert into events values (n); commit; end loop; end $$`;

t.test('transactions are paged both ways, and the caught one is a click away', async (t) => {
  const session = await db.record(insertEach(1, 24), `update orders set status = 'held'`);
  const ids = session.transactions.map(({ id }) => id);
  const first = await pageOf(session);
  const second = await visit(first.link('Later'));
  const third = await visit(second.link('Later'));
  t.same(
    [first, second, third].flatMap((page) => page.transactions),
    ids,
  );
  t.same([first.link('Earlier'), third.link('Later')], [undefined, undefined]);
  t.same((await visit(third.link('Earlier'))).transactions, second.transactions);
  t.same((await visit(second.link('Earlier'))).transactions, first.transactions);
  t.same((await visit(first.link('Latest'))).transactions, ids.slice(-10));
  for (const name of ['See the transaction', 'Largest first'])
    t.equal((await visit(first.link(name))).transactions[0], ids[24], name);

  t.match((await pageOf(session, '/choose', { choice: 'all_except_caught' })).text, 'Ready to undo 5 rows in 1 table');
  const { bars, estimated } = await readTimeline(runtime.store, session.id);
  const sum = (part) => bars.reduce((total, bar) => total + bar[part], 0);
  t.same([estimated, sum('update'), sum('insert'), sum('excluded')], [false, 5, 0, 24]);
});

t.test('a large session is drawn first, and counted or planned afterwards', async (t) => {
  const session = await db.start();
  await db.sql(insertEach(1001, 7500));
  await db.sql('insert into events values (7501)');
  await eventually(async () => (await db.show(session)).transaction_count === 6501);
  const open = await pageOf(session);
  t.match(open.text, /Counting….*Newest first.*?Inserted 7501/);
  t.match((await visit(open.refresh)).text, 'Transactions 6,501');
  t.match((await visit('/sessions')).text, 'counting…');

  await db.stop(session);
  const sealed = await pageOf(session);
  t.match(sealed.text, /estimated from a sample.*Checking its counts and flags/);
  const counted = await visit(sealed.refresh);
  t.match(counted.text, /\[max_rows\] the session changed 6501 rows.*--undo-sql --max-rows 6501/);
  t.equal(counted.refresh, undefined);
  t.equal((await visit(counted.link('Download the script'))).status, 200);
  const estimate = (await readTimeline(runtime.store, session.id)).bars.reduce((total, bar) => total + bar.insert, 0);
  t.ok(Math.abs(estimate / 6501 - 1) < 0.25, `the timeline estimates ${estimate}`);

  const wide = await db.record('insert into events select generate_series(10001, 15500)');
  const unplanned = await pageOf(wide);
  t.match(unplanned.text, 'Its counts and flags allow an undo');
  t.match((await visit(unplanned.link('Check every row now'))).text, 'Ready to undo 5,500 rows');
});

t.test('a refusal is shown before anyone clicks, and narrowing gets round it', async (t) => {
  const session = await db.record('truncate events', `update orders set status = 'lost' where id = 1`);
  const refused = await pageOf(session);
  t.match(refused.text, 'This undo would be refused. [truncate] public.events');
  t.match(refused.html, /<button disabled="">Download.*<fieldset class="tight" disabled/);
  t.match(
    (await pageOf(session, '?table=public.orders')).text,
    /Ready to undo 1 row.*--undo-sql --table public.orders/,
  );
  const action = await pageOf(session, '/undo?table=public.orders', { reason: 'only orders' });
  t.match((await visit(`${action.path}/countersign`, {})).text, /Matches ?Partial ?Self-countersigned/);
  t.match((await pageOf(session)).text, 'Part of it has been undone');
});

t.test('a conflict stops the Gate, and skipping lists the rows that stay', async (t) => {
  const session = await db.record(`update orders set status = 'wrong'`);
  await db.sql(`update orders set status = 'fixed by hand' where id = 3`);
  const run = async (query) =>
    visit(`${(await pageOf(session, `/undo${query}`, { reason: 'why' })).path}/countersign`, {});
  t.match(await run(''), { status: 422, text: '[conflict]' });
  t.match(
    (await run('?skip_conflicts=true')).text,
    /It left 1 row in place.*Rows left as they were.*public\.orders key \(id\)=\(3\)/,
  );
  t.match((await visit('/gate')).text, /Matches ?Partial.*Failed/);

  await (await rig.client()).post(`/observe/sessions/${session.id}/purge`);
  t.match(await pageOf(session), { status: 200, text: FRAMES_EXPIRED });
});

t.test('the overview has three caught sessions, each with the free way back; the list filters and pages', async (t) => {
  await db.record(`update orders set status = 'again'`);
  const { text } = await visit('/');
  t.same([text.match(/Deedglass caught this/g).length, text.match(/The free way back: deedglass/g).length], [3, 3]);
  t.match(text, 'Recording');

  const listed = ({ html }) => [...html.matchAll(/href="\/sessions\/(\w+)"/g)].map(([, id]) => id);
  const stored = async (where) =>
    (await rig.store(`select id from deedglass.session where ${where} order by seq desc`)).map(({ id }) => id);
  await rig.store(`select deedglass.open_session('${db.name}', 'more') from generate_series(1, 22)`);
  const first = await visit('/sessions');
  t.same([...listed(first), ...listed(await visit(first.link('Older')))], await stored('true'));
  t.same(
    listed(await visit(`/sessions?connector=${db.name}&state=&caught=true`)),
    await stored(`'caught' = any(flags)`),
  );
  t.same(listed(await visit('/sessions?state=sealed')), await stored(`state = 'sealed'`));
});

t.test('finding the caught sessions does not read the others', async (t) => {
  const read = "(select seq_tup_read + idx_tup_fetch from pg_stat_xact_user_tables where relname = 'session')";
  const client = await rig.connect('deedglass');
  t.teardown(() => client.end());
  await client.query(`begin; set local search_path = deedglass;
    insert into session (id, connector_id, state, opened_by, opened_at, closed_at, sealed_at, opened_by_time, open_probe, from_lsn, to_lsn)
    select g, connector_id, 'sealed', '', '2000-01-01', '2000-01-01', now(), false, to_lsn, to_lsn, to_lsn
    from (select * from session where state = 'sealed' order by seq desc limit 1) s, generate_series(1, 3000) g;
    analyze session`);
  const count = async () => Number((await client.query(`select ${read} as rows`)).rows[0].rows);
  const before = await count();
  t.equal((await client.query('select list_sessions(null, null, true, null, 3)')).rowCount, 3);
  const rows = (await count()) - before;
  t.ok(rows < 1500, `it read ${rows} rows`);
});

t.test('writers, sensitive values, a session made afterwards, and the rescue script', async (t) => {
  const shop = await rig.watch(t, `${ORDERS}; create table people (id int primary key, secret text)`, {
    witness: { attribution: ['app'], sensitive_columns: ['public.people.secret'], observe: { baseline: true } },
  });
  const session = await shop.record(`set application_name = 'agent'; insert into people values (1, 'hunter2')`, () =>
    shop.sql(`update orders set status = 'shipped' where id = 2`, 'postgres'),
  );
  const { text } = await pageOf(session);
  t.match(text, /Role app \(proved\) ?Application agent \(self-declared\).*digest \w{8}.*Writer: unknown/);
  t.notMatch(text, 'hunter2');
  t.match(
    (await pageOf(session, '/keep-role', { role: 'app' })).text,
    /left out 1 transaction whose writer is unknown.*Ready to undo 1 row/,
  );

  const window = { connector: shop.name, from: session.opened_at, to: session.closed_at };
  t.match((await pageOf(await (await rig.client()).post('/observe/sessions/past', window))).text, 'Made afterwards');

  const before = await shop.sql('select * from orders order by id');
  const dropped = await pageOf(await shop.record('drop table orders'));
  t.match(dropped.text, `${FLAG_MEANINGS.ddl} public.orders was dropped`);
  t.match(dropped.text, /does not mean that the data is unchanged.*--rescue-sql/);
  await shop.sql((await visit(dropped.link('Download the rescue script'))).html);
  t.same(await shop.sql('select * from orders order by id'), before);
});

t.test('a shell reads any table’s name back as one word', async (t) => {
  const names = ['public.orders', `"it's"."$(a) b"`, '"é\n\u001b"."\\"', '-'];
  const { out } = await rig.spawn('bash', ['-c', `printf '%s\\0' ${names.map(shellWord).join(' ')}`]).done;
  t.same(out.split('\0'), [...names, '']);
});
