import { stampName } from '../source/stamps.js';
import type { Connector } from '../store/connectors.js';
import type { ChangeSink, PluginParser } from './changes.js';
import type { WatchedTable } from './layouts.js';
import { PgoutputParser } from './pgoutput.js';
import { Wal2jsonParser } from './wal2json.js';

/** The parser of the connector's output plugin. */
export function createParser(connector: Connector, tables: WatchedTable[], sink: ChangeSink): PluginParser {
  const stampSchema = connector.settings.witness.attribution ? stampName(connector.slot) : undefined;
  return connector.plugin === 'wal2json'
    ? new Wal2jsonParser(tables, stampSchema, sink)
    : new PgoutputParser(connector.publication, tables, stampSchema, sink);
}
