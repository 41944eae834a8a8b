import { Hono } from 'hono';
import { finishInterruptedActions } from '../../gate/index.js';
import { keepRecording } from '../../observe/continuation.js';
import { closeSession, openSession, resumeSessions } from '../../observe/sessions.js';
import { purgeSession } from '../../store/records.js';
import { listSessions, readSession, streamSession } from '../../store/sessions.js';
import type { ApiEnv } from '../context.js';
import { pathId, queryChoice, queryFlag, queryLimit, queryText, readBody } from '../input.js';
import { paged, streamText } from '../output.js';
import { scriptRoutes } from './scripts.js';
import { transactionRoutes } from './transactions.js';

export const sessionRoutes = new Hono<ApiEnv>()
  .post('/:id/close', async (c) => c.json(await closeSession(c.var.runtime, c.var.actor, pathId(c))))

  .post('/:id/continue', async (c) => c.json({ id: await keepRecording(c.var.runtime, c.var.actor, pathId(c)) }))

  // Without a daemon, each route from here on first finishes what a process that died has left.
  .use(async (c, next) => {
    await finishInterruptedActions(c.var.runtime);
    await resumeSessions(c.var.runtime);
    await next();
  })

  .route('/', transactionRoutes)
  .route('/', scriptRoutes)

  .get('/', async (c) => {
    const limit = queryLimit(c);
    const found = await listSessions(c.var.runtime.store, {
      connector: queryText(c, 'connector'),
      state: queryText(c, 'state'),
      caught: queryFlag(c, 'caught'),
      before: queryText(c, 'before'),
      limit: limit + 1,
    });
    const [sessions, next] = paged(found, limit, (session) => session.id);
    return c.json({ sessions, next });
  })

  .post('/', async (c) => {
    const request = await readBody(c, (z) =>
      z.strictObject({
        connector: z.string().optional(),
        label: z.string().nullish(),
        baseline: z.literal(false).optional(),
      }),
    );
    return c.json(await openSession(c.var.runtime, c.var.actor, request), 201);
  })

  .post('/past', async (c) => {
    const request = await readBody(c, (z) =>
      z.strictObject({
        connector: z.string().optional(),
        label: z.string().nullish(),
        from: z.string(),
        to: z.string().optional(),
      }),
    );
    const { sealPastSession } = await import('../../observe/past.js');
    return c.json(await sealPastSession(c.var.runtime, c.var.actor, request), 201);
  })

  .get('/:id', async (c) => {
    const { store } = c.var.runtime;
    if (queryChoice(c, 'transactions', ['all'])) return streamText(streamSession(store, pathId(c)), 'application/json');
    return c.json(await readSession(store, pathId(c)));
  })

  .post('/:id/purge', async (c) => c.json(await purgeSession(c.var.runtime.store, pathId(c), c.var.actor)));
