import { formatColumnName, formatIdentifier, formatTableName } from '../config/names.js';
import { parseLsn } from './lsn.js';
import type { TableFacts } from './admin.js';
import { createLoginSql, leaves, type Setup, walLimitSql, WITNESS_ROLE } from './setup.js';
import { present, type Problem } from './steps.js';
import { countsAsStandby, STANDBY_PROBLEM } from './witness.js';

const RESTART = '-- then restart the server';

export const UNLIMITED_WAL =
  'The server keeps unlimited WAL for slots, so a decoder that stays down would fill its disk.';

export function serverProblems(setup: Pick<Setup, 'server' | 'plugin'>): Problem[] {
  const { server, plugin } = setup;
  const { settings } = server;
  const slots = Number(settings.max_replication_slots);
  const plugins = settings.output_plugin_libraries;
  return present<Problem>(
    server.major < 14 && { problem: `Postgres ${server.major} is too old.`, fix: 'Use Postgres 14 or later.' },
    server.isStandby && { problem: 'The server is a standby.', fix: "Pass the primary's URL." },
    // From 19 a server may decode under replica, and creating the slot tells.
    (settings.wal_level === 'minimal' || (settings.wal_level !== 'logical' && server.major < 19)) && {
      problem: `wal_level is ${settings.wal_level ?? ''}, and the change log needs logical.`,
      fix: `ALTER SYSTEM SET wal_level = logical; ${RESTART}`,
    },
    !server.slot &&
      server.slotCount >= slots && {
        problem: `All ${slots} replication slots are taken.`,
        fix: `ALTER SYSTEM SET max_replication_slots = ${slots + 10}; ${RESTART}`,
      },
    settings.max_wal_senders === '0' && {
      problem: 'max_wal_senders is 0.',
      fix: `ALTER SYSTEM SET max_wal_senders = 10; ${RESTART}`,
    },
    countsAsStandby(settings.synchronous_standby_names ?? '') && STANDBY_PROBLEM,
    plugins !== undefined &&
      !plugins.includes(plugin) && {
        problem: `output_plugin_libraries does not list ${plugin}.`,
        fix: `ALTER SYSTEM SET output_plugin_libraries = ${present(plugins, plugin).join(', ')}; SELECT pg_reload_conf();`,
      },
    server.encoding === 'SQL_ASCII' && {
      problem: 'The database is SQL_ASCII, where one byte that is not UTF-8 stops the change log.',
      fix: 'Move the data to a database with a real encoding.',
    },
  );
}

function walLimitProblems(setup: Setup): Problem[] {
  const { server, walLimit } = setup;
  const current = server.settings.max_slot_wal_keep_size;
  return present<Problem>(
    walLimit === undefined &&
      current === '-1' &&
      !server.slot && {
        problem: UNLIMITED_WAL,
        fix: 'Pass --wal-limit 20GB (it sets max_slot_wal_keep_size, which is server-wide and binds every slot), or --wal-limit none.',
        isUsage: true,
      },
    typeof walLimit === 'number' &&
      String(walLimit) !== current &&
      !server.role.isSuperuser && {
        problem: `${server.role.name} may not set max_slot_wal_keep_size, which is server-wide.`,
        fix: `${walLimitSql(walLimit)} SELECT pg_reload_conf(); -- as a superuser, or in your host's settings`,
      },
  );
}

/** Before 16 only a superuser can create a role with REPLICATION. */
export function needsSuperuserForLogin({ server, login }: Setup): boolean {
  const { role } = server;
  return server.major < 16 && !role.isSuperuser && !role.hasRdsReplication && !server.roles[login.user];
}

function roleProblems(setup: Setup): Problem[] {
  const { server, slot } = setup;
  const { role, publication } = server;
  const owners = new Set(leaves(setup).flatMap((table) => (table.is_ours ? [] : [table.owner])));
  if (publication && !publication.isOurs) owners.add(publication.owner);
  return present<Problem>(
    !role.createsRoles && { problem: `${role.name} cannot create roles.`, fix: `ALTER ROLE ${role.name} CREATEROLE;` },
    !role.replicates &&
      !role.hasRdsReplication && {
        problem: `${role.name} cannot create a replication slot.`,
        fix: `ALTER ROLE ${role.name} REPLICATION;`,
      },
    needsSuperuserForLogin(setup) && {
      problem: `On Postgres ${server.major} only a superuser can create the connector's replication role.`,
      fix: `${createLoginSql(setup)} -- as a superuser; its password is saved here`,
    },
    server.roles[WITNESS_ROLE]?.canGrant === false && {
      problem: `${role.name} cannot add members to ${WITNESS_ROLE}.`,
      fix: `GRANT ${WITNESS_ROLE} TO ${role.name} WITH ADMIN OPTION;`,
    },
    !role.createsHere && {
      problem: `${role.name} cannot create the publication ${slot}.`,
      fix: `GRANT CREATE ON DATABASE ${formatIdentifier(server.database)} TO ${role.name};`,
    },
    ...[...owners].map((owner) => ({
      problem: `${role.name} cannot alter what ${owner} owns.`,
      fix: `GRANT ${owner} TO ${role.name};`,
    })),
  );
}

function identityProblems({ name, slot, server, existing }: Setup): Problem[] {
  const remove = `Choose another --name, or first run "deedglass connector postgres remove --name ${name}`;
  if (!existing) {
    return present<Problem>(
      server.slot && {
        problem: `The slot ${slot} exists, and belongs to another store or to a connector with a similar name.`,
        fix: `Choose another --name or, if nothing uses it: SELECT pg_drop_replication_slot('${slot}');`,
      },
    );
  }
  const isElsewhere = existing.system_id !== server.systemId || existing.database !== server.database;
  const wentBack = existing.position && server.lsn && parseLsn(server.lsn) < parseLsn(existing.position);
  return present<Problem>(
    isElsewhere && {
      problem: `Connector ${name} watches database ${existing.database} of another URL.`,
      fix: `${remove}" (with --forget if that server is gone).`,
      isUsage: true,
    },
    !isElsewhere &&
      Boolean(wentBack) && { problem: 'The server was restored to an earlier point.', fix: `${remove}".` },
  );
}

function nameProblems({ settings, tables }: Setup): Problem[] {
  const { watched_tables: watched, sensitive_columns: sensitive } = settings.witness;
  const find = (schema: string, table: string | null) =>
    tables.filter((found) => found.schema_name === schema && (table ?? found.table_name) === found.table_name);
  const spelling = 'Correct the name. As in SQL, capitals need double quotes: public."Orders".';
  return present<Problem>(
    ...watched.map(
      (name) =>
        find(name.schema, name.table).length === 0 && {
          problem: `No table matches ${formatTableName(name)}.`,
          fix: name.table === null ? 'Run your migrations first, or name another schema with --schema.' : spelling,
          isUsage: true,
        },
    ),
    ...sensitive.map(
      (name) =>
        !find(name.schema, name.table).some((table) => table.columns.includes(name.column)) && {
          problem: `The sensitive column ${formatColumnName(name)} is in no watched table.`,
          fix: spelling,
          isUsage: true,
        },
    ),
  );
}

/** Whatever would make the application's own updates and deletes fail once the table has full images. */
export function tableProblems(table: TableFacts): Problem[] {
  const { name } = table;
  const leaveOut = `Leave ${table.root} out of witness.watched_tables`;
  if (!['r', 'p'].includes(table.kind) || !table.is_logged || table.schema_name === 'deedglass') {
    const fix = table.kind === 'r' && !table.is_logged ? `ALTER TABLE ${name} SET LOGGED;` : `${leaveOut}.`;
    return [{ problem: `${name} is not an ordinary, logged table of the application.`, fix, isUsage: true }];
  }
  if (table.kind === 'p') return [];
  return present<Problem>(
    table.virtual.length > 0 && {
      problem: `${name} has a virtual generated column (${table.virtual.join(', ')}), so full images would make its updates fail.`,
      fix: `${leaveOut}, or add that column again as STORED.`,
    },
    ...table.other_publications.flatMap((other) => [
      other.lists_columns && {
        problem: `Publication ${other.name} lists columns of ${name}, so full images would make its updates fail.`,
        fix: `ALTER PUBLICATION ${other.name} DROP TABLE ${name}; ALTER PUBLICATION ${other.name} ADD TABLE ${name};`,
      },
      other.skips_generated &&
        table.generated.length > 0 && {
          problem: `Publication ${other.name} leaves out the generated columns of ${name}, so full images would make its updates fail.`,
          fix: `ALTER PUBLICATION ${other.name} SET (publish_generated_columns = stored);`,
        },
    ]),
  );
}

/** Everything that stands against setting up the watched database. */
export function setupProblems(setup: Setup): Problem[] {
  return [
    ...nameProblems(setup),
    ...identityProblems(setup),
    ...serverProblems(setup),
    ...roleProblems(setup),
    ...setup.tables.flatMap(tableProblems),
    ...walLimitProblems(setup),
  ];
}
