import { hash } from 'node:crypto';
import type pg from 'pg';
import type { ReservedSql } from 'postgres';
import { errorMessage, Failure } from '../config/errors.js';
import { Markers } from '../decoder/markers.js';
import type { Runtime } from '../observe/runtime.js';
import { probeBeforePlanning } from '../observe/sessions.js';
import { type Action, readAction } from '../store/actions.js';
import type { Refusal } from '../store/scripts.js';
import { locateSession } from '../store/sessions.js';
import { Store } from '../store/store.js';
import { settleAction } from './settle.js';
import { NOTHING_SKIPPED, type SkippedRow, Stopped, UndoTransaction } from './transaction.js';
import { openWriteConnection } from './write-connection.js';

const PATIENCE_MS = 30_000;

export interface CountersignedAction extends Action {
  /** The first 10,000 rows that were skipped. They hold row keys, so they are given here and kept nowhere. */
  skipped_rows: SkippedRow[];
}

/** Everything up to the COMMIT. `runner` is the store connection that holds the action's lock. */
async function prepare(store: Store, runner: ReservedSql, writer: pg.Client, { id, options }: Action) {
  const refusal = await store.value<Refusal | null>(runner`SELECT stage_action(${id})`);
  if (refusal) throw new Stopped(refusal.reasons, 'refused', refusal.message, refusal.hint);
  const transaction = await UndoTransaction.begin(writer, await Markers.load(store));
  const script = runner<{ piece: string }[]>`SELECT piece FROM gate_script WHERE part = 'body' ORDER BY n`;
  for await (const rows of script.cursor(4)) for (const { piece } of rows) await transaction.run(piece);
  const skipped = options.skip_conflicts ? await transaction.skipped() : NOTHING_SKIPPED;
  const markerHash = hash('sha256', transaction.marker, 'buffer');
  await runner`
    SELECT enter_in_ledger(${id}, ${transaction.xid}::text::xid8, ${markerHash}, ${skipped.numbers}::text::bigint[])`;
  return { transaction, skipped };
}

/** Runs an action that has just been countersigned. Returns the rows it skipped. */
async function execute(store: Store, runner: ReservedSql, writer: pg.Client, action: Action): Promise<SkippedRow[]> {
  const { transaction, skipped } = await prepare(store, runner, writer, action).catch(async (error: unknown) => {
    await writer.end();
    const stopped = Stopped.by(error);
    // If the store is away, the next command finds the action interrupted, which is as true.
    await store.sql`SELECT fail_action(${action.id}, ${stopped.causes}::text[])`.catch(() => undefined);
    throw stopped;
  });
  const isCommitted = await transaction.commit();
  await writer.end();
  // The decoder notes the same when it sees the marker, so this matters only if the log is lost.
  if (isCommitted) await runner`UPDATE action SET committed = true WHERE id = ${action.id}`.catch(() => undefined);
  return skipped.rows;
}

/**
 * Countersigns a pending action, runs it and waits for its verdict. A refusal or a conflict is recorded and thrown.
 * With a decoder that gets nowhere, the action comes back still running.
 */
export async function countersign(runtime: Runtime, actor: string, wanted: string): Promise<CountersignedAction> {
  const { store } = runtime;
  const action = await readAction(store, wanted);
  const { id, session } = action;
  await store.sql`SELECT require_countersigner(find_action(${id}), ${actor})`;
  const { connector } = await locateSession(store, session);
  const writer = await openWriteConnection(connector);
  // Not from the shared pool: closing it is what frees the lock and the staged script.
  const own = new Store(store.connection);
  let runner: ReservedSql | undefined;
  try {
    await probeBeforePlanning(runtime, session);
    const sql = (runner = await own.sql.reserve());
    await sql`SELECT countersign_action(${id}, ${actor})`;
    const skipped_rows = await execute(store, sql, writer, action);
    try {
      await settleAction(runtime, connector, () => store.value(sql`SELECT settle_action(${id})`), PATIENCE_MS);
      return { ...(await readAction(store, id)), skipped_rows };
    } catch (cause) {
      const problem = `The undo may have committed, and could not be checked yet: ${errorMessage(cause)}`;
      throw new Failure('unavailable', problem, `"deedglass gate show ${id}" will tell how it ended.`, { cause });
    }
  } finally {
    runner?.release();
    await Promise.all([writer.end(), own.close()]);
  }
}
