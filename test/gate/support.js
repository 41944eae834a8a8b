import { once } from 'node:events';
import net from 'node:net';
import { countersign, requestUndo } from '../../dist/gate/index.js';

export const ORDERS = `
  create table orders (id int primary key, status text, note text);
  insert into orders select g, 'new', null from generate_series(1, 10) g`;

/** With the connector files in force, and errors as the API gives them. */
async function call({ rig }, work) {
  await rig.client();
  const runtime = await rig.runtime();
  return work(runtime).catch((error) => Promise.reject(runtime.store.explain(error)));
}

/** Asks as one admin. From then on this process's write connection is that database's. */
export async function request(db, session, options = {}) {
  process.env.DEEDGLASS_UNDO_URL = db.rig.sandbox.url(db.name, 'app');
  return call(db, (runtime) => requestUndo(runtime, 'key:alice', session.id, { reason: 'a test', ...options }));
}

/** Countersigns as another. */
export async function sign(db, action, actor = 'key:bob') {
  return call(db, (runtime) => countersign(runtime, actor, action.id));
}

export const undo = async (db, session, options) => sign(db, await request(db, session, options));

export async function recordsOf(rig, action) {
  return rig.store("select kind, actor, body from deedglass.records where body ->> 'action' = $1 order by seq", [
    action.id,
  ]);
}

/**
 * A relay to the database that holds back the Gate's COMMIT, and keeps the server's side open when the Gate's goes.
 * `held` then gives the server's socket, and the means to pass the COMMIT on, with or without a statement before it.
 */
export async function holdCommit(t, db) {
  const url = new URL(db.rig.sandbox.url(db.name, 'app'));
  const { hostname, port } = url;
  const sockets = [];
  const relay = net.createServer((gate) => {
    const server = net.connect(port, hostname);
    for (const socket of [gate, server]) sockets.push(socket.on('error', () => {}));
    server.on('data', (data) => gate.write(data));
    gate.on('data', (data) => {
      if (data.toString('latin1', 5) !== 'COMMIT\0') return server.write(data);
      const commit = async (before) => {
        if (before) {
          const query = Buffer.from(`Q....${before}\0`);
          query.writeInt32BE(query.length - 1, 1);
          server.removeAllListeners('data').write(query);
          await once(server, 'data');
          server.on('data', (answer) => gate.write(answer));
        }
        server.write(data);
        await once(server, 'data');
      };
      relay.emit('held', { gate, server, commit });
    });
    gate.on('end', () => gate.end());
  });
  await once(relay.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => {
    for (const socket of sockets) socket.destroy();
    relay.close();
  });
  Object.assign(url, { hostname: '127.0.0.1', port: relay.address().port, search: 'sslmode=disable' });
  return { url: url.href, held: once(relay, 'held').then(([held]) => held) };
}
