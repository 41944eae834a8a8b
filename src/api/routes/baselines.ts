import { Hono } from 'hono';
import { probeBeforePlanning } from '../../observe/sessions.js';
import { streamUndoSql } from '../../store/sessions.js';
import type { ApiEnv } from '../context.js';
import { pathId, queryFlag, queryTables } from '../input.js';
import { streamText } from '../output.js';

export const baselineRoutes = new Hono<ApiEnv>()
  .get('/baselines', (c) => c.json({ copying: [...c.var.runtime.copying] }))

  .get('/sessions/:id/rescue.sql', async (c) => {
    const options = { tables: queryTables(c), without_sensitive: queryFlag(c, 'without_sensitive') };
    const id = await probeBeforePlanning(c.var.runtime, pathId(c));
    return streamText(streamUndoSql(c.var.runtime.store, id, options, 'rescue'), 'application/sql');
  });
