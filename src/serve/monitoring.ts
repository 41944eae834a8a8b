import { Hono } from 'hono';
import { Counter, Gauge, Registry } from 'prom-client';
import type { Runtime } from '../observe/runtime.js';
import { type Health, readHealth } from '../store/connectors.js';

/** A monitor has to get its answer from a daemon whose store hangs. */
const STORE_TIMEOUT_MS = 4000;

function epochSeconds(time: string | null): number | null {
  return time === null ? null : Date.parse(time) / 1000;
}

/** A name that ends in _total is a counter. */
const METRICS: [name: string, help: string, read: (health: Health) => number | boolean | null][] = [
  ['decoder_running', '1 while some process holds the decoder lock.', (h) => h.decoder_running],
  ['coverage_faults', 'Reasons why changes are not being recorded.', (h) => h.faults.length],
  ['lag_bytes', 'WAL between the stored position and the last probe.', (h) => h.lag_bytes],
  ['retained_wal_bytes', 'WAL that the slot held back at the last probe.', (h) => h.retained_wal_bytes],
  ['last_probe_timestamp_seconds', 'When the watched server last answered.', (h) => epochSeconds(h.last_probe_at)],
  ['last_stored_timestamp_seconds', 'When the stored position last moved.', (h) => epochSeconds(h.last_stored_at)],
  ['transactions_total', 'Transactions stored.', (h) => h.transactions_stored],
  ['changes_total', 'Row changes stored.', (h) => h.changes_stored],
  ['store_bytes', 'Size of what is stored, as decoder.max_store_size counts it.', (h) => h.store_bytes],
  ['open_sessions', 'Sessions that are open.', (h) => h.open_sessions],
  ['closing_sessions', 'Sessions that wait for the decoder.', (h) => h.closing_sessions],
];

function registryOf(connectors: Health[] | undefined): Registry {
  const registry = new Registry();
  const registers = [registry];
  new Gauge({ name: 'deedglass_store_up', help: '1 if the store answered.', registers }).set(connectors ? 1 : 0);
  for (const [name, help, read] of METRICS) {
    const options = { name: `deedglass_${name}`, help, labelNames: ['connector'], registers };
    const metric = name.endsWith('_total') ? new Counter(options) : new Gauge(options);
    for (const health of connectors ?? []) {
      const value = read(health);
      if (value !== null) metric.inc({ connector: health.connector }, Number(value));
    }
  }
  return registry;
}

/** /healthz and /metrics. They need no key, so they show connector names and numbers, and nothing else. */
export function monitoringRoutes(runtime: Runtime): Hono {
  let reading: Promise<Health[] | undefined> | undefined;
  // Callers share one query, so that no number of them can take the pool from the recorders.
  const read = () =>
    (reading ??= readHealth(runtime.store, AbortSignal.timeout(STORE_TIMEOUT_MS))
      .catch(() => undefined)
      .finally(() => (reading = undefined)));

  const routes = new Hono();
  routes
    .get('/healthz', async (c) => {
      const connectors = await read();
      if (!connectors) return c.json({ status: 'store_unavailable' }, 503);
      return c.json({ status: 'ok' });
    })
    .get('/metrics', async (c) => {
      const registry = registryOf(await read());
      return c.text(await registry.metrics(), 200, { 'content-type': registry.contentType });
    });
  return routes;
}
