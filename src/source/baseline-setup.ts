import { formatIdentifier } from '../config/names.js';
import type { TableName } from '../config/settings.js';
import type { Admin } from './admin.js';
import { findPgDump, WITHOUT_DEFINITIONS } from './pg-dump.js';
import type { Setup } from './setup.js';
import { present, type Problem, type Step } from './steps.js';

/** Below this, the file that init writes switches baselines on. */
const SMALL_BYTES = 256 * 2 ** 20;

interface Access {
  name: string;
  schema: string;
  bytes: number;
  readable: boolean;
  grantable: boolean;
  schema_usable: boolean;
  schema_grantable: boolean;
  /** Row security would apply to the role. */
  filtered: boolean;
}

/** What `role`, which need not exist yet, may do with each table. */
export function readAccess(admin: Admin, role: string, relids: number[]): Promise<Access[]> {
  // relpages is 0 until the first vacuum, and pg_table_size waits behind an exclusive lock.
  return admin.sql<Access[]>`
    SELECT c.oid::regclass::text AS name, relnamespace::regnamespace::text AS schema,
      CASE WHEN c.oid IN (SELECT relation FROM pg_locks WHERE mode = 'AccessExclusiveLock')
           THEN relpages::float8 * current_setting('block_size')::int ELSE pg_table_size(c.oid) END AS bytes,
      has_table_privilege(coalesce(rolname, 'public'), c.oid, 'SELECT') AS readable,
      has_table_privilege(c.oid, 'SELECT WITH GRANT OPTION') AS grantable,
      has_schema_privilege(coalesce(rolname, 'public'), relnamespace, 'USAGE') AS schema_usable,
      has_schema_privilege(relnamespace, 'USAGE WITH GRANT OPTION') AS schema_grantable,
      relrowsecurity AND relkind = 'r' AND rolbypassrls IS NOT TRUE AS filtered
    FROM pg_class c LEFT JOIN pg_roles ON rolname = ${role} WHERE c.oid = ANY (${relids}::oid[]) ORDER BY 1`;
}

function accessProblems(tables: Access[], role: string, isSuperuser: boolean): Problem[] {
  const otherwise = '-- or set witness.observe.baseline to false';
  return tables.flatMap((table) =>
    present<Problem>(
      !(table.readable || table.grantable) && {
        problem: `A baseline has to read ${table.name}, which this role cannot allow.`,
        fix: `GRANT SELECT ON ${table.name} TO ${role}; ${otherwise}`,
      },
      !(table.schema_usable || table.schema_grantable) && {
        problem: `A baseline has to read in schema ${table.schema}, which this role cannot allow.`,
        fix: `GRANT USAGE ON SCHEMA ${table.schema} TO ${role}; ${otherwise}`,
      },
      table.filtered &&
        !isSuperuser && {
          problem: `Row security would hide rows of ${table.name} from a baseline, and only a superuser can lift it.`,
          fix: `ALTER ROLE ${role} BYPASSRLS; ${otherwise}`,
        },
    ),
  );
}

/** Whether a new connector's file should switch baselines on: the tables are small, and init can grant what it takes. */
export async function suitsBaseline(admin: Admin, wanted: TableName[], isSuperuser: boolean): Promise<boolean> {
  const relids = (await admin.tableFacts(wanted, '')).map(({ relid }) => relid);
  const tables = await readAccess(admin, '', relids);
  const bytes = tables.reduce((sum, table) => sum + table.bytes, 0);
  return bytes < SMALL_BYTES && accessProblems(tables, '', isSuperuser).length === 0;
}

/** Takes back what a role was granted for baselines, except on the tables in `keep` and their schemas. */
export async function revokeBaselineSteps(admin: Admin, role: string, keep: number[] = []): Promise<Step[]> {
  const statements = await admin.sql<{ sql: string }[]>`
    SELECT format('REVOKE SELECT ON %s FROM %I;', c.oid::regclass, rolname) AS sql
    FROM pg_roles r, pg_class c, aclexplode(relacl) a
    WHERE rolname = ${role} AND a.grantee = r.oid AND privilege_type = 'SELECT' AND c.oid <> ALL (${keep}::oid[])
    UNION ALL
    SELECT format('REVOKE USAGE ON SCHEMA %I FROM %I;', nspname, rolname)
    FROM pg_roles r, pg_namespace n, aclexplode(nspacl) a
    WHERE rolname = ${role} AND a.grantee = r.oid AND privilege_type = 'USAGE'
      AND n.oid NOT IN (SELECT relnamespace FROM pg_class WHERE oid = ANY (${keep}::oid[]))
    UNION ALL
    SELECT format('ALTER ROLE %I NOBYPASSRLS;', rolname) FROM pg_roles
    WHERE rolname = ${role} AND rolbypassrls AND ${keep.length === 0} AND current_setting('is_superuser')::boolean`;
  return statements.map(({ sql }) => ({ purpose: 'take back what baselines needed', sql }));
}

export interface BaselineSetup {
  steps: Step[];
  problems: Problem[];
  /** What init tells the user. */
  notes: string[];
}

const ON = 'Each session starts with a copy of these tables, so a TRUNCATE, a DROP or a reset can be undone.';
const OFF =
  'Off, so a TRUNCATE, a dropped table or column, or a schema reset cannot be undone. Set witness.observe.baseline and run init again.';

/** The grants go to the connector's own login: the role that all connectors share must read no table. */
export async function planBaseline(admin: Admin, { settings, login, server, tables }: Setup): Promise<BaselineSetup> {
  const relids = settings.witness.observe.baseline ? tables.map(({ relid }) => relid) : [];
  const revokes = await revokeBaselineSteps(admin, login.user, relids);
  if (!settings.witness.observe.baseline) return { steps: revokes, problems: [], notes: [OFF] };
  const role = formatIdentifier(login.user);
  const [access, pgDump] = await Promise.all([readAccess(admin, login.user, relids), findPgDump(server.major)]);
  const grants = access.flatMap((table) =>
    present<string>(
      !table.schema_usable && `GRANT USAGE ON SCHEMA ${table.schema} TO ${role};`,
      !table.readable && `GRANT SELECT ON ${table.name} TO ${role};`,
      table.filtered && `ALTER ROLE ${role} BYPASSRLS;`,
    ),
  );
  return {
    steps: [...revokes, ...[...new Set(grants)].map((sql) => ({ purpose: 'let baselines read the tables', sql }))],
    problems: accessProblems(access, role, server.role.isSuperuser),
    notes: [ON, ...('lacking' in pgDump ? [`${pgDump.lacking}.`, WITHOUT_DEFINITIONS] : [])],
  };
}
