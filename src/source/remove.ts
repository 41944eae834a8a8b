import { parseConnection } from '../config/connection.js';
import { credentials } from '../config/credentials.js';
import { Failure } from '../config/errors.js';
import { formatIdentifier } from '../config/names.js';
import type { Connector } from '../store/connectors.js';
import { OWNER_ROLE } from '../store/migrate.js';
import type { Store } from '../store/store.js';
import { Admin } from './admin.js';
import { planAttribution } from './attribution.js';
import { revokeBaselineSteps } from './baseline-setup.js';
import { dropSlotStep, WITNESS_ROLE } from './setup.js';
import { present, type Step } from './steps.js';
import { witnessConnection } from './witness.js';

/**
 * Puts back the replica identity of tables that the connector no longer publishes: all of them, or those named.
 * A table keeps FULL while another connector needs it, or where going back would make a published table refuse updates.
 */
export async function restoreIdentitySteps(
  store: Store,
  admin: Admin,
  connectorId: number,
  publication: string,
  names?: string[],
): Promise<Step[]> {
  const originals = await store.sql<{ relid: number; original_identity: string }[]>`
    SELECT relid, original_identity FROM watched_table WHERE connector_id = ${connectorId} AND original_identity <> 'FULL'`;
  const live = await admin.sql<{ schema: string; table: string; relid: number; indexes: string[]; has_key: boolean }[]>`
    SELECT nspname AS schema, relname AS table, c.oid AS relid,
           ARRAY(SELECT 'USING INDEX ' || quote_ident(relname) FROM pg_index JOIN pg_class ON oid = indexrelid WHERE indrelid = c.oid) AS indexes,
           EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary AND indimmediate) AS has_key
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE c.oid = ANY (${originals.map(({ relid }) => relid)}::oid[]) AND relreplident = 'f'`;
  const tables = await admin.tableFacts([...live], publication);
  return tables.flatMap(({ relid, name, other_publications: others }) => {
    const now = live.find((table) => table.relid === relid);
    const original = originals.find((table) => table.relid === relid)?.original_identity;
    if (!now || !original || (names && !names.includes(name))) return [];
    const identity = original.startsWith('USING') && !now.indexes.includes(original) ? 'DEFAULT' : original;
    const identifiesRows = identity === 'DEFAULT' ? now.has_key : identity !== 'NOTHING';
    if (others.some((other) => other.name.startsWith('deedglass_') || !identifiesRows)) return [];
    const sql = `ALTER TABLE ONLY ${name} REPLICA IDENTITY ${identity};`;
    return [{ purpose: `restore the replica identity of ${name}`, sql, relid }];
  });
}

/** Without a URL, the PG* variables name the admin, and the connector's own URL names the server. */
export function adminFor(connector: Connector, url: string | undefined, onProgress: (message: string) => void): Admin {
  const witness = credentials.witnessUrl(connector.name).find() ? witnessConnection(connector.name) : undefined;
  const defaults = { PGHOST: witness?.host, PGPORT: String(witness?.port ?? ''), ...process.env };
  const given = parseConnection(url, '--url', { ...defaults, PGDATABASE: connector.database });
  return new Admin({ ...given, tls: { ...witness?.tls, ...given.tls } }, onProgress);
}

/** Stops unless the admin reaches the database that the connector watches. */
export async function requireWatchedDatabase(admin: Admin, connector: Connector): Promise<void> {
  const server = await admin.serverFacts();
  if (server.systemId !== connector.system_id || server.database !== connector.database) {
    const problem = `That URL is not the database that ${connector.name} watches (${connector.database}).`;
    throw new Failure('usage', problem, 'Pass its admin URL, or --forget if it is gone.');
  }
}

/** Takes out everything that init put on the watched server. Safe to run again after a failure. */
export async function dismantle(store: Store, admin: Admin, connector: Connector): Promise<void> {
  const { slot, publication } = connector;
  const server = await admin.serverFacts(slot, publication);
  // The store's own logins are named like those of a connector called "store".
  const logins = Object.keys(server.roles).filter(
    (role) => new RegExp(`^${slot}_[0-9a-f]{6}$`).test(role) && !server.roles[role]?.memberOf.includes(OWNER_ROLE),
  );
  const others = Object.entries(server.roles).filter(
    ([role, facts]) => !logins.includes(role) && facts?.memberOf.includes(WITNESS_ROLE),
  );
  const dropLogin = (role: string) =>
    `REVOKE ALL ON DATABASE ${formatIdentifier(server.database)} FROM ${role}; DROP ROLE ${role};`;
  await admin.run([
    dropSlotStep(slot),
    { purpose: 'drop the publication', sql: `DROP PUBLICATION IF EXISTS ${publication};` },
  ]);
  await admin.run((await planAttribution(admin, server, slot, false, [])).steps);
  await admin.run(await restoreIdentitySteps(store, admin, connector.id, publication));
  for (const login of logins) await admin.run(await revokeBaselineSteps(admin, login));
  const roleStatements = present<string>(
    ...logins.map(dropLogin),
    others.length === 0 && `DROP ROLE IF EXISTS ${WITNESS_ROLE};`,
  );
  await admin.run(roleStatements.map((sql) => ({ purpose: "drop the connector's role", sql })));
}
