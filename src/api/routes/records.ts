import { Hono } from 'hono';
import { listRecords } from '../../store/records.js';
import type { ApiEnv } from '../context.js';
import { queryLimit, queryNumber, queryText } from '../input.js';
import { paged, streamText } from '../output.js';

export const recordRoutes = new Hono<ApiEnv>()
  .get('/', async (c) => {
    const limit = queryLimit(c);
    const found = await listRecords(c.var.runtime.store, {
      session: queryText(c, 'session'),
      kind: queryText(c, 'kind'),
      before: queryNumber(c, 'before', 1, Number.MAX_SAFE_INTEGER),
      limit: limit + 1,
    });
    const [records, next] = paged(found, limit, (record) => record.seq);
    return c.json({ records, next });
  })

  .get('/verify', async (c) => {
    const { verifyStore } = await import('../../record/verify.js');
    return c.json(await verifyStore(c.var.runtime.store));
  })

  .get('/export', async (c) => {
    const { exportRecord } = await import('../../record/export.js');
    return streamText(exportRecord(c.var.runtime.store), 'application/jsonl');
  });
