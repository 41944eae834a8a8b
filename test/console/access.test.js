import t from 'tap';
import { COOKIE } from '../../dist/console/access.js';
import { createConsole } from '../../dist/console/app.js';
import { SIGN_IN_SECONDS, SignIns } from '../../dist/console/sign-ins.js';
import { createKey, revokeKey } from '../../dist/store/keys.js';
import { startRig } from '../support/rig.js';

const rig = await startRig(t);
const db = await rig.watch(null, 'create table notes (id int primary key, body text)');
const session = await db.record(`insert into notes values (1, 'a private value')`);
const runtime = await rig.runtime();
const signIns = new SignIns();
const app = createConsole(runtime, signIns);

const newKey = async (name, role) => (await createKey(runtime.store, 'test', { name, role })).key;
const [admin, agent] = [await newKey('ana', 'admin'), await newKey('bot', 'agent')];
const bearer = (key) => ({ authorization: `Bearer ${key}` });
const post = (path, fields, headers) =>
  app.request(path, { method: 'POST', body: new URLSearchParams(fields), headers });

async function signIn(key) {
  const cookie = (await post('/sign-in', { key })).headers.get('set-cookie').split(';')[0];
  const [, csrf] = /name="csrf" value="([^"]+)"/.exec(await (await app.request('/', { headers: { cookie } })).text());
  return { cookie, csrf };
}

const routes = app.routes
  .filter(({ method, path }) => method !== 'ALL' && !path.startsWith('/assets/'))
  .map(({ method, path }) => ({ method, path: path.replace(':id', session.id) }));

t.test('every route gives 401 without a valid key, and 403 to an agent key', async (t) => {
  t.ok(routes.length >= 15, 'the route table is there');
  const revoked = await newKey('gone', 'admin');
  await revokeKey(runtime.store, 'test', 'gone');
  const cookie = (key) => ({ cookie: `${COOKIE}=${signIns.start(key)}` });
  const callers = [
    ['no key', 401, {}],
    ['an unknown key', 401, bearer('dgk_unknown'), 'dgk_unknown'],
    ['a revoked key', 401, bearer(revoked), revoked],
    ["a revoked key's cookie", 401, cookie(revoked), revoked],
    ['an unknown cookie', 401, { cookie: `${COOKIE}=unknown` }],
    ['an agent key', 403, bearer(agent), agent],
    ["an agent key's cookie", 403, cookie(agent), agent],
  ];
  for (const [who, status, headers, key = ''] of callers) {
    const wrong = [];
    for (const { method, path } of [...routes, { method: 'GET', path: '/no-such-page' }]) {
      const response = await (method === 'POST' ? post(path, { key }, headers) : app.request(path, { headers }));
      const body = await response.text();
      const isRight = response.status === status && body.includes('Admin key') && !response.headers.has('set-cookie');
      if (!isRight || body.includes('a private value')) wrong.push(`${method} ${path}: ${response.status}`);
    }
    t.same(wrong, [], who);
  }
  t.match(await (await app.request('/sessions/last', { headers: bearer(admin) })).text(), 'a private value');
});

t.test('the cookie is HttpOnly and SameSite, and is not the key', async (t) => {
  const cookie = (await post('/sign-in', { key: ` ${admin}\n` })).headers.get('set-cookie');
  t.match(cookie, /; HttpOnly; SameSite=Strict$/);
  t.notMatch(cookie, admin);
  const behindTls = await post('/sign-in', { key: admin }, { origin: 'https://localhost' });
  t.match(behindTls.headers.get('set-cookie'), '; Secure');
});

t.test('signing in goes on to a page of this server only', async (t) => {
  const onTo = async (next) => (await post('/sign-in', { key: admin, next })).headers.get('location');
  t.equal(await onTo('/sessions?caught=true'), '/sessions?caught=true');
  for (const next of ['//a.invalid', '/\\a.invalid', '/\t/a.invalid', 'https://a.invalid', ''])
    t.equal(await onTo(next), '/');
});

t.test('a sign-in ends when its key is revoked, at sign-out, and with time', async (t) => {
  const status = async ({ cookie }) => (await app.request('/', { headers: { cookie } })).status;
  const [revoked, left, old] = [await signIn(await newKey('cy', 'admin')), await signIn(admin), await signIn(admin)];
  await revokeKey(runtime.store, 'test', 'cy');
  await post('/sign-out', { csrf: left.csrf }, { cookie: left.cookie });
  t.same([await status(revoked), await status(left), await status(old)], [401, 401, 200]);
  const later = Date.now() + SIGN_IN_SECONDS * 1000;
  t.capture(Date, 'now', () => later);
  t.equal(signIns.find(old.cookie.split('=')[1]), undefined);
});

t.test('every form needs its own sign-in’s token, and this origin', async (t) => {
  const [{ cookie, csrf }, another] = [await signIn(admin), await signIn(admin)];
  const fields = { choice: 'exclude', transaction: session.transactions[0].id, reason: 'because' };
  for (const { path } of routes.filter(({ method }) => method === 'POST')) {
    const refused = [
      post(path, { ...fields, csrf, key: admin }, { cookie, origin: 'http://localhost:3000' }),
      post(path, { ...fields, csrf, key: admin }, { cookie, 'sec-fetch-site': 'same-site' }),
      ...(path === '/sign-in'
        ? []
        : [post(path, fields, { cookie }), post(path, { ...fields, csrf: another.csrf }, { cookie })]),
    ];
    t.same(new Set((await Promise.all(refused)).map(({ status }) => status)), new Set([403]), path);
  }
  t.match(await db.show(session), { state: 'sealed', excluded_count: 0 });
  t.equal((await post(`/sessions/${session.id}/choose`, { ...fields, csrf }, { cookie })).status, 303);
  t.equal((await db.show(session)).excluded_count, 1);
});

t.test('bad input gets a page that says what is wrong, under the same headers', async (t) => {
  const cases = [
    ['/sessions/obs_nothing', 404, 'There is no session'],
    ['/sessions/%00', 400, 'NUL'],
    ['/sessions?state=ajar', 400, 'is not a state'],
    ['/sessions/last?after=dtx_nothing', 404, 'holds no transaction'],
    ['/sessions/last?table=public.nothing', 404, 'changed no table'],
    ['/gate/act_nothing', 404, 'There is no action'],
    ['/record?before=soon', 400, 'whole number'],
    ['/nothing', 404, 'There is no page'],
  ];
  for (const [path, status, message] of cases) {
    const response = await app.request(path, { headers: bearer(admin) });
    t.match([response.status, await response.text()], [status, message], path);
    t.match(Object.fromEntries(response.headers), {
      'content-security-policy': /^default-src 'none'(?!.*unsafe)/,
      'cache-control': 'no-store',
    });
  }
  t.equal((await post('/sessions/last/undo', { reason: ' ' }, bearer(admin))).status, 400);
  t.equal((await post('/sign-in', { key: 'k'.repeat(9e6) })).status, 413);
});
