import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { getRequestListener } from '@hono/node-server';
import { Hono } from 'hono';
import { createApi } from '../api/app.js';
import { errorMessage, Failure } from '../config/errors.js';
import { createConsole } from '../console/app.js';
import type { Runtime } from '../observe/runtime.js';
import { monitoringRoutes } from './monitoring.js';

/** How long the requests in flight get when the server closes. */
const GRACE_MS = 3000;

export interface ListenAddress {
  host: string;
  /** 0 takes any free port. */
  port: number;
}

export interface RunningServer {
  url: string;
  close: () => Promise<void>;
}

/** Serves the API and the Console, and beside them /healthz and /metrics, which need no key. */
export async function startServer(runtime: Runtime, { host, port }: ListenAddress): Promise<RunningServer> {
  const api = createApi(runtime);
  const pages = createConsole(runtime);
  const app = new Hono()
    .route('/', monitoringRoutes(runtime))
    .all('/v1/*', (c) => api.fetch(c.req.raw, c.env))
    .all('*', (c) => pages.fetch(c.req.raw, c.env));
  const listener = getRequestListener(app.fetch, { overrideGlobalObjects: false });
  const server = createServer((request, response) => void listener(request, response));
  const origin = host.includes(':') ? `[${host}]` : host;
  await once(server.listen(port, host), 'listening').catch((error: unknown) => {
    throw new Failure(
      'failed',
      `Cannot listen on ${origin}:${port}: ${errorMessage(error)}.`,
      'Choose another address with --listen HOST:PORT. Port 0 takes any free port.',
    );
  });
  return {
    url: `http://${origin}:${(server.address() as AddressInfo).port}`,
    close: async () => {
      const timer = setTimeout(() => {
        server.closeAllConnections();
      }, GRACE_MS);
      await once(server.close(), 'close');
      clearTimeout(timer);
    },
  };
}
