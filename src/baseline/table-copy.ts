import pg from 'pg';
import { to as copyTo } from 'pg-copy-streams';
import { type Connection, explainConnectionError, openClient } from '../config/connection.js';
import { errorCode, errorMessage, Failure } from '../config/errors.js';
import { type Layout, layOut, type WatchedTable } from '../decoder/layouts.js';
import { dumpDefinitions } from '../source/pg-dump.js';
import { watchedSql } from '../source/watched-sql.js';
import { PINNED_SETTINGS, witnessConnection } from '../source/witness.js';
import { type Check, type Definition, listDefinitions } from './definitions.js';

/** With row_security off, a policy that would hide rows raises an error instead. */
const COPY_SESSION = { ...PINNED_SETTINGS, row_security: 'off', lock_timeout: '10s' };

/** See sql/watched/baseline.sql. */
interface Described {
  relid: number;
  partitioned: boolean;
  depth: number;
  columns: { name: string; generated_sql?: string }[];
  checks: Check[];
}

export interface CopiedTable extends Described, Pick<WatchedTable, 'name' | 'root' | 'schema_name'> {
  layout: Layout;
}

/** One snapshot of the watched tables. Until it is closed they can be written, but not altered or truncated. */
export class TableCopy {
  tables: CopiedTable[] = [];
  /** As pg_current_snapshot() prints it. */
  snapshot = '';
  readonly #closed = new AbortController();

  private constructor(
    private readonly connectorName: string,
    private readonly connection: Connection,
    private readonly client: pg.Client,
  ) {}

  static async connect(connectorName: string): Promise<TableCopy> {
    const connection = witnessConnection(connectorName);
    const client = await openClient(connection, COPY_SESSION).catch((error: unknown) => {
      throw explainConnectionError(error, connection);
    });
    return new TableCopy(connectorName, connection, client);
  }

  /** The locks come before the first query, which takes the snapshot: TRUNCATE and rewrites ignore snapshots. */
  async begin(watched: WatchedTable[]): Promise<void> {
    await this.#query('BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY');
    await this.#query(`LOCK TABLE ${watched.map(({ name }) => `ONLY ${name}`).join(', ')} IN ACCESS SHARE MODE`);
    const [taken] = await this.#query<{ snapshot: string }>('SELECT pg_current_snapshot()::text AS snapshot');
    this.snapshot = taken?.snapshot ?? '';
    const byRelid = new Map(watched.map((table) => [table.relid, table]));
    const describe = watchedSql('baseline');
    this.tables = (await this.#query<Described>(describe, [[...byRelid.keys()]])).flatMap((described) => {
      const table = byRelid.get(described.relid);
      if (!table) return [];
      const stored = described.columns.filter((column) => !column.generated_sql).map(({ name }) => name);
      const { name, root, schema_name } = table;
      return [{ ...described, name, root, schema_name, layout: layOut(table, stored) }];
    });
  }

  /** The table's rows in COPY's text format. */
  async *read({ name, layout }: CopiedTable): AsyncGenerator<Buffer> {
    const columns = layout.whole.columns.map(pg.escapeIdentifier).join(', ');
    try {
      yield* this.client.query(copyTo(`COPY (SELECT ${columns} FROM ONLY ${name}) TO STDOUT`)) as AsyncIterable<Buffer>;
    } catch (error) {
      throw this.#explain(error);
    }
  }

  /** Starts pg_dump in this snapshot. The function that it gives waits for it, and needs the connection idle. */
  async startDump(): Promise<() => Promise<{ definitions: Definition[]; lacking: string | null }>> {
    const [facts] = await this.#query<{ major: number; snapshot: string; leaveOut: string[] }>(
      `SELECT current_setting('server_version_num')::int / 10000 AS major, pg_export_snapshot() AS snapshot, ARRAY(
         SELECT format('"%s"."%s"', replace(nspname, '"', '""'), replace(relname, '"', '""'))
         FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
         WHERE relkind IN ('r', 'p') AND c.oid <> ALL ($1) AND nspname !~ '^(pg_|information_schema$|deedglass($|_))') AS "leaveOut"`,
      [this.tables.map(({ relid }) => relid)],
    );
    if (!facts) throw new Error('The server described nothing.');
    const dumping = dumpDefinitions(this.connection, { ...facts, signal: this.#closed.signal });
    return async () => {
      const { entries, lacking } = await dumping;
      return { definitions: await listDefinitions(this.client, entries, this.tables, this.connection.user), lacking };
    };
  }

  /** Throws if the connection, and with it the locks, was lost. */
  async commit(): Promise<void> {
    await this.#query('COMMIT');
  }

  async close(): Promise<void> {
    this.#closed.abort();
    await this.client.end();
  }

  async #query<Row extends pg.QueryResultRow>(text: string, values?: unknown[]): Promise<Row[]> {
    try {
      return (await this.client.query<Row>(text, values)).rows;
    } catch (error) {
      throw this.#explain(error);
    }
  }

  #explain(error: unknown): unknown {
    const problem = `The baseline of ${this.connectorName} cannot be copied: ${errorMessage(error)}.`;
    const otherwise = 'or pass --no-baseline to go on without one.';
    if (errorCode(error) === '42501') {
      const init = `deedglass connector postgres init --name ${this.connectorName} --url URL`;
      return new Failure('usage', problem, `Run "${init}" to let it read every row, ${otherwise}`);
    }
    if (['55P03', '40P01', '42P01'].includes(errorCode(error) ?? '')) {
      return new Failure('state', problem, `Try again when no table is being altered, ${otherwise}`);
    }
    return explainConnectionError(error, this.connection);
  }
}
