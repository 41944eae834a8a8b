import { setTimeout as sleep } from 'node:timers/promises';
import { credentials } from '../config/credentials.js';
import type { Runtime } from '../observe/runtime.js';
import { waitForDecoder } from '../observe/sessions.js';
import { type Connector, connectorById } from '../store/connectors.js';

/** The server may need a moment to notice that a runner has died, and to end its transaction. */
const PAUSES_MS = [0, 100, 600];
const BYSTANDER_PATIENCE_MS = 3000;

/** Has the decoder pass a new fence. False if it cannot. */
async function decodeToNow(runtime: Runtime, connector: Connector, patienceMs: number): Promise<boolean> {
  const { store } = runtime;
  const fence = await runtime.prober(connector).tryProbe();
  if (!fence) return false;
  const isDone = () =>
    store.value<boolean>(store.sql`
      SELECT lsn >= ${fence} OR gate_blindness(connector_id) IS NOT NULL FROM progress WHERE connector_id = ${connector.id}`);
  await waitForDecoder(runtime, connector, { isDone, patienceMs, stopOnFailure: false });
  return isDone();
}

/** Ends a running action as the log says it ended. It stays running while the log cannot say. */
export async function settleAction(
  runtime: Runtime,
  connector: Connector,
  settle: () => Promise<boolean>,
  patienceMs: number,
): Promise<void> {
  if ((await settle()) || !credentials.witnessUrl(connector.name).find()) return;
  for (const pause of PAUSES_MS) {
    await sleep(pause);
    const isCurrent = await decodeToNow(runtime, connector, patienceMs);
    if ((await settle()) || !isCurrent) return;
  }
}

/** Brings each action whose process died to its true end. Safe at any time, from any number of processes. */
export async function finishInterruptedActions(runtime: Runtime): Promise<void> {
  const { store } = runtime;
  const interrupted = await store.sql<{ id: string; connector_id: number }[]>`
    SELECT id, connector_id FROM interrupted_actions()`;
  for (const { id, connector_id } of interrupted) {
    const settle = () => store.value<boolean>(store.sql`SELECT settle_action(${id})`);
    await settleAction(runtime, await connectorById(store, connector_id), settle, BYSTANDER_PATIENCE_MS);
  }
}
