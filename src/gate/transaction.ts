import type pg from 'pg';
import { errorCode, errorMessage, Failure } from '../config/errors.js';
import { MARKER_PREFIX, type Markers } from '../decoder/markers.js';

/** A conflict's message names row keys. Caught on the server and returned, it stays out of the server's log. */
const CREATE_CATCHER = `
  CREATE FUNCTION pg_temp.deedglass_try(statement text, OUT code text, OUT message text, OUT detail text)
  LANGUAGE plpgsql AS $$ BEGIN
    EXECUTE statement;
  EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS code = RETURNED_SQLSTATE, message = MESSAGE_TEXT, detail = PG_EXCEPTION_DETAIL;
  END $$`;

const NEVER_ASYNCHRONOUS = `
  SELECT pg_catalog.set_config('synchronous_commit', 'local', true)
  WHERE pg_catalog.current_setting('synchronous_commit') = 'off'`;

const INSUFFICIENT_PRIVILEGE = '42501';
const ASK_AGAIN = 'then ask for the undo again.';

/** A run that ended before its COMMIT. `causes` go into the record, and the message only to the caller. */
export class Stopped extends Failure {
  constructor(
    readonly causes: string[],
    ...failure: ConstructorParameters<typeof Failure>
  ) {
    super(...failure);
  }

  static by(error: unknown): Stopped {
    if (error instanceof Stopped) return error;
    const [code = 'error', message] = [errorCode(error), errorMessage(error)];
    const reason = code.startsWith('DU') ? /^\[(\w+)\]/.exec(message)?.[1] : undefined;
    if (reason) {
      const hint = `Settle what stands in the way, exclude those transactions or add --skip-conflicts; ${ASK_AGAIN}`;
      return new Stopped([reason], 'refused', message, hint);
    }
    const fix = code === INSUFFICIENT_PRIVILEGE ? "Give the Gate a connection as the tables' owner" : 'Put that right';
    return new Stopped(
      [code],
      'failed',
      `The undo stopped, and nothing was changed: ${message}`,
      `${fix}, ${ASK_AGAIN}`,
    );
  }
}

export interface SkippedRow {
  table: string;
  key: string;
  problem: string;
}

export interface Skipped {
  /** The plan's numbers of all the skipped rows, as an array literal. */
  numbers: string;
  /** The first of them. */
  rows: SkippedRow[];
}

export const NOTHING_SKIPPED: Skipped = { numbers: '{}', rows: [] };

const READ_SKIPPED = `
  SELECT (SELECT coalesce(array_agg(DISTINCT n), '{}')::text FROM pg_temp.undo_conflicts) AS numbers,
         (SELECT coalesce(json_agg(listed), '[]') FROM (
            SELECT table_name AS "table", left(key, 200) AS key, problem FROM pg_temp.undo_conflicts ORDER BY 1, n LIMIT 10000
          ) listed) AS rows`;

/** The undo's one transaction on the watched database. */
export class UndoTransaction {
  private constructor(
    private readonly writer: pg.Client,
    readonly xid: string,
    readonly marker: string,
  ) {}

  /** The marker goes first, so that the decoder knows the transaction before it sees any of its rows. */
  static async begin(writer: pg.Client, markers: Markers): Promise<UndoTransaction> {
    await writer.query('BEGIN ISOLATION LEVEL READ COMMITTED');
    const { rows } = await writer.query<{ xid: string }>('SELECT pg_catalog.pg_current_xact_id()::text AS xid');
    const xid = rows[0]?.xid ?? '';
    const marker = markers.create(Number(BigInt.asUintN(32, BigInt(xid))));
    await writer.query('SELECT pg_catalog.pg_logical_emit_message(true, $1::text, $2::text)', [MARKER_PREFIX, marker]);
    await writer.query(`${NEVER_ASYNCHRONOUS}; ${CREATE_CATCHER}`);
    return new UndoTransaction(writer, xid, marker);
  }

  /** Only the checks are caught: each catch is a subtransaction, and hundreds of those slow the whole server. */
  async run(piece: string): Promise<void> {
    if (!/^\s*DO\b/.test(piece)) {
      await this.writer.query(piece);
      return;
    }
    const { rows } = await this.writer.query<{ code: string | null; message: string; detail: string }>(
      'SELECT * FROM pg_temp.deedglass_try($1)',
      [piece],
    );
    const { code, message, detail } = rows[0] ?? {};
    if (code) throw Object.assign(new Error([message, detail].filter(Boolean).join('\n')), { code });
  }

  /** What a script that skips conflicts has left as it was. */
  async skipped(): Promise<Skipped> {
    return (await this.writer.query<Skipped>(READ_SKIPPED)).rows[0] ?? NOTHING_SKIPPED;
  }

  /** False if the server's answer was lost or was an error. Only the log can then tell what happened. */
  commit(): Promise<boolean> {
    return this.writer.query('COMMIT').then(
      ({ command }) => command === 'COMMIT',
      () => false,
    );
  }
}
