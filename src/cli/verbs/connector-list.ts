import type { Command } from 'commander';
import { printable } from '../../config/wording.js';
import type { Health } from '../../store/connectors.js';
import { withClient } from '../client.js';
import { addVerb, type JsonOption } from '../options.js';
import { type Colours, printResult, table } from '../terminal.js';

async function render(connectors: Health[], c: Colours): Promise<string> {
  if (connectors.length === 0) return 'No connectors. Add one with "deedglass connector postgres init".';
  const rows = connectors.map((health) => [
    health.connector,
    printable(health.database),
    health.plugin,
    String(health.watched_tables),
    health.decoder_running ? 'running' : 'on demand',
    String(health.open_sessions),
    printable(health.faults[0] ?? ''),
  ]);
  const [header, ...lines] = await table(
    [['connector', 'database', 'plugin', 'tables', 'decoder', 'open', 'fault'], ...rows],
    [3, 5],
  );
  return [c.dim(header), ...lines].join('\n');
}

export function addConnectorList(parent: Command): void {
  addVerb(parent, 'list', 'list the connectors', 'connector list').action(async (options: JsonOption) => {
    const { connectors } = await withClient((client) => client.get<{ connectors: Health[] }>('/connectors'));
    await printResult(connectors, options, render);
  });
}
