import { Hono } from 'hono';
import {
  ACTION_STATES,
  type Action,
  countersign,
  finishInterruptedActions,
  listActions,
  missingWriteConnection,
  previewUndo,
  readAction,
  reject,
  requestUndo,
} from '../../gate/index.js';
import { findConnector } from '../../store/connectors.js';
import type { ApiEnv } from '../context.js';
import { pathId, queryChoice, queryLimit, queryText, queryUndoOptions, readBody } from '../input.js';
import { paged } from '../output.js';

export interface RequestedAction extends Action {
  /** Set if a countersign here would find no write connection. */
  warning: string | null;
}

export const gateRoutes = new Hono<ApiEnv>()
  // Without a daemon, whichever command comes next finishes an action whose process died.
  .use(async (c, next) => {
    await finishInterruptedActions(c.var.runtime);
    await next();
  })

  .get('/previews/:id', async (c) => c.json(await previewUndo(c.var.runtime, pathId(c), queryUndoOptions(c))))

  .get('/actions', async (c) => {
    const limit = queryLimit(c);
    const found = await listActions(c.var.runtime.store, {
      session: queryText(c, 'session'),
      state: queryChoice(c, 'state', ACTION_STATES),
      before: queryText(c, 'before'),
      limit: limit + 1,
    });
    const [actions, next] = paged(found, limit, (action) => action.id);
    return c.json({ actions, next });
  })

  .post('/actions', async (c) => {
    const { session, ...request } = await readBody(c, (z) =>
      z.strictObject({
        session: z.string(),
        reason: z.string(),
        tables: z.array(z.string()).min(1).optional(),
        skip_conflicts: z.boolean().optional(),
      }),
    );
    const action = await requestUndo(c.var.runtime, c.var.actor, session, request);
    const missing = missingWriteConnection(await findConnector(c.var.runtime.store, action.connector));
    const warning = missing ? `${missing.message} ${missing.hint ?? ''}` : null;
    return c.json({ ...action, warning } satisfies RequestedAction, 201);
  })

  .get('/actions/:id', async (c) => c.json(await readAction(c.var.runtime.store, pathId(c))))

  .post('/actions/:id/countersign', async (c) => c.json(await countersign(c.var.runtime, c.var.actor, pathId(c))))

  .post('/actions/:id/reject', async (c) => {
    const { reason } = await readBody(c, (z) => z.strictObject({ reason: z.string().optional() }));
    return c.json(await reject(c.var.runtime, c.var.actor, pathId(c), reason));
  });
