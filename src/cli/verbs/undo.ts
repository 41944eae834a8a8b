import type { Command } from 'commander';
import type { RequestedAction } from '../../api/routes/gate.js';
import { withClient } from '../client.js';
import { addVerb, type JsonOption, tableNames, tableOption } from '../options.js';
import { renderAction } from '../render-action.js';
import { coloursFor, printableLines, printResult, tell, withProgress } from '../terminal.js';

interface Options extends JsonOption {
  reason: string;
  table?: string[];
  skipConflicts?: boolean;
}

export function addUndo(parent: Command): void {
  addVerb(
    parent,
    'undo <session>',
    'ask the Gate to undo a session; another admin countersigns it',
    'observe undo last --reason "the agent cancelled every order"',
  )
    .requiredOption('--reason <text>', 'why, for the countersigner and the record')
    .addOption(tableOption())
    .option('--skip-conflicts', 'leave the rows that conflict, and those that depend on them')
    .action(async (session: string, { reason, table, skipConflicts, json }: Options) => {
      const request = { session, reason, tables: await tableNames(table), skip_conflicts: skipConflicts };
      const action = await withClient((client) =>
        withProgress('Planning the undo', client.post<RequestedAction>('/gate/actions', request)),
      );
      await printResult(action, { json }, renderAction);
      if (action.warning) tell(coloursFor(process.stderr).yellow(printableLines(action.warning)));
    });
}
