import pg from 'pg';
import type { Connection } from '../config/connection.js';
import { formatIdentifier } from '../config/names.js';
import type { Settings } from '../config/settings.js';
import type { Connector, Plugin } from '../store/connectors.js';
import type { ServerFacts, TableFacts } from './admin.js';
import { type AttributionPlan, stampTable } from './attribution.js';
import { changePluginSteps } from './plugin.js';
import { passwordClause, present, type Step } from './steps.js';

export const WITNESS_ROLE = 'deedglass_witness';

export function slotName(connector: string): string {
  return `deedglass_${connector.replaceAll('-', '_')}`;
}

/** All that init knows about the watched database before it changes anything. */
export interface Setup {
  name: string;
  /** The name of both the slot and the publication. */
  slot: string;
  plugin: Plugin;
  settings: Settings;
  /** In MB. Undefined leaves the server's setting alone. */
  walLimit: number | 'none' | undefined;
  login: Connection;
  server: ServerFacts;
  tables: TableFacts[];
  attribution: AttributionPlan;
  /** The grants that witness.observe.baseline needs, or no longer does. */
  baselineSteps?: Step[];
  /** The connector as the store knows it from an earlier init. */
  existing: (Connector & { is_stuck: boolean; position: string | null }) | undefined;
}

/** Only leaves are published: through their root, a partition's TRUNCATE would not be sent. */
export function leaves({ tables }: Setup): TableFacts[] {
  return tables.filter((table) => table.kind === 'r' && table.is_logged);
}

export function needsSlot({ server, existing }: Setup): boolean {
  const { slot } = server;
  return !slot || slot.isLost || !server.publication || existing?.is_stuck === true;
}

export function createLoginSql({ login, server }: Setup): string {
  const role = formatIdentifier(login.user);
  const password = passwordClause(login.password);
  return server.role.hasRdsReplication && !server.role.replicates
    ? `CREATE ROLE ${role} LOGIN ${password}; GRANT rds_replication TO ${role};`
    : `CREATE ROLE ${role} LOGIN REPLICATION ${password};`;
}

export function walLimitSql(megabytes: number): string {
  return `ALTER SYSTEM SET max_slot_wal_keep_size = '${megabytes}MB';`;
}

function roleSteps(setup: Setup): Step[] {
  const { server, login } = setup;
  const role = formatIdentifier(login.user);
  const statements = present<string>(
    !server.roles[WITNESS_ROLE] && `CREATE ROLE ${WITNESS_ROLE} NOLOGIN;`,
    !server.roles[login.user] && createLoginSql(setup),
    !server.roles[login.user]?.memberOf.includes(WITNESS_ROLE) && `GRANT ${WITNESS_ROLE} TO ${role};`,
    `GRANT CONNECT ON DATABASE ${formatIdentifier(server.database)} TO ${role};`,
  );
  return statements.map((sql) => ({ purpose: "create the connector's role", sql }));
}

function publicationSteps(setup: Setup): Step[] {
  const { slot, server } = setup;
  // On 18, full images of a table with a stored generated column need this, or the application's updates fail.
  const generated = server.major >= 18 ? ', publish_generated_columns = stored' : '';
  const options = `(publish = 'insert, update, delete, truncate', publish_via_partition_root = false${generated})`;
  const wanted = new Set(leaves(setup).map((table) => table.name)).add(stampTable(slot));
  const statements = present<string>(
    !server.publication && `CREATE PUBLICATION ${slot} WITH ${options};`,
    server.publication?.isComplete === false && `ALTER PUBLICATION ${slot} SET ${options};`,
    ...(server.publication?.tables ?? []).map(
      (name) => !wanted.has(name) && `ALTER PUBLICATION ${slot} DROP TABLE ONLY ${name};`,
    ),
  );
  return statements.map((sql) => ({ purpose: 'set up the publication', sql }));
}

/**
 * Full images come first and in the same transaction, because a published table without a key refuses updates.
 * The lock waits for open writers, whose rows would otherwise never be sent.
 */
function tableStep({ slot }: Setup, table: TableFacts): Step | undefined {
  const isFull = table.original_identity === 'FULL';
  if (isFull && table.published === 'whole') return undefined;
  const sql = present<string>(
    isFull
      ? `DO ${pg.escapeLiteral(`BEGIN LOCK TABLE ONLY ${table.name} IN SHARE MODE; END`)};`
      : `ALTER TABLE ONLY ${table.name} REPLICA IDENTITY FULL;`,
    table.published === 'filtered' && `ALTER PUBLICATION ${slot} DROP TABLE ONLY ${table.name};`,
    table.published !== 'whole' && `ALTER PUBLICATION ${slot} ADD TABLE ONLY ${table.name};`,
  ).join(' ');
  return { purpose: `cover ${table.name}`, sql, relid: table.relid };
}

export function dropSlotStep(slot: string): Step {
  const where = `FROM pg_replication_slots WHERE slot_name = '${slot}'`;
  return {
    purpose: 'drop the replication slot',
    sql: `SELECT pg_drop_replication_slot(slot_name) ${where};`,
  };
}

function slotSteps(setup: Setup): Step[] {
  const { slot, plugin, server, walLimit } = setup;
  const failover = server.major >= 17 ? ', failover => true' : '';
  const purpose = 'create the replication slot';
  const limits = typeof walLimit === 'number' && String(walLimit) !== server.settings.max_slot_wal_keep_size;
  return present<Step>(
    limits && { purpose: 'limit retained WAL', sql: walLimitSql(walLimit) },
    limits && { purpose: 'limit retained WAL', sql: 'SELECT pg_reload_conf();' },
    ...(needsSlot(setup) ? [server.slot && dropSlotStep(slot)] : changePluginSteps(setup)),
    // This waits for running transactions, and holds up none of them.
    needsSlot(setup) && {
      purpose,
      sql: `SET lock_timeout = 0; SELECT pg_create_logical_replication_slot('${slot}', '${plugin}'${failover}); RESET lock_timeout;`,
    },
  );
}

/** What is left to do on the watched database. The publication has to exist before the slot does. */
export function setupSteps(setup: Setup): Step[] {
  const tables = present(...leaves(setup).map((table) => tableStep(setup, table)));
  return [
    ...roleSteps(setup),
    ...(setup.baselineSteps ?? []),
    ...publicationSteps(setup),
    ...tables,
    ...setup.attribution.steps,
    ...slotSteps(setup),
  ];
}
