import { Hono } from 'hono';
import { closeSession, openSession, probeBeforePlanning, resumeSessions } from '../../observe/sessions.js';
import { purgeSession } from '../../store/records.js';
import {
  chooseTransactions,
  keepWriters,
  listSessions,
  pageTransactions,
  readSession,
  streamSession,
  streamUndoSql,
} from '../../store/sessions.js';
import type { ApiEnv } from '../context.js';
import {
  pathId,
  queryChoice,
  queryFlag,
  queryNumber,
  queryTables,
  queryText,
  queryUndoOptions,
  readBody,
} from '../input.js';
import { paged, streamText } from '../output.js';

const MAX_PAGE = 1000;

export const sessionRoutes = new Hono<ApiEnv>()
  .post('/:id/close', async (c) => c.json(await closeSession(c.var.runtime, c.var.actor, pathId(c))))

  .use(async (c, next) => {
    await resumeSessions(c.var.runtime);
    await next();
  })

  .get('/', async (c) => {
    const limit = queryNumber(c, 'limit', 1, MAX_PAGE) ?? 50;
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

  .get('/:id', async (c) => {
    const { store } = c.var.runtime;
    if (queryChoice(c, 'transactions', ['all'])) return streamText(streamSession(store, pathId(c)), 'application/json');
    return c.json(await readSession(store, pathId(c)));
  })

  .get('/:id/transactions', async (c) => {
    const limit = queryNumber(c, 'limit', 1, MAX_PAGE) ?? 50;
    const found = await pageTransactions(c.var.runtime.store, pathId(c), {
      largestFirst: queryChoice(c, 'order', ['commit', 'largest']) === 'largest',
      after: queryText(c, 'after'),
      limit: limit + 1,
      changes: queryNumber(c, 'changes', 0, 100) ?? 0,
      tables: queryTables(c),
    });
    const [transactions, next] = paged(found, limit, (transaction) => transaction.id);
    return c.json({ transactions, next });
  })

  .post('/:id/exclude', async (c) => {
    const request = await readBody(c, (z) => {
      const ids = z.array(z.string()).min(1);
      return z.union([
        z.strictObject({ transactions: ids }).transform(({ transactions }) => ['exclude', transactions] as const),
        z.strictObject({ all_except: ids }).transform(({ all_except }) => ['all_except', all_except] as const),
        z.strictObject({ all_except_caught: z.literal(true) }).transform(() => ['all_except_caught', []] as const),
      ]);
    });
    return c.json(await chooseTransactions(c.var.runtime.store, pathId(c), c.var.actor, request[0], [...request[1]]));
  })

  .post('/:id/exclude-other-writers', async (c) => {
    const writers = await readBody(c, (z) => {
      const names = z.array(z.string()).default([]);
      return z.strictObject({ roles: names, applications: names });
    });
    return c.json(await keepWriters(c.var.runtime.store, pathId(c), c.var.actor, writers));
  })

  .post('/:id/include', async (c) => {
    const { transactions } = await readBody(c, (z) => z.strictObject({ transactions: z.array(z.string()).min(1) }));
    return c.json(await chooseTransactions(c.var.runtime.store, pathId(c), c.var.actor, 'include', transactions));
  })

  .post('/:id/purge', async (c) => c.json(await purgeSession(c.var.runtime.store, pathId(c), c.var.actor)))

  .on('GET', ['/:id/undo.sql', '/:id/check.sql'], async (c) => {
    const options = { ...queryUndoOptions(c), check: c.req.path.endsWith('/check.sql') };
    const id = await probeBeforePlanning(c.var.runtime, pathId(c));
    return streamText(streamUndoSql(c.var.runtime.store, id, options), 'application/sql');
  });
