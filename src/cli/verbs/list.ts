import type { Command } from 'commander';
import { printable, undoSqlCommand } from '../../config/wording.js';
import { type Session, totalChanges } from '../../store/sessions.js';
import { withClient } from '../client.js';
import { shortTime, table } from '../layout.js';
import { addVerb, limitOption, type PageOptions } from '../options.js';
import { type Colours, printResult, tell } from '../terminal.js';

interface Options extends PageOptions {
  connector?: string;
  state?: string;
  caught?: boolean;
}

async function render(sessions: Session[], c: Colours): Promise<string> {
  if (sessions.length === 0) return 'No sessions.';
  const rows = sessions.map((session) => [
    session.id,
    session.connector,
    session.state,
    shortTime(session.opened_at),
    session.transaction_count,
    totalChanges(session.counts),
    session.flags.join(','),
    session.label ?? '',
  ]);
  const [header, ...lines] = await table(
    c,
    ['session', 'connector', 'state', 'opened', 'transactions', 'rows', 'flags', 'label'],
    rows,
  );
  const withCatch = ({ id, caught, frames, state }: Session, row: number) =>
    caught && frames === 'held' && state !== 'undone'
      ? [lines[row], `  ${c.red(printable(caught))} ${c.dim(`Way back: ${undoSqlCommand(id)}`)}`]
      : [lines[row]];
  return [header, ...sessions.flatMap(withCatch)].join('\n');
}

export function addList(parent: Command): void {
  addVerb(parent, 'list', 'list sessions, newest first', 'observe list --state sealed --caught')
    .option('--connector <name>', "only this connector's")
    .option('--state <state>', 'open, closing, sealed, undoing or undone')
    .option('--caught', 'only caught sessions')
    .option('--before <session>', 'only those older than this one')
    .addOption(limitOption())
    .action(async ({ json, ...filter }: Options) => {
      const { sessions, next } = await withClient((client) =>
        client.get<{ sessions: Session[]; next: string | null }>('/observe/sessions', filter),
      );
      await printResult(sessions, { json }, render);
      if (next) tell(`There are older sessions: add --before ${next}`);
    });
}
