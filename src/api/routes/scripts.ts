import { type Context, Hono } from 'hono';
import { probeBeforePlanning } from '../../observe/sessions.js';
import { type ScriptRequest, streamScript } from '../../store/scripts.js';
import type { ApiEnv } from '../context.js';
import { pathId, queryFlag, queryTables, queryUndoOptions } from '../input.js';
import { streamText } from '../output.js';

const SCRIPTS: Record<string, (c: Context) => ScriptRequest> = {
  undo: (c) => ({ kind: 'undo', options: queryUndoOptions(c) }),
  check: (c) => ({ kind: 'undo', options: { ...queryUndoOptions(c), check: true } }),
  rescue: (c) => ({
    kind: 'rescue',
    options: { tables: queryTables(c), without_sensitive: queryFlag(c, 'without_sensitive') },
  }),
};

/** A session's SQL scripts. The Console offers the same routes as its downloads. */
export const scriptRoutes = new Hono<ApiEnv>();

for (const [name, requestOf] of Object.entries(SCRIPTS)) {
  scriptRoutes.get(`/:id/${name}.sql`, async (c) => {
    const request = requestOf(c);
    const id = await probeBeforePlanning(c.var.runtime, pathId(c));
    const script = await streamText(streamScript(c.var.runtime.store, id, request), 'application/sql');
    script.headers.set('content-disposition', `attachment; filename="${name}-${id}.sql"`);
    return script;
  });
}
