import type { Command } from 'commander';
import { runAgent } from '../agent.js';
import { withClient } from '../client.js';
import { addVerb } from '../options.js';
import { renderSession } from '../render-session.js';
import { coloursFor, tell } from '../terminal.js';
import { closeWithProgress, openWithProgress } from '../waiting.js';
import { addOpenOptions, type OpenOptions } from './start.js';

export function addRun(parent: Command): void {
  const verb = addVerb(
    parent,
    'run <command...>',
    'open a session, run a command, seal the session and print it to stderr',
    'observe run --connector shop -- ./agent.sh',
  );
  addOpenOptions(verb)
    .passThroughOptions()
    .action(async (command: string[], options: OpenOptions) => {
      await withClient(async (client) => {
        const { id, connector } = await openWithProgress(client, options);
        const colours = coloursFor(process.stderr);
        if (!options.json) tell(colours.dim(`Deedglass is recording ${connector} as ${id}.`));
        process.exitCode = await runAgent(command);
        const session = await closeWithProgress(client, id);
        tell(options.json ? JSON.stringify(session) : `\n${await renderSession(session, colours)}`);
      });
    });
}
