import type { Command } from 'commander';
import { withClient } from '../client.js';
import { addVerb, type JsonOption } from '../options.js';
import { renderSession } from '../render-session.js';
import { printResult } from '../terminal.js';
import { closeWithProgress } from '../waiting.js';

export function addStop(parent: Command): void {
  addVerb(parent, 'stop <session>', 'close a session and seal it', 'observe stop last').action(
    async (id: string, options: JsonOption) => {
      await printResult(await withClient((client) => closeWithProgress(client, id)), options, renderSession);
    },
  );
}
