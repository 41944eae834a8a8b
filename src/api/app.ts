import { Hono } from 'hono';
import { errorMessage, Failure, FAILURES, type FailureKind } from '../config/errors.js';
import type { Runtime } from '../observe/runtime.js';
import { requireAdmin } from './auth.js';
import type { ApiEnv } from './context.js';
import { capBody } from './input.js';
import { cancelUnread } from './output.js';
import { connectorRoutes } from './routes/connectors.js';
import { gateRoutes } from './routes/gate.js';
import { keyRoutes } from './routes/keys.js';
import { recordRoutes } from './routes/records.js';
import { sessionRoutes } from './routes/sessions.js';

/** The one shape of every error response. */
export interface ErrorBody {
  error: { kind: FailureKind; message: string; hint: string | null };
}

export interface ApiOptions {
  /** Lets a request without a key act as this process's user. Never for an app that listens on a socket. */
  localAdmin?: boolean;
}

export function createApi(runtime: Runtime, { localAdmin = false }: ApiOptions = {}): Hono<ApiEnv> {
  const api = new Hono<ApiEnv>();
  api
    .use(cancelUnread, async (c, next) => {
      c.set('runtime', runtime);
      await next();
    })
    .use('/v1/*', requireAdmin(localAdmin), capBody)
    .route('/v1/connectors', connectorRoutes)
    .get('/v1/observe/baselines', (c) => c.json({ copying: [...runtime.copying] }))
    .route('/v1/observe/sessions', sessionRoutes)
    .route('/v1/gate', gateRoutes)
    .route('/v1/records', recordRoutes)
    .route('/v1/keys', keyRoutes)
    .notFound((c) => {
      throw new Failure(
        'not_found',
        `There is no route ${c.req.method} ${c.req.path}.`,
        'docs/API.md lists the routes.',
      );
    })
    .onError((thrown, c) => {
      const error = runtime.store.explain(thrown);
      const {
        kind,
        message,
        hint = null,
      } = error instanceof Failure ? error : new Failure('failed', errorMessage(error));
      if (kind === 'unauthorized') c.header('www-authenticate', 'Bearer');
      return c.json({ error: { kind, message, hint } } satisfies ErrorBody, FAILURES[kind].status);
    });
  return api;
}
