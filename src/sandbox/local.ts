import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, rmSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { onExit } from 'signal-exit';
import { errorMessage } from '../config/errors.js';
import type { Binaries } from './binaries.js';
import { Cluster } from './cluster.js';
import type { Server, ServerOptions } from './types.js';

const PORT_ATTEMPTS = 3;

async function freePort(): Promise<number> {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}

/** Another process can take a free port before Postgres binds it. */
async function startOnFreePort(cluster: Cluster): Promise<number> {
  for (let attempt = 1; ; attempt++) {
    const port = await freePort();
    cluster.configure({ port: String(port) });
    try {
      await cluster.start();
      return port;
    } catch (error) {
      if (attempt === PORT_ATTEMPTS || !errorMessage(error).includes('TCP/IP sockets')) throw error;
    }
  }
}

/** Runs a server from local programs, in a temporary folder that goes when this process does. */
export async function startLocal({ binDir, major }: Binaries, { password, settings }: ServerOptions): Promise<Server> {
  const dir = path.join(tmpdir(), `deedglass-${randomBytes(6).toString('hex')}`);
  const cluster = new Cluster(binDir, dir);
  const remove = () => {
    cluster.halt();
    rmSync(dir, { recursive: true, force: true, maxRetries: 5 });
  };
  // Registered before the folder exists, so that no signal falls between the two.
  const forget = onExit(remove);
  const stop = async () => {
    await cluster.shutdown('immediate');
    remove();
    forget();
  };

  try {
    mkdirSync(dir, { mode: 0o700 });
    await cluster.create(password);
    cluster.configure({ listen_addresses: '127.0.0.1', unix_socket_directories: '', ...settings });
    const port = await startOnFreePort(cluster);
    return { port, dir, binDir, major, stop, start: () => cluster.start(), shutdown: (mode) => cluster.shutdown(mode) };
  } catch (error) {
    await stop();
    throw error;
  }
}
