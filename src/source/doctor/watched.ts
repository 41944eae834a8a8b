import type { Settings } from '../../config/settings.js';
import { formatSize } from '../../config/units.js';
import { plural } from '../../config/wording.js';
import type { Connector } from '../../store/connectors.js';
import type { Admin, ServerFacts, TableFacts } from '../admin.js';
import { serverProblems, tableProblems, UNLIMITED_WAL } from '../checks.js';
import { slotName, walLimitSql } from '../setup.js';
import { type Checklist, initAgain } from './findings.js';

const NEWEST_TESTED_MAJOR = 18;
const MB = 2 ** 20;
/** What init suggests, and what retained WAL is measured against where the server sets no limit. */
const SUGGESTED_LIMIT_MB = 20 * 1024;

async function checkSlot(list: Checklist, watched: Admin, name: string, server: ServerFacts): Promise<void> {
  const slot = slotName(name);
  const [state] = await watched.sql<{ retained: number; is_failover: boolean }[]>`
    SELECT (pg_current_wal_lsn() - restart_lsn)::float8 AS retained, to_jsonb(s) @> '{"failover": true}' AS is_failover
    FROM pg_replication_slots s WHERE slot_name = ${slot}`;
  const limitMb = Number(server.settings.max_slot_wal_keep_size);
  if (limitMb < 0)
    list.add('warning', 'wal_limit', UNLIMITED_WAL, `${walLimitSql(SUGGESTED_LIMIT_MB)} SELECT pg_reload_conf();`);
  if (!state || !server.slot || server.slot.isLost) {
    const what = state ? 'has lost WAL that it needed' : 'does not exist';
    list.add('problem', 'slot', `The slot ${slot} ${what}, so nothing is being recorded.`, initAgain(name));
    return;
  }
  if (server.major >= 17 && !state.is_failover) {
    const fix = `Stop the decoder, and on a replication connection run: ALTER_REPLICATION_SLOT ${slot} (FAILOVER true)`;
    list.add('warning', 'slot', `The slot ${slot} is not a failover slot, so no standby keeps a copy.`, fix);
  } else {
    list.add('ok', 'slot', `The slot ${slot} has all the WAL it needs.`);
  }

  const share = state.retained / ((limitMb < 0 ? SUGGESTED_LIMIT_MB : limitMb) * MB);
  const limit = limitMb < 0 ? '' : ` It is lost past ${formatSize(limitMb * MB)}.`;
  const message = `The slot holds back ${formatSize(state.retained)} of WAL.${limit}`;
  const fix = 'Run "deedglass serve". If it is running, end the oldest open transaction on that server.';
  if (share > 0.5) list.add(share > 0.8 ? 'problem' : 'warning', 'retained_wal', message, fix);
  else list.add('ok', 'retained_wal', message);
}

function checkTables(list: Checklist, name: string, tables: TableFacts[]): void {
  const published = tables.filter((table) => table.published);
  // Init refuses these, but a column or a publication can be added afterwards.
  const harms = published.filter((table) => table.original_identity === 'FULL').flatMap(tableProblems);
  list.expectNone('application', harms, "Nothing that Deedglass set up makes the application's writes fail.");

  const uncovered = tables.filter((table) => table.kind !== 'p' && !table.published);
  for (const [check, noun, found] of [
    ['partitions', 'partition', uncovered.filter((table) => table.root !== table.name)],
    ['tables', 'table', uncovered.filter((table) => table.root === table.name)],
  ] as const) {
    if (found.length === 0) continue;
    const names = found.slice(0, 10).map((table) => table.name);
    const message = `${plural(found.length, noun)} of witness.watched_tables not recorded: ${names.join(', ')}${found.length > 10 ? ', …' : ''}.`;
    list.add('warning', check, message, initAgain(name));
  }
}

/** What the connector's own login can see. It needs no store: `connector` is undefined while that is away. */
export async function checkWatched(
  list: Checklist,
  watched: Admin,
  name: string,
  connector: Connector | undefined,
  settings: Settings | undefined,
): Promise<void> {
  const slot = slotName(name);
  const server = await watched.serverFacts(slot, slot);
  const remove = `"deedglass connector postgres remove --name ${name}"`;
  if (connector && connector.system_id !== server.systemId) {
    const fix = `Correct its witness URL or, if the server was replaced, run ${remove} with --forget, and init again.`;
    list.add('problem', 'server', 'This is not the server that init set up.', fix);
    return;
  }
  const plugin = connector?.plugin ?? (server.slot?.plugin === 'wal2json' ? 'wal2json' : 'pgoutput');
  list.expectNone('server', serverProblems({ server, plugin }), `Postgres ${server.major} is set up for decoding.`);
  if (server.isStandby) return;
  if (server.major > NEWEST_TESTED_MAJOR)
    list.add('warning', 'versions', `Postgres ${server.major} is newer than this Deedglass.`, 'Upgrade Deedglass.');
  await checkSlot(list, watched, name, server);
  if (!connector && !server.publication)
    list.add('problem', 'coverage', 'Changes are missed: the publication does not exist.', initAgain(name));
  if (settings) checkTables(list, name, await watched.tableFacts(settings.witness.watched_tables, slot));
  list.add(
    'note',
    'restrictions',
    'Postgres refuses SET UNLOGGED on a watched table, and DROP DATABASE while a decoder runs.',
    `Take the table out of witness.watched_tables and run init; before dropping the database, run ${remove}.`,
  );
}
