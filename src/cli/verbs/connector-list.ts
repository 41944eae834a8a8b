import type { Command } from 'commander';
import type { Health } from '../../store/connectors.js';
import { withClient } from '../client.js';
import { table } from '../layout.js';
import { addVerb, type JsonOption } from '../options.js';
import { type Colours, printResult } from '../terminal.js';

async function render(connectors: Health[], c: Colours): Promise<string> {
  if (connectors.length === 0) return 'No connectors. Add one with "deedglass connector postgres init".';
  const rows = connectors.map((health) => [
    health.connector,
    health.database,
    health.plugin,
    health.watched_tables,
    health.decoder_running ? 'running' : 'on demand',
    health.open_sessions,
    health.faults[0] ?? '',
  ]);
  const header = ['connector', 'database', 'plugin', 'tables', 'decoder', 'open', 'fault'];
  return (await table(c, header, rows)).join('\n');
}

export function addConnectorList(parent: Command): void {
  addVerb(parent, 'list', 'list the connectors', 'connector list').action(async (options: JsonOption) => {
    const { connectors } = await withClient((client) => client.get<{ connectors: Health[] }>('/connectors'));
    await printResult(connectors, options, render);
  });
}
