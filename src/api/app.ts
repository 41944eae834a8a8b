import { Hono } from 'hono';
import { errorMessage, Failure, FAILURES, type FailureKind } from '../config/errors.js';
import type { Runtime } from '../observe/runtime.js';
import { type ApiEnv, localActor } from './context.js';
import { connectorRoutes } from './routes/connectors.js';
import { sessionRoutes } from './routes/sessions.js';

/** The one shape of every error response. */
export interface ErrorBody {
  error: { kind: FailureKind; message: string; hint: string | null };
}

export function createApi(runtime: Runtime): Hono<ApiEnv> {
  const api = new Hono<ApiEnv>();
  api
    .use(async (c, next) => {
      c.set('runtime', runtime);
      c.set('actor', localActor());
      await next();
    })
    .route('/v1/observe/sessions', sessionRoutes)
    .route('/v1/connectors', connectorRoutes)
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
      return c.json({ error: { kind, message, hint } } satisfies ErrorBody, FAILURES[kind].status);
    });
  return api;
}
