import { Hono } from 'hono';
import { keepRecording } from '../../observe/continuation.js';
import type { ApiEnv } from '../context.js';
import { pathId } from '../input.js';

export const continuationRoutes = new Hono<ApiEnv>().post('/:id/continue', async (c) =>
  c.json({ id: await keepRecording(c.var.runtime, c.var.actor, pathId(c)) }),
);
