import { stampName } from '../source/stamps.js';
import type { Connector } from '../store/connectors.js';
import type { Store } from '../store/store.js';
import type { ChangeSink, PluginParser } from './changes.js';
import type { WatchedTable } from './layouts.js';
import { PgoutputParser } from './pgoutput.js';
import { Wal2jsonParser } from './wal2json.js';

/** The parser of the connector's output plugin, with the tables as the store knows them now. */
export async function createParser(store: Store, connector: Connector, sink: ChangeSink): Promise<PluginParser> {
  const tables = await store.sql<WatchedTable[]>`
    SELECT w.*, jsonb_path_query_array(coalesce(t.uniques, '[]'), '$[*].columns') AS uniques
    FROM watched_table w LEFT JOIN catalog_tables((latest_probe(${connector.id})).catalog) t USING (relid)
    WHERE connector_id = ${connector.id} ORDER BY w.covered`;
  const stampSchema = connector.settings.witness.attribution ? stampName(connector.slot) : undefined;
  return connector.plugin === 'wal2json'
    ? new Wal2jsonParser(tables, stampSchema, sink)
    : new PgoutputParser(connector.publication, tables, stampSchema, sink);
}
