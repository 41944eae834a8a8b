import type { Command } from 'commander';
import { withClient } from '../client.js';
import { addOpenOptions, addVerb, type OpenOptions } from '../options.js';
import { printResult, tell } from '../terminal.js';
import { openWithProgress } from '../waiting.js';

export function addStart(parent: Command): void {
  const verb = addVerb(
    parent,
    'start',
    'open a session and print its id',
    'observe start --connector shop --label "nightly agent"',
  );
  addOpenOptions(verb).action(async (options: OpenOptions) => {
    const session = await withClient((client) => openWithProgress(client, options));
    await printResult(session, options, ({ id }) => id);
    if (!options.json) tell(`Recording ${session.connector}. Close it with: deedglass observe stop ${session.id}`);
  });
}
