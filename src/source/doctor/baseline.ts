import { formatSize } from '../../config/units.js';
import type { Connector } from '../../store/connectors.js';
import type { Admin } from '../admin.js';
import { readAccess } from '../baseline-setup.js';
import { findPgDump, WITHOUT_DEFINITIONS } from '../pg-dump.js';
import { type Checklist, initAgain } from './findings.js';

/** Whether the next session's baseline can be copied. `watched` is connected as the connector's own login. */
export async function checkBaseline(list: Checklist, watched: Admin, connector: Connector): Promise<void> {
  const { observe, watched_tables: wanted } = connector.settings.witness;
  if (!observe.baseline) return;
  const covered = (await watched.tableFacts(wanted, connector.publication)).filter((table) => table.published);
  const relids = covered.map(({ relid }) => relid);
  const tables = await readAccess(watched, watched.connection.user, relids);
  const hidden = tables.filter((table) => !table.readable || !table.schema_usable || table.filtered);
  const problems = hidden.slice(0, 10).map(({ name }) => ({
    problem: `A baseline cannot read every row of ${name}, so sessions will not start.`,
    fix: initAgain(connector.name),
  }));
  list.expectNone('baseline', problems, 'A baseline can read every watched table.');
  const bytes = tables.reduce((sum, table) => sum + table.bytes, 0);
  if (bytes > observe.baseline_max_size) {
    const message = `The watched tables take ${formatSize(bytes)}, which may not fit witness.observe.baseline_max_size.`;
    list.add('warning', 'baseline', message, 'Raise it, or switch witness.observe.baseline off.');
  }
  const pgDump = await findPgDump((await watched.serverFacts()).major);
  if ('lacking' in pgDump) list.add('warning', 'baseline', `${pgDump.lacking}.`, WITHOUT_DEFINITIONS);
}
