import type { Command } from 'commander';
import type { CountersignedAction } from '../../gate/index.js';
import type { Action } from '../../store/actions.js';
import { type Client, pathPart, withClient } from '../client.js';
import { table } from '../layout.js';
import { addVerb, type JsonOption, limitOption, type PageOptions } from '../options.js';
import { renderAction, renderCountersigned, renderOutcome, renderRequest } from '../render-action.js';
import { type Colours, coloursFor, confirm, printResult, tell, withProgress } from '../terminal.js';

interface ListOptions extends PageOptions {
  session?: string;
  state?: string;
}

const actionPath = (id: string, rest = '') => `/gate/actions/${pathPart(id)}${rest}`;
const VERDICTS = { matches: 'Matches', does_not_match: "Doesn't match" };

async function renderList(actions: Action[], c: Colours): Promise<string> {
  if (actions.length === 0) return 'No actions.';
  const rows = actions.map((action) => [
    action.id,
    action.session,
    action.state === 'done' && action.partial ? 'done (partial)' : action.state,
    action.verdict ? VERDICTS[action.verdict] : '',
    action.requested_by,
    action.reason.length > 60 ? `${action.reason.slice(0, 59)}…` : action.reason,
  ]);
  return (await table(c, ['action', 'session', 'state', 'verdict', 'asked by', 'reason'], rows)).join('\n');
}

/** Signs the very action that it showed, even if `last` has come to name another meanwhile. */
async function showAndCountersign(client: Client, wanted: string, asks: boolean): Promise<CountersignedAction> {
  const action = await client.get<Action>(actionPath(wanted));
  if (action.state === 'pending') {
    tell(`${await renderRequest(action, coloursFor(process.stderr))}\n`);
    if (asks) await confirm('Countersign it, and run it now?', 'Nothing was run. The action is still pending.');
  }
  return withProgress(
    'Running the undo and checking it',
    client.post<CountersignedAction>(actionPath(action.id, '/countersign')),
  );
}

export function addGate(parent: Command): void {
  const gate = parent.command('gate').description('review, countersign and reject undos');

  addVerb(gate, 'list', 'list actions, newest first', 'gate list --state pending')
    .option('--session <session>', "only this session's")
    .option('--state <state>', 'pending, running, done, failed, rejected or unknown')
    .option('--before <action>', 'only those older than this one')
    .addOption(limitOption())
    .action(async ({ json, ...filter }: ListOptions) => {
      const { actions, next } = await withClient((client) =>
        client.get<{ actions: Action[]; next: string | null }>('/gate/actions', filter),
      );
      await printResult(actions, { json }, renderList);
      if (next) tell(`There are older actions: add --before ${next}`);
    });

  addVerb(gate, 'show <action>', "show an action's footprint, locks and verdict", 'gate show last').action(
    async (id: string, options: JsonOption) => {
      await printResult(await withClient((client) => client.get<Action>(actionPath(id))), options, renderAction);
    },
  );

  addVerb(
    gate,
    'countersign <action>',
    'sign an undo that another admin asked for, and run it',
    'gate countersign last',
  )
    .option('--yes', 'do not ask, even on a terminal')
    .action(async (id: string, { yes, json }: JsonOption & { yes?: boolean }) => {
      const action = await withClient((client) => showAndCountersign(client, id, process.stdin.isTTY && !yes));
      await printResult(action, { json }, renderCountersigned);
      if (action.verdict !== 'matches') process.exitCode = 1;
    });

  addVerb(gate, 'reject <action>', 'refuse or withdraw an undo, and free its session', 'gate reject last')
    .option('--reason <text>', 'why, for the record')
    .action(async (id: string, { reason, json }: JsonOption & { reason?: string }) => {
      const action = await withClient((client) => client.post<Action>(actionPath(id, '/reject'), { reason }));
      await printResult(action, { json }, renderOutcome);
    });
}
