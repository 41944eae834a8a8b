// A TCP proxy on loopback in front of a test's own server, with the faults of a network.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';

export async function startProxy(t, targetPort) {
  const sockets = new Set();
  const silenced = new WeakSet();
  let swallows = false;
  const silence = (socket) => (silenced.add(socket), socket.unpipe().pause());

  const server = createServer({ noDelay: true, allowHalfOpen: true }, (client) => {
    const upstream = connect({ host: '127.0.0.1', port: targetPort, noDelay: true, allowHalfOpen: true });
    for (const [from, to] of [
      [client, upstream],
      [upstream, client],
    ]) {
      sockets.add(from);
      from.pipe(to);
      from.on('error', () => {});
      from.on('close', () => (sockets.delete(from), silenced.has(from) || to.destroySoon()));
      if (swallows) silence(from);
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address();

  const proxy = {
    /** The same URL, through the proxy. */
    url: (direct) => direct.replace(`:${targetPort}/`, `:${port}/`),
    /** Resets every connection. */
    cut() {
      for (const socket of sockets) socket.destroy();
    },
    /** The present connections carry nothing ever again, not even a close. With `newOnes`, nor do later ones. */
    hang({ newOnes = false } = {}) {
      swallows = newOnes;
      sockets.forEach(silence);
    },
    /** Stops listening, as a server that is down. */
    refuse() {
      proxy.cut();
      server.close();
    },
  };
  t.teardown(proxy.refuse);
  return proxy;
}
