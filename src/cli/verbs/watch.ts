import type { Command } from 'commander';
import { Failure } from '../../config/errors.js';
import { printable } from '../../config/wording.js';
import type { LivePage } from '../../observe/live.js';
import type { Session } from '../../store/sessions.js';
import { type Client, sessionPath, withClient } from '../client.js';
import { addVerb, type JsonOption, tableNames, tableOption } from '../options.js';
import { renderTransaction, ROWS_PER_TRANSACTION } from '../render-changes.js';
import { renderSession } from '../render-session.js';
import { coloursFor, printStream, tell } from '../terminal.js';

interface Options extends JsonOption {
  connector?: string;
  table?: string[];
}

async function newestOpen(client: Client, connector: string | undefined): Promise<Session> {
  const query = { connector, state: 'open', limit: 1 };
  const [session] = (await client.get<{ sessions: Session[] }>('/observe/sessions', query)).sessions;
  if (session) return session;
  throw new Failure('not_found', 'No session is open.', 'Open one with "deedglass observe start", or name a session.');
}

async function* follow(client: Client, id: string, json: boolean, table?: string[]): AsyncGenerator<Uint8Array> {
  const colours = coloursFor(process.stdout);
  let page: LivePage | undefined;
  while (!page?.done) {
    const after: string | undefined = page?.next ?? undefined;
    const lastProblem = page?.problem;
    page = await client.get<LivePage>(sessionPath(id, '/live'), { after, table, changes: ROWS_PER_TRANSACTION });
    if (page.problem && page.problem !== lastProblem) tell(`Changes are held up: ${printable(page.problem)}`);
    for (const transaction of page.transactions) {
      yield Buffer.from(`${json ? JSON.stringify(transaction) : renderTransaction(transaction, colours).join('\n')}\n`);
    }
  }
}

export function addWatch(parent: Command): void {
  addVerb(
    parent,
    'watch [session]',
    "follow a session's changes until it is sealed (default: the newest open one)",
    'observe watch',
    'observe watch last --table orders --json',
  )
    .option('--connector <name>', 'with no session named, the newest open one of this connector')
    .addOption(tableOption())
    .action(async (wanted: string | undefined, options: Options) => {
      const table = await tableNames(options.table);
      await withClient(async (client) => {
        const { id, connector } = await (wanted === undefined
          ? newestOpen(client, options.connector)
          : client.get<Session>(sessionPath(wanted)));
        tell(`Watching ${id} on ${connector}. Ctrl-C leaves the session as it is.`);
        await printStream(follow(client, id, options.json ?? false, table));
        tell(`\n${await renderSession(await client.get<Session>(sessionPath(id)), coloursFor(process.stderr))}`);
      });
    });
}
