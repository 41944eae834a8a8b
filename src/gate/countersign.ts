import { hash } from 'node:crypto';
import type pg from 'pg';
import type { ReservedSql } from 'postgres';
import { Markers } from '../decoder/markers.js';
import type { Runtime } from '../observe/runtime.js';
import { probeBeforePlanning } from '../observe/sessions.js';
import { type Action, readAction } from '../store/actions.js';
import { connectorById } from '../store/connectors.js';
import { locateSession, type Refusal } from '../store/sessions.js';
import { Store } from '../store/store.js';
import { settleAction } from './settle.js';
import { Stopped, UndoTransaction } from './transaction.js';
import { openWriteConnection } from './write-connection.js';

const PATIENCE_MS = 30_000;

/** Everything up to the COMMIT. `runner` is the store connection that holds the action's lock. */
async function prepare(store: Store, runner: ReservedSql, writer: pg.Client, id: string): Promise<UndoTransaction> {
  const refusal = await store.value<Refusal | null>(runner`SELECT stage_action(${id})`);
  if (refusal) throw new Stopped(refusal.reasons, 'refused', refusal.message, refusal.hint);
  const transaction = await UndoTransaction.begin(writer, await Markers.load(store));
  const script = runner<{ piece: string }[]>`SELECT piece FROM gate_script WHERE part = 'body' ORDER BY n`;
  for await (const rows of script.cursor(4)) for (const { piece } of rows) await transaction.run(piece);
  const { xid, marker } = transaction;
  await runner`SELECT enter_in_ledger(${id}, ${xid}::text::xid8, ${hash('sha256', marker, 'buffer')}, 0)`;
  return transaction;
}

/**
 * Countersigns a pending action, runs it and waits for its verdict. A refusal or a conflict is recorded and thrown.
 * With a decoder that gets nowhere, the action comes back still running.
 */
export async function countersign(runtime: Runtime, actor: string, wanted: string): Promise<Action> {
  const { store } = runtime;
  const { id, session } = await readAction(store, wanted);
  await store.sql`SELECT require_countersigner(find_action(${id}), ${actor})`;
  const connector = await connectorById(store, (await locateSession(store, session)).connector_id);
  const writer = await openWriteConnection(connector);
  // Not from the shared pool: closing it is what frees the lock and the staged script.
  const own = new Store(store.connection);
  try {
    await probeBeforePlanning(runtime, session);
    const runner = await own.sql.reserve();
    try {
      await runner`SELECT countersign_action(${id}, ${actor})`;
      const transaction = await prepare(store, runner, writer, id).catch(async (error: unknown) => {
        await writer.end();
        const stopped = Stopped.by(error);
        // If the store is away, the next command finds the action interrupted, which is as true.
        await store.sql`SELECT fail_action(${id}, ${stopped.causes}::text[])`.catch(() => undefined);
        throw stopped;
      });
      if (await transaction.commit()) await store.sql`UPDATE action SET acknowledged = true WHERE id = ${id}`;
      await writer.end();
      const settle = () => store.value<boolean>(runner`SELECT settle_action(${id})`);
      await settleAction(runtime, connector, settle, PATIENCE_MS);
    } finally {
      runner.release();
    }
  } finally {
    await Promise.all([writer.end(), own.close()]);
  }
  return readAction(store, id);
}
