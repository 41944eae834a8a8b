import { setTimeout as sleep } from 'node:timers/promises';
import { formatSize } from '../../config/units.js';
import { plural } from '../../config/wording.js';
import { type Connector, type Health, readHealth } from '../../store/connectors.js';
import type { Store } from '../../store/store.js';
import { type Checklist, initAgain } from './findings.js';

/** Longer than a decoder's longest backoff. */
const DECODER_PATIENCE_MS = 8000;

async function healthOf(store: Store, { name }: Connector): Promise<Health | undefined> {
  return (await readHealth(store)).find((health) => health.connector === name);
}

/** A decoder that works passes a fresh fence in milliseconds, unless it has a backlog. */
async function checkLag(list: Checklist, store: Store, connector: Connector, fence: string): Promise<void> {
  const read = () =>
    store.value<{ behind: number; pulse: string }>(store.sql`
      SELECT json_build_object('behind', ${fence}::pg_lsn - lsn, 'pulse', decoder_pulse(connector_id))
      FROM progress WHERE connector_id = ${connector.id}`);
  const first = await read();
  let last = first;
  for (const deadline = Date.now() + DECODER_PATIENCE_MS; last.behind > 0 && Date.now() < deadline; last = await read())
    await sleep(50);
  const behind = `${formatSize(last.behind)} of WAL behind`;
  if (last.behind <= 0) list.add('ok', 'lag', 'The decoder is running, and has caught up.');
  else if (last.pulse !== first.pulse)
    list.add('warning', 'lag', `The decoder is ${behind}, and is working.`, 'If this grows, watch fewer tables.');
  else list.add('problem', 'lag', `The decoder is ${behind}, and is not moving.`, 'Read the log of "deedglass serve".');
}

function checkStoreSize(list: Checklist, { settings }: Connector, size: number): void {
  const limit = settings.decoder.max_store_size;
  const message = `The store holds ${formatSize(size)}, and decoder.max_store_size is ${formatSize(limit)}.`;
  const fix = 'Drop the frames of old sessions with "deedglass observe purge SESSION", or raise the limit.';
  // Eviction keeps a full store near its limit, so only a store well past it has stopped shedding.
  if (size > 0.9 * limit) list.add(size > 1.1 * limit ? 'problem' : 'warning', 'store_size', message, fix);
  else list.add('ok', 'store_size', message);
}

/** What the store knows. `fence` is that of a probe just taken, if the watched server answered. */
export async function checkRecording(
  list: Checklist,
  store: Store,
  connector: Connector,
  fence: string | undefined,
): Promise<void> {
  const health = await healthOf(store, connector);
  if (!health) return;
  checkStoreSize(list, connector, health.store_bytes ?? 0);
  const fix = initAgain(connector.name);
  const faults = health.faults.map((fault) => ({ problem: `Changes are missed: ${fault}.`, fix }));
  if (fence || faults.length > 0)
    list.expectNone('coverage', faults, `Recording ${plural(health.watched_tables, 'table')}.`);
  if (!health.decoder_running) {
    const message = `No decoder is running, so ${formatSize(health.lag_bytes)} of WAL waits for the next command.`;
    list.add('warning', 'lag', message, 'Run "deedglass serve".');
  } else if (fence && faults.length === 0 && connector.settings.witness.enabled) {
    await checkLag(list, store, connector, fence);
  }
}
