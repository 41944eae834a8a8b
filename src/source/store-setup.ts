import type { Connection } from '../config/connection.js';
import { formatIdentifier } from '../config/names.js';
import { OWNER_ROLE } from '../store/migrate.js';
import type { ServerFacts } from './admin.js';
import { passwordClause, present, type Problem, type Step } from './steps.js';

export const STORE_DATABASE = 'deedglass';
const USER_ROLES = ['deedglass_reader', 'deedglass_admin', 'deedglass_cron'];

/** `ownDatabase`: the store gets the database `deedglass`, and not just a schema in the one that `server` describes. */
export function storeProblems(server: ServerFacts, ownDatabase: boolean): Problem[] {
  const { role } = server;
  const owner = ownDatabase ? server.storeOwner : server.schemaOwner;
  const elsewhere = 'Put the store elsewhere with --store-url.';
  return present<Problem>(
    !role.createsRoles && { problem: `${role.name} cannot create roles.`, fix: `ALTER ROLE ${role.name} CREATEROLE;` },
    server.roles[OWNER_ROLE]?.canGrant === false && {
      problem: `${role.name} cannot add members to ${OWNER_ROLE}.`,
      fix: `GRANT ${OWNER_ROLE} TO ${role.name} WITH ADMIN OPTION;`,
    },
    ownDatabase &&
      !owner &&
      !role.createsDatabases && {
        problem: `${role.name} cannot create the store's database.`,
        fix: `ALTER ROLE ${role.name} CREATEDB;`,
      },
    !ownDatabase &&
      !role.createsHere && {
        problem: `${role.name} cannot create the store's schema.`,
        fix: `GRANT CREATE ON DATABASE ${formatIdentifier(server.database)} TO ${role.name};`,
      },
    !ownDatabase &&
      server.encoding !== 'UTF8' && {
        problem: `The store needs a UTF8 database, not ${server.encoding}.`,
        fix: elsewhere,
      },
    owner !== null &&
      owner !== OWNER_ROLE && {
        problem: `A ${ownDatabase ? 'database' : 'schema'} named deedglass exists, and belongs to ${owner}.`,
        fix: elsewhere,
      },
  );
}

export function storeSteps(server: ServerFacts, ownDatabase: boolean, login: Connection): Step[] {
  const database = formatIdentifier(login.database);
  const missingRoles = [OWNER_ROLE, ...USER_ROLES].filter((name) => !server.roles[name]);
  const statements = present<string>(
    ...missingRoles.map((name) => `CREATE ROLE ${name} NOLOGIN;`),
    !server.roles[login.user] &&
      `CREATE ROLE ${formatIdentifier(login.user)} LOGIN ${passwordClause(login.password)} IN ROLE ${OWNER_ROLE};`,
    !server.role.isSuperuser && !server.roles[OWNER_ROLE]?.isOurs && `GRANT ${OWNER_ROLE} TO ${server.role.name};`,
    ownDatabase &&
      !server.storeOwner &&
      `CREATE DATABASE ${database} OWNER ${OWNER_ROLE} TEMPLATE template0 ENCODING 'UTF8' LC_COLLATE 'C' LC_CTYPE 'C';`,
    ownDatabase && `REVOKE ALL ON DATABASE ${database} FROM PUBLIC;`,
    !ownDatabase && `CREATE SCHEMA IF NOT EXISTS deedglass AUTHORIZATION ${OWNER_ROLE};`,
    !ownDatabase && `GRANT CONNECT, TEMPORARY ON DATABASE ${database} TO ${OWNER_ROLE};`,
    `GRANT CONNECT ON DATABASE ${database} TO ${USER_ROLES.join(', ')};`,
  );
  return statements.map((sql) => ({ purpose: 'create the store', sql }));
}
