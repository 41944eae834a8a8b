import { Hono } from 'hono';
import { nextTransactions } from '../../observe/live.js';
import type { ApiEnv } from '../context.js';
import { pathId, queryNumber, queryTables, queryText, readBody } from '../input.js';

const LIVE_PAGE = 200;

export const pastAndLiveRoutes = new Hono<ApiEnv>()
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

  .get('/:id/live', async (c) =>
    c.json(
      await nextTransactions(c.var.runtime, pathId(c), {
        after: queryText(c, 'after'),
        limit: LIVE_PAGE,
        changes: queryNumber(c, 'changes', 0, 100) ?? 0,
        tables: queryTables(c),
      }),
    ),
  );
