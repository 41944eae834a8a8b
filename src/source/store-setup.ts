import { type Connection, describeConnection } from '../config/connection.js';
import { credentials } from '../config/credentials.js';
import { errorCode, Failure } from '../config/errors.js';
import { formatIdentifier } from '../config/names.js';
import { OWNER_ROLE } from '../store/migrate.js';
import { needsMigration, Store, storeConnection, type StoreVersion } from '../store/store.js';
import type { Admin, ServerFacts } from './admin.js';
import type { Setup } from './setup.js';
import { chooseLogin, passwordClause, placeForLogins, present, type Problem, type Step } from './steps.js';

const STORE_DATABASE = 'deedglass';
const USER_ROLES = ['deedglass_reader', 'deedglass_admin', 'deedglass_cron'];

/** `ownDatabase`: the store gets the database `deedglass`, and not just a schema in the one that `server` describes. */
function storeProblems(server: ServerFacts, ownDatabase: boolean): Problem[] {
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

function storeSteps(server: ServerFacts, ownDatabase: boolean, login: Connection): Step[] {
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

export interface StorePlan {
  login: Connection;
  admin: Admin;
  steps: Step[];
  problems: Problem[];
}

/** The store that this machine uses already, if it can be reached, and what it knows of the connector. */
async function inspectStore(login: Connection, name: string): Promise<{ existing: Setup['existing'] } | undefined> {
  const store = new Store(login);
  try {
    const [version] = await store.sql<StoreVersion[]>`SELECT migrations, program FROM store`;
    if (version) needsMigration(version);
    return {
      existing: await store.value<Setup['existing']>(store.sql`
        SELECT to_jsonb(c) || jsonb_build_object('position', (SELECT lsn FROM progress WHERE connector_id = id),
          'is_stuck', EXISTS (SELECT FROM gap WHERE connector_id = id AND to_lsn IS NULL))
        FROM connector c WHERE name = ${name} AND removed_at IS NULL`),
    };
  } catch (error) {
    // An earlier init stopped before the role, the database or the tables existed.
    if (/^(28|3D000|42P01|42501)/.test(errorCode(error) ?? '')) return undefined;
    throw store.explain(error);
  } finally {
    await store.close();
  }
}

function sameDatabase(one: Connection, other: Connection): boolean {
  return one.host === other.host && one.port === other.port && one.database === other.database;
}

/** The store's login, and what is left to create. `admin` is `watched` itself unless --store-url was given. */
export async function planStore(name: string, watched: Admin, admin: Admin): Promise<StorePlan> {
  const ownDatabase = admin === watched;
  const server = await admin.serverFacts();
  const database = ownDatabase ? STORE_DATABASE : admin.connection.database;
  const place = { ...placeForLogins(admin.connection, server), database };
  const saved = credentials.storeUrl().find() ? storeConnection() : undefined;
  if (saved && !ownDatabase && !sameDatabase(saved, place)) {
    const problem = `This machine already uses the store in ${describeConnection(saved)}.`;
    throw new Failure('usage', problem, 'Leave out --store-url, or use another DEEDGLASS_HOME for a second store.');
  }
  if (saved && (await inspectStore(saved, name))) return { login: saved, admin, steps: [], problems: [] };
  if (saved && !sameDatabase(saved, place)) {
    const problem = `The store in ${describeConnection(saved)} cannot be opened.`;
    throw new Failure(
      'unavailable',
      problem,
      'Pass --store-url with an admin URL of that database to create it again.',
    );
  }
  const login = chooseLogin(credentials.storeUrl(), 'deedglass_store', place);
  return { login, admin, steps: storeSteps(server, ownDatabase, login), problems: storeProblems(server, ownDatabase) };
}

/** A store that another machine set up is read through the admin's connection, before this one has a login. */
export async function findExisting(name: string, store: StorePlan): Promise<Setup['existing']> {
  const through =
    store.steps.length === 0 ? store.login : { ...store.admin.connection, database: store.login.database };
  return (await inspectStore(through, name))?.existing;
}
