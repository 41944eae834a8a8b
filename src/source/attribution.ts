import { hash } from 'node:crypto';
import pg from 'pg';
import { formatIdentifier } from '../config/names.js';
import type { Settings } from '../config/settings.js';
import type { Admin, ServerFacts, TableFacts } from './admin.js';
import { STAMP_TABLE, stampName } from './stamps.js';
import { present, type Problem, type Step } from './steps.js';
import { watchedSql } from './watched-sql.js';

type Attribution = Settings['witness']['attribution'];

interface StampedTable {
  relid: number;
  name: string;
  is_wanted: boolean;
  /** The argument of its stamp trigger, '' if that is switched off, or null if it has none. */
  version: string | null;
}

/** What init has to do, or remove to undo, for the stamps on the watched database to match the setting. */
export interface AttributionPlan {
  steps: Step[];
  problems: Problem[];
  warnings: string[];
}

export function stampTable(slot: string): string {
  return `${stampName(slot)}.${STAMP_TABLE}`;
}

/** A statement trigger fires only on the table that the statement names, so every ancestor needs one too. */
function findTables(admin: Admin, name: string, watched: TableFacts[]): Promise<StampedTable[]> {
  const wanted = [...new Set(watched.flatMap((table) => table.lineage))];
  return admin.sql<StampedTable[]>`
    SELECT c.oid AS relid, c.oid::regclass::text AS name, w.name IS NOT NULL AS is_wanted,
           CASE WHEN tgenabled = 'A' THEN left(encode(tgargs, 'escape'), 8) WHEN t.oid IS NOT NULL THEN '' END AS version
    FROM pg_class c
    LEFT JOIN unnest(${wanted}::text[]) AS w (name) ON w.name::regclass = c.oid
    LEFT JOIN pg_trigger t ON tgrelid = c.oid AND tgname = ${name}
    WHERE (w.name IS NOT NULL OR t.oid IS NOT NULL) AND pg_has_role(c.relowner, 'USAGE') ORDER BY 2`;
}

function triggerSteps(name: string, attribution: Attribution, tables: StampedTable[]): Step[] {
  const version = hash('sha256', JSON.stringify(attribution)).slice(0, 8);
  const roles = Array.isArray(attribution) ? attribution.map((role) => pg.escapeLiteral(role)) : undefined;
  const when = roles ? ` WHEN (session_user IN (${roles.join(', ')}))` : '';
  return tables.flatMap(({ relid, name: table, is_wanted: isWanted, version: installed }) => {
    if (!isWanted) return [{ purpose: `stop stamping ${table}`, relid, sql: `DROP TRIGGER ${name} ON ${table};` }];
    if (installed === version) return [];
    const sql =
      `CREATE OR REPLACE TRIGGER ${name} BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON ${table} ` +
      `FOR EACH STATEMENT${when} EXECUTE FUNCTION ${name}.stamp('${version}'); ` +
      `ALTER TABLE ONLY ${table} ENABLE ALWAYS TRIGGER ${name};`;
    return [{ purpose: `stamp writes to ${table}`, relid, sql }];
  });
}

/** Made as their own role, so that neither the tables' owner nor the admin's default privileges reach them. */
function schemaStep(slot: string, server: ServerFacts): Step {
  const name = stampName(slot);
  const objects = watchedSql('stamps').replaceAll('STAMPS', name);
  const statements = present<string>(
    !server.roles[name] && `CREATE ROLE ${name} NOLOGIN;`,
    !server.role.isSuperuser && !server.roles[name]?.isOurs && `GRANT ${name} TO ${server.role.name};`,
    `CREATE SCHEMA IF NOT EXISTS ${name} AUTHORIZATION ${name};`,
    `SET ROLE ${name};\n${objects}RESET ROLE;`,
    !server.publication?.tables.includes(stampTable(slot)) &&
      `ALTER PUBLICATION ${slot} ADD TABLE ${stampTable(slot)};`,
  );
  return { purpose: 'create the stamp table', sql: statements.join('\n') };
}

export async function planAttribution(
  admin: Admin,
  server: ServerFacts,
  slot: string,
  attribution: Attribution,
  watched: TableFacts[],
): Promise<AttributionPlan> {
  const name = stampName(slot);
  const role = server.roles[name];
  if (!attribution && !role) return { steps: [], problems: [], warnings: [] };
  const [facts] = await admin.sql<{ owner: string | null; missing: string[]; publications: string[] }[]>`
    SELECT (SELECT nspowner::regrole::text FROM pg_namespace WHERE nspname = ${name}) AS owner,
           ARRAY(SELECT unnest(${Array.isArray(attribution) ? attribution : []}::text[])
                 EXCEPT SELECT rolname::text FROM pg_roles) AS missing,
           ARRAY(SELECT quote_ident(pubname) FROM pg_publication WHERE puballtables) AS publications`;
  const { owner = null, missing = [], publications = [] } = facts ?? {};
  const triggers = triggerSteps(name, attribution, await findTables(admin, name, attribution ? watched : []));
  const problems = present<Problem>(
    ...missing.map((listed) => ({
      problem: `witness.attribution lists ${formatIdentifier(listed)}, and there is no such role.`,
      fix: 'Correct the name, or create the role first.',
      isUsage: true,
    })),
    attribution !== false &&
      (owner ?? name) !== name && {
        problem: `The schema ${name} belongs to ${owner ?? ''}, who could forge stamps.`,
        fix: `DROP SCHEMA ${name} CASCADE;`,
      },
    role?.isOurs === false &&
      !role.canGrant && {
        problem: `${server.role.name} cannot alter what ${name} owns.`,
        fix: `GRANT ${name} TO ${server.role.name} WITH ADMIN OPTION;`,
      },
  );
  if (!attribution) {
    const drops = present<string>(
      role?.isOurs === false && `GRANT ${name} TO ${server.role.name};`,
      owner === name && `DROP SCHEMA ${name} CASCADE;`,
      `DROP ROLE ${name};`,
    );
    return { steps: [...triggers, { purpose: 'drop the stamp table', sql: drops.join(' ') }], problems, warnings: [] };
  }
  const warnings = (owner ? [] : publications).map(
    (other) => `Publication ${other} takes all tables, so its subscribers need ${stampTable(slot)} too, or will stall.`,
  );
  return { steps: [schemaStep(slot, server), ...triggers], problems, warnings };
}
