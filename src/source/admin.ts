import { setTimeout as sleep } from 'node:timers/promises';
import type { Sql } from 'postgres';
import { type Connection, explainConnectionError, openPool } from '../config/connection.js';
import { errorCode, errorMessage, Failure } from '../config/errors.js';
import type { TableName } from '../config/settings.js';
import type { Step } from './steps.js';
import { watchedSql } from './watched-sql.js';
import { PINNED_SETTINGS } from './witness.js';

/** An application's statements queue behind ours for no longer than this. */
const LOCK_TIMEOUT = '500ms';
const LOCK_PATIENCE_MS = 30_000;
const RETRIED = ['55P03', '40P01', '55006'];

/** See sql/watched/server.sql. */
export interface ServerFacts {
  major: number;
  systemId: string;
  isStandby: boolean;
  lsn: string | null;
  database: string;
  encoding: string;
  settings: Partial<Record<string, string>>;
  role: Record<
    'isSuperuser' | 'createsRoles' | 'createsDatabases' | 'replicates' | 'createsHere' | 'hasRdsReplication',
    boolean
  > & { name: string };
  roles: Partial<Record<string, { memberOf: string[]; isOurs: boolean; canGrant: boolean }>>;
  storeOwner: string | null;
  schemaOwner: string | null;
  slotCount: number;
  slot: { database: string; plugin: string; lsn: string | null; isLost: boolean } | null;
  publication: { isComplete: boolean; owner: string; isOurs: boolean; tables: string[] } | null;
}

/** See sql/watched/tables.sql. Names are quoted. */
export interface TableFacts {
  relid: number;
  schema_name: string;
  table_name: string;
  name: string;
  root: string;
  lineage: string[];
  kind: string;
  is_logged: boolean;
  owner: string;
  is_ours: boolean;
  bytes: number;
  columns: string[];
  generated: string[];
  virtual: string[];
  original_identity: string | null;
  published: 'whole' | 'filtered' | null;
  other_publications: { name: string; lists_columns: boolean; skips_generated: boolean | null }[];
}

/** The privileged connection of init and remove. Its URL is never stored. */
export class Admin {
  readonly sql: Sql;

  constructor(
    readonly connection: Connection,
    private readonly onProgress: (message: string) => void,
  ) {
    this.sql = openPool(connection, { ...PINNED_SETTINGS, lock_timeout: LOCK_TIMEOUT });
  }

  async serverFacts(slot = '', publication = ''): Promise<ServerFacts> {
    const [row] = await this.sql
      .unsafe<{ jsonb_build_object: ServerFacts }[]>(watchedSql('server'), [slot, publication])
      .catch((error: unknown) => {
        throw explainConnectionError(error, this.connection);
      });
    if (!row) throw new Error('The server described nothing.');
    return row.jsonb_build_object;
  }

  tableFacts(tables: TableName[], publication: string): Promise<TableFacts[]> {
    return this.sql.unsafe<TableFacts[]>(watchedSql('tables'), [JSON.stringify(tables), publication]);
  }

  /** Runs each step as one transaction. One that needs a busy lock backs off and tries again. */
  async run(steps: Step[]): Promise<void> {
    for (const step of steps) {
      const startedAt = Date.now();
      const watch = setInterval(() => void this.#reportBlockers(step), 3000);
      try {
        while (!(await this.#attempt(step, Date.now() - startedAt > LOCK_PATIENCE_MS))) await sleep(500);
      } finally {
        clearInterval(watch);
      }
    }
  }

  async close(): Promise<void> {
    await this.sql.end({ timeout: 1 });
  }

  async #attempt(step: Step, isLast: boolean): Promise<boolean> {
    try {
      await this.sql.unsafe(step.sql).simple();
      return true;
    } catch (error) {
      const isBusy = RETRIED.includes(errorCode(error) ?? '');
      if (isBusy && !isLast) return false;
      throw new Failure(
        'failed',
        `Could not ${step.purpose}: ${errorMessage(error)}.`,
        `${isBusy ? 'Let the transactions that hold it finish' : 'Put that right'}, then run the same command again: it carries on from here.`,
        { cause: error },
      );
    }
  }

  async #reportBlockers(step: Step): Promise<void> {
    const observer = openPool(this.connection, {});
    const blockers = await observer<{ who: string }[]>`
      SELECT concat('pid ', pid, ' (', concat_ws(', ', usename, nullif(application_name, ''),
               'open for ' || date_trunc('second', now() - xact_start)), ')') AS who
      FROM pg_stat_activity
      WHERE pid IN (SELECT unnest(pg_blocking_pids(pid)) FROM pg_stat_activity WHERE application_name = 'deedglass')
         OR pid IN (SELECT pid FROM pg_locks WHERE granted AND relation = ${step.relid ?? 0})
      ORDER BY xact_start LIMIT 5`.catch(() => []);
    await observer.end();
    if (blockers.length > 0)
      this.onProgress(`Waiting to ${step.purpose}, for ${blockers.map(({ who }) => who).join(', ')}`);
  }
}
