import type { Command } from 'commander';
import { withClient } from '../client.js';
import { addVerb, type JsonOption } from '../options.js';
import { printResult, tell } from '../terminal.js';
import { openWithProgress } from '../waiting.js';

export interface OpenOptions extends JsonOption {
  connector?: string;
  label?: string;
  baseline: boolean;
}

export function addOpenOptions(verb: Command): Command {
  return verb
    .option('--connector <name>', 'the connector, if there are several')
    .option('--label <text>', 'what the session is for')
    .option('--no-baseline', 'do not copy the watched tables first, whatever witness.observe.baseline says');
}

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
