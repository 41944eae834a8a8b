import { once } from 'node:events';
import { createServer } from 'node:http';
import path from 'node:path';
import { text } from 'node:stream/consumers';
import { getRequestListener } from '@hono/node-server';
import t from 'tap';
import { createApi } from '../../dist/api/app.js';
import { streamText } from '../../dist/api/output.js';
import { startServer } from '../../dist/serve/server.js';
import { Client, sessionPath } from '../../dist/cli/client.js';
import { sendOverHttp } from '../../dist/cli/remote.js';
import { authenticate, createKey } from '../../dist/store/keys.js';
import { ORDERS } from '../gate/support.js';
import { eventually, failureOf, startRig } from '../support/rig.js';

const rig = await startRig(t, { fsync: 'off' });
const db = await rig.watch(null, ORDERS);
const runtime = await rig.runtime();
const { store } = runtime;
const server = await startServer(runtime, { host: '127.0.0.1', port: 0 });
const keyOf = async (name, role) => (await createKey(store, 'test', { name, role })).key;
const [alice, bob, agent] = [await keyOf('alice', 'admin'), await keyOf('bob', 'admin'), await keyOf('bot', 'agent')];
const client = new Client(sendOverHttp(server.url), alice);
const send = (method, route, key, more) =>
  fetch(server.url + route, { method, headers: key ? { authorization: `Bearer ${key}` } : {}, ...more });
const remote = (key) => ({
  env: { DEEDGLASS_URL: server.url, DEEDGLASS_API_KEY: key, DEEDGLASS_HOME: path.join(rig.home, 'absent') },
});

await t.test('a key is shown once, stored hashed, and dead once revoked', async (t) => {
  const { key } = await rig.json(['keys', 'create', '--name', 'carol', '--role', 'admin']);
  t.same({ ...(await authenticate(store, key)) }, { name: 'carol', role: 'admin' });
  const [{ kept }] = await rig.store(
    'select concat((select json_agg(k) from deedglass.api_key k), (select json_agg(r) from deedglass.record r)) as kept',
  );
  t.match(kept, 'carol');
  t.notMatch(kept, key.slice(4));
  await t.rejects(keyOf('carol', 'agent'), /already/);
  await t.rejects(keyOf('Carol\n', 'agent'), /cannot name a key/);
  t.match(await rig.json(['keys', 'revoke', 'carol'], remote(alice)), { revoked_at: String });
  t.equal((await send('GET', '/v1/keys', key)).status, 401);
  t.match((await rig.cli(['keys', 'list'], remote(alice))).out, /^carol +admin +\S+Z +local:\S+ +\S+Z$/m);
  const minting = await rig.cli(['keys', 'create', '--name', 'twin', '--role', 'admin'], remote(alice));
  t.match(minting, { code: 2, err: /does not make keys/ });
  const local = await rig.cli(['observe', 'start'], { env: { DEEDGLASS_API_KEY: agent } });
  t.match(local, { code: 1, err: /agent key/ }, 'a key that is set wins over the local admin');
});

await t.test('every route of the router needs an admin key', async (t) => {
  const routes = createApi(runtime).routes.filter((route) => route.method !== 'ALL' && route.path.startsWith('/v1/'));
  t.ok(routes.length >= 20);
  for (const { method, path } of routes) {
    const statuses = [];
    for (const key of [undefined, 'dgk_wrong', agent]) {
      const response = await send(method, path.replace(/:\w+|\*/g, 'last'), key);
      statuses.push(`${response.status} ${(await response.json()).error.kind}`);
    }
    t.same(statuses, ['401 unauthorized', '401 unauthorized', '403 forbidden'], `${method} ${path}`);
  }
});

await t.test('the verbs work with only a URL and a key', async (t) => {
  process.env.DEEDGLASS_UNDO_URL = '';
  const before = await db.contents();
  const { id } = await rig.json(['observe', 'start'], remote(alice));
  await db.sql("update orders set status = 'void'");
  t.has(await rig.json(['observe', 'stop', id], remote(alice)), { state: 'sealed', opened_by: 'key:alice' });
  const script = await rig.cli(['observe', 'show', id, '--undo-sql'], remote(alice));
  t.equal(script.out, await db.undoSql({ id }));
  const asked = await rig.cli(['observe', 'undo', id, '--reason', 'oops \u001b[2J'], remote(alice));
  t.match(asked, { code: 0, out: 'oops \\u001b[2J', err: /Set DEEDGLASS_UNDO_URL/ });
  process.env.DEEDGLASS_UNDO_URL = rig.sandbox.url(db.name, 'app');
  t.match(await rig.cli(['gate', 'countersign', 'last'], remote(bob)), {
    code: 0,
    err: /public.orders/,
    out: /^Matches/m,
  });
  t.same(await db.contents(), before);
  t.match(await rig.json(['gate', 'show', 'last'], remote(alice)), { id: /^act_/, session: id, verdict: 'matches' });
  t.match(
    (await rig.cli(['gate', 'list', '--session', id], remote(alice))).out,
    /done +Matches +key:alice +oops \\u001b/,
  );
  const records = await rig.cli(
    ['record', 'list', '--session', id, '--kind', 'gate.undo_countersigned'],
    remote(alice),
  );
  t.match(records.out, /^record .*\n +\d+ .* key:bob +\w{12}\n$/);
  t.match(await rig.cli(['observe', 'undo', id, '--reason', 'again'], remote(alice)), { code: 3, err: /\[state\]/ });
});

await t.test('bodies are checked and capped, and lists are paged', async (t) => {
  const session = await db.record("update orders set note = 'n'");
  const exclude = (count) =>
    client.post(sessionPath(session.id, '/exclude'), { transactions: Array(count).fill(session.transactions[0].id) });
  t.equal((await exclude(100_000)).excluded, 1);
  t.match(await failureOf(exclude(300_000)), { kind: 'too_large' });
  const ask = (more) => client.post('/gate/actions', { session: session.id, reason: 'r', ...more });
  t.match(await failureOf(ask({ max_rows: 5 })), { kind: 'usage', message: /max_rows/ });
  t.match(await failureOf(client.get('/gate/actions', { state: 'x' })), { kind: 'usage' });
  const newest = await ask();
  const page = await client.get('/gate/actions', { limit: 1 });
  t.same([page.actions.map(({ id }) => id), page.next], [[newest.id], newest.id]);
  t.match(await client.get('/gate/actions', { before: page.next }), { actions: [{ state: 'done' }], next: null });
  t.match(await rig.json(['gate', 'reject', 'last'], remote(bob)), { id: newest.id, state: 'rejected', verdict: null });
});

await t.test('a stream that nobody reads gives its store connection back', async (t) => {
  const route = `/v1${sessionPath((await db.record("update orders set note = 'm'")).id, '/undo.sql')}`;
  const count = async (condition) =>
    (
      await rig.store(
        `select from pg_stat_activity where datname = 'deedglass' and application_name = 'deedglass' and ${condition}`,
      )
    ).length;
  const blocker = await rig.connect('deedglass');
  await blocker.query('begin; lock deedglass.exclusion');
  const leaving = new AbortController();
  const abandoned = failureOf(send('GET', route, alice, { signal: leaving.signal }));
  await eventually(() => count("wait_event_type = 'Lock' and query like '%plan_undo%'"));
  leaving.abort();
  await abandoned;
  await blocker.end();
  t.equal((await send('HEAD', route, alice)).status, 200);
  await t.resolves(
    eventually(async () => (await count("xact_start is not null and query ~ 'plan_undo|undo_script'")) === 0, 20),
  );
});

await t.test('downloads that stall leave the daemon its connections', { timeout: 60_000 }, async (t) => {
  const { id } = await db.record("update orders set note = 'k'");
  const local = await rig.client();
  const stalled = [];
  while (stalled.length < 8) stalled.push(await local.stream(sessionPath(id, '/undo.sql')));
  t.equal((await send('GET', '/healthz')).status, 200);
  t.match(await failureOf(db.undoSql({ id })), { kind: 'unavailable', message: /8 downloads/ });
  for (const body of stalled) await body.cancel();
  t.match(await db.undoSql({ id }), /COMMIT;\n$/);
});

await t.test('an answer that is cut short, or is not ours, is an error', async (t) => {
  async function* failing() {
    yield 'BEGIN;';
    throw new Error('the store went away');
  }
  const answer = ({ url }) =>
    url.includes('stream') ? streamText(failing(), 'application/sql') : new Response('<html>', { status: 502 });
  const other = createServer(getRequestListener(answer, { overrideGlobalObjects: false }));
  await once(other.listen(0, '127.0.0.1'), 'listening');
  t.capture(console, 'error', () => {});
  const foreign = new Client(sendOverHttp(`http://127.0.0.1:${other.address().port}`));
  t.match(await failureOf(foreign.stream('/stream').then(text)), { kind: 'unavailable' });
  t.match(await failureOf(foreign.get('/page')), { message: /HTTP 502/ });
  await once(other.close(), 'close');
  t.throws(() => sendOverHttp('postgres://app:secret@db/shop'), { kind: 'usage' });
});

await server.close();
