import { Hono } from 'hono';
import { listKeys, revokeKey } from '../../store/keys.js';
import type { ApiEnv } from '../context.js';
import { pathId } from '../input.js';

/** No route makes a key: one admin could then mint the second signature that the Gate asks for. */
export const keyRoutes = new Hono<ApiEnv>()
  .get('/', async (c) => c.json({ keys: await listKeys(c.var.runtime.store) }))
  .post('/:id/revoke', async (c) => c.json(await revokeKey(c.var.runtime.store, c.var.actor, pathId(c))));
