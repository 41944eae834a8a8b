import { type Connection, parseConnection, type SessionSettings } from '../config/connection.js';
import { credentials } from '../config/credentials.js';

/** Role and database settings change how values are printed, so every reader of values pins these. */
export const PINNED_SETTINGS: SessionSettings = {
  DateStyle: 'ISO,MDY',
  TimeZone: 'UTC',
  IntervalStyle: 'postgres',
  extra_float_digits: '3',
  bytea_output: 'hex',
  lc_monetary: 'C',
  search_path: 'pg_catalog',
  quote_all_identifiers: 'off',
};

/** The connector's own login on the watched database. It can read the change log and write no table. */
export function witnessConnection(connector: string): Connection {
  const credential = credentials.witnessUrl(connector);
  return parseConnection(credential.read(), `The URL of ${connector} (${credential.variable})`);
}

/** Whether synchronous_standby_names would take the decoder for a standby, which hangs every commit. */
export function countsAsStandby(standbyNames: string): boolean {
  return /(^|[\s,("])(\*|deedglass)($|[\s,)"])/i.test(standbyNames);
}

export const STANDBY_PROBLEM = {
  problem:
    'synchronous_standby_names matches any replication client, so commits would wait for Deedglass as for a standby.',
  fix: "ALTER SYSTEM SET synchronous_standby_names = 'NAME_OF_YOUR_STANDBY'; SELECT pg_reload_conf();",
};
