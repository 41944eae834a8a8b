import { text } from 'node:stream/consumers';
import t from 'tap';
import { ANY_WRITER_CAVEAT, OBSERVED_CAVEAT, undoSqlCommand } from '../../dist/config/wording.js';
import { revokeKey } from '../../dist/store/keys.js';
import { ROOMY, startRig } from '../support/rig.js';
import { launchChromium, serve, signIn } from './support.js';

const MARKUP = `<img src=/x onerror=alert(1)>'"&lt;`;
const ODD_TABLE = `"${MARKUP.replaceAll('"', '""')}"`;
const SHOP = `
  create table orders (id int primary key, status text, note text);
  insert into orders select n, 'paid' from generate_series(1, 301) n;
  create table events (id int primary key, what text);
  create table ${ODD_TABLE} (id int primary key, ${ODD_TABLE} text)`;

const [rig, browser] = await Promise.all([startRig(t), launchChromium()]);
t.teardown(() => browser.close());
const db = await rig.watch(null, SHOP, ROOMY);
process.env.DEEDGLASS_UNDO_URL = rig.sandbox.url(db.name, 'app');
const served = await serve(t, rig);
const [ana, ben] = await Promise.all([served.ana, served.ben].map((key) => signIn(browser, served.url, key)));

const button = (scope, name) => scope.getByRole('button', { name, exact: true });
const mainText = (page) => page.locator('main').innerText();

/** Presses a button that posts a form, and waits for the page that follows. */
const submit = (page, target) => Promise.all([page.waitForEvent('load'), target.click()]);

t.test('exclude, request, countersign as a second admin, and see Matches', async (t) => {
  const session = await db.record(
    `update orders set status = 'cancelled'`,
    `insert into events values (1, 'checkout')`,
  );
  await ana.goto('/');
  const caught = ana.locator('.caught');
  t.match(await caught.innerText(), 'Deedglass caught this: one transaction changed 301 rows in public.orders.');
  t.match(await caught.innerText(), undoSqlCommand(session.id));
  await submit(ana, caught.getByRole('link'));

  const shown = await mainText(ana);
  for (const line of [
    ANY_WRITER_CAVEAT,
    OBSERVED_CAVEAT,
    `Sealed as record ${session.record.seq}`,
    'Ready to undo 302 rows',
  ])
    t.match(shown, line);
  const [big, small] = session.transactions.map(({ id }) => ana.locator(`#${id}`));
  t.same(await big.locator('td.changed').allInnerTexts(), Array(20).fill('paid → cancelled'));
  t.match(await big.innerText(), 'Showing 20 of 301 changes');

  await submit(ana, button(small, 'Exclude'));
  t.match(await mainText(ana), 'Ready to undo 301 rows');
  const [download] = await Promise.all([ana.waitForEvent('download'), ana.getByText('Download the script').click()]);
  t.equal(download.suggestedFilename(), `undo-${session.id}.sql`);
  t.equal(await text(await download.createReadStream()), await db.undoSql(session));

  await ana.getByLabel('Reason').fill('It cancelled every order');
  await submit(ana, button(ana, 'Request the undo'));
  t.ok(await button(ana, 'Countersign and run').isDisabled(), 'not by the admin who asked');

  await ben.goto('/');
  await submit(ben, ben.getByRole('link', { name: 'It cancelled every order' }));
  t.match(await ben.getByRole('region', { name: 'Footprint' }).innerText(), /public\.orders\s+0\s+301\s+0\s+Locks/);
  await submit(ben, button(ben, 'Countersign and run'));
  t.match(await mainText(ben), 'Matches: Postgres committed exactly what the plan said.');
  t.same(
    await db.sql(
      `select (select count(*)::int from orders where status = 'paid') paid, (select count(*)::int from events) kept`,
    ),
    [{ paid: 301, kept: 1 }],
  );
  await ana.getByText('Matches', { exact: true }).waitFor();

  await ben.goto(`/record?session=${session.id}&verify=true`);
  t.match(await mainText(ben), /The record is intact.*gate\.undo_requested\s+\S+\s+key:ana.*observe\.session_sealed/s);
});

t.test('an open session updates live, and keeps the keyboard’s place', async (t) => {
  const session = await db.start();
  await ana.goto(`/sessions/${session.id}`);
  t.match(await mainText(ana), 'Nothing so far');
  await ana.locator('#summary a').focus();
  await ana.evaluate('window.isSameDocument = true');
  await db.sql(`insert into events values (2, 'seen live')`);
  await ana.getByText('seen live').waitFor();
  await db.stop(session);
  await ana.getByText('Ready to undo 1 row').waitFor();
  t.same(await ana.evaluate('[window.isSameDocument, document.activeElement.textContent]'), [true, 'Sessions']);
});

t.test('the keyboard alone excludes, includes, requests and rejects', async (t) => {
  const session = await db.record(`insert into events values (3, 'by keyboard')`);
  const tabTo = async (target, key = 'Tab') => {
    for (let presses = 0; presses < 30; presses++) {
      await ana.keyboard.press(key);
      if (await target.evaluate((element) => element.matches(':focus-visible'))) return presses + 1;
    }
    throw new Error(`Tab never reached ${target}`);
  };
  const enter = () => Promise.all([ana.waitForEvent('load'), ana.keyboard.press('Enter')]);
  await ana.goto(`/sessions/${session.id}`);
  t.equal(await tabTo(ana.getByText('Skip to the content')), 1);
  await tabTo(button(ana, 'Exclude'));
  await enter();
  t.match(await mainText(ana), 'Nothing to undo');
  t.equal(await tabTo(button(ana, 'Include')), 1, 'it comes back to the same transaction');
  await enter();
  await tabTo(ana.getByLabel('Reason'), 'Shift+Tab');
  await ana.keyboard.type('typed');
  await enter();
  await tabTo(button(ana, 'Reject'));
  await enter();
  t.match(await mainText(ana), 'Rejected. Nothing was changed.');
  t.match(await db.show(session), { state: 'sealed', excluded_count: 0 });
});

t.test('values, labels, reasons and names stay text, and fit a narrow window', async (t) => {
  const label = `</title>${MARKUP}\u202e${'w'.repeat(80)}`;
  const session = await db.start(label);
  await db.sql(
    `insert into ${ODD_TABLE} select n, $$${MARKUP}$$ from generate_series(1, 100) n; update ${ODD_TABLE} set id = -id`,
  );
  await db.stop(session);
  await ana.setViewportSize({ width: 360, height: 700 });
  await ana.goto(`/sessions/${session.id}`);
  t.equal(await ana.locator('h1').innerText(), label.replace('\u202e', '\\u202e'));
  t.equal(await ana.locator('.diff td bdi').nth(1).innerText(), MARKUP);
  await submit(ana, ana.getByRole('link', { name: `public.${ODD_TABLE}` }));
  const narrowed = ana.url();
  const command = await ana.locator('#undo .command code').innerText();
  const words = await rig.spawn('bash', ['-c', `deedglass() { printf '%s\\n' "$@"; }; ${command}`]).done;
  t.equal(words.out.split('\n').at(-2), `public.${ODD_TABLE}`, 'a shell reads the command’s table as one word');
  await ana.getByLabel('Reason').fill(MARKUP);
  await submit(ana, button(ana, 'Request the undo'));

  for (const page of [
    ana.url(),
    narrowed,
    '/',
    '/sessions',
    '/gate',
    '/record',
    `/sessions/${encodeURIComponent(MARKUP)}`,
  ]) {
    await ana.goto(page);
    t.match(await ana.locator('main').textContent(), '<img src=/x onerror=alert(1)>', page);
    t.same(
      await ana.evaluate('[document.images.length, document.documentElement.scrollWidth]'),
      [1, 360],
      'only the logo, and no overflow',
    );
  }
});

t.test('it follows the system’s light or dark setting', async (t) => {
  for (const [colorScheme, background] of [
    ['dark', /^rgb\(\d\d, /],
    ['light', /^rgb\(2\d\d, /],
  ]) {
    await ben.emulateMedia({ colorScheme });
    t.match(await ben.evaluate('getComputedStyle(document.body).backgroundColor'), background);
  }
});

t.test('the browser enforces the CSP, and keeps the cookie from scripts', async (t) => {
  t.same([...ana.faults, ...ben.faults], [], 'no violation, script error or outside request in any test above');
  await ben.evaluate(
    `document.body.append(Object.assign(document.createElement('script'), { text: 'window.ran = true' }))`,
  );
  t.same(await ben.evaluate('[window.ran ?? false, document.cookie]'), [false, '']);
  t.equal(ben.faults.splice(0).length, 1, 'and these tests notice a violation');
});

t.test('a page that is left open goes back to the sign-in when its key is revoked', async (t) => {
  await ben.goto('/');
  await revokeKey((await rig.runtime()).store, 'test', 'ben');
  await ben.getByLabel('Admin key').fill(served.ben);
  await submit(ben, button(ben, 'Sign in'));
  t.equal(await ben.getByRole('alert').innerText(), 'The key is unknown or revoked.');
});
