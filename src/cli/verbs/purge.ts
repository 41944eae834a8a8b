import type { Command } from 'commander';
import { plural } from '../../config/wording.js';
import type { Purge } from '../../store/records.js';
import { sessionPath, withClient } from '../client.js';
import { addVerb, type JsonOption } from '../options.js';
import { printResult, withProgress } from '../terminal.js';

async function render({ id, purged, freed_bytes, still_held }: Purge): Promise<string> {
  if (!purged) return `The frames of ${id} were gone already.`;
  const { formatSize } = await import('../../config/units.js');
  const shared = still_held > 0 ? `\nOther sessions still hold ${plural(still_held, 'transaction')} of it.` : '';
  return `Purged ${id} and freed ${formatSize(freed_bytes)}. Its sealed summary is kept; it can no longer be undone.${shared}`;
}

export function addPurge(parent: Command): void {
  addVerb(
    parent,
    'purge <session>',
    "drop a session's frames for good, and keep its sealed summary",
    'observe purge obs_01k…',
  ).action(async (id: string, options: JsonOption) => {
    const purging = withClient((client) => client.post<Purge>(sessionPath(id, '/purge')));
    await printResult(await withProgress('Dropping frames', purging), options, render);
  });
}
