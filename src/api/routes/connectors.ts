import { Hono } from 'hono';
import { readHealth } from '../../store/connectors.js';
import type { ApiEnv } from '../context.js';

export const connectorRoutes = new Hono<ApiEnv>().get('/', async (c) =>
  c.json({ connectors: await readHealth(c.var.runtime.store) }),
);
