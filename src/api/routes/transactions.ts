import { Hono } from 'hono';
import { nextTransactions } from '../../observe/live.js';
import { chooseTransactions, keepWriters, pageTransactions } from '../../store/sessions.js';
import type { ApiEnv } from '../context.js';
import { pathId, queryChoice, queryLimit, queryNumber, queryTables, queryText, readBody } from '../input.js';
import { paged } from '../output.js';

const LIVE_PAGE = 200;

export const transactionRoutes = new Hono<ApiEnv>()
  .get('/:id/transactions', async (c) => {
    const limit = queryLimit(c);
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

  .get('/:id/live', async (c) =>
    c.json(
      await nextTransactions(c.var.runtime, pathId(c), {
        after: queryText(c, 'after'),
        limit: LIVE_PAGE,
        changes: queryNumber(c, 'changes', 0, 100) ?? 0,
        tables: queryTables(c),
      }),
    ),
  )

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
  });
