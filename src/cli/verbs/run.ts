import type { Command } from 'commander';
import { Failure } from '../../config/errors.js';
import type { Flag, Session } from '../../store/sessions.js';
import { findAccount } from '../account.js';
import { runAgent } from '../agent.js';
import { withClient } from '../client.js';
import { addOpenOptions, addVerb, type OpenOptions } from '../options.js';
import { Recording } from '../recording.js';
import { renderSession } from '../render-session.js';
import { coloursFor, tell } from '../terminal.js';
import { openWithProgress } from '../waiting.js';

interface Options extends OpenOptions {
  user?: string;
  failOnCaught?: boolean;
}

const CAUGHT_EXIT_CODE = 4;
const FAILING_FLAGS: Flag[] = ['caught', 'ddl', 'coverage'];

/** A session that is not sealed whole cannot be called clean. */
function exitCodeForPipelines({ id, state, flags }: Session): number {
  if (flags.some((flag) => FAILING_FLAGS.includes(flag))) return CAUGHT_EXIT_CODE;
  if (state !== 'closing' && !flags.includes('incomplete')) return 0;
  throw new Failure(
    'failed',
    `The decoder has not reached the end of ${id}, so --fail-on-caught cannot pass it.`,
    'Run "deedglass doctor".',
  );
}

async function run(command: string[], options: Options): Promise<void> {
  const colours = coloursFor(process.stderr);
  const account = options.user === undefined ? undefined : findAccount(options.user);
  if (account && [0, process.getuid?.()].includes(account.uid))
    tell(colours.yellow(`--user ${account.name} separates nothing: that user can read all that Deedglass can.`));
  await withClient(async (client) => {
    const { id, connector } = await openWithProgress(client, options);
    if (!options.json) tell(colours.dim(`Deedglass is recording ${connector} as ${id}.`));
    const recording = new Recording(client, id);
    const exitCode = await recording.during(runAgent(command, id, account));
    const sessions = await recording.close();
    for (const session of sessions)
      tell(options.json ? JSON.stringify(session) : `\n${await renderSession(session, colours)}`);
    if (!recording.isUnbroken) {
      throw new Failure(
        'failed',
        `The recording was disturbed while the command was running. The command exited ${exitCode}.`,
        'Look at each session above, and undo the newest first. If the agent did this, see docs/SECURITY.md.',
      );
    }
    process.exitCode =
      exitCode === 0 && options.failOnCaught ? Math.max(...sessions.map(exitCodeForPipelines)) : exitCode;
  });
}

export function addRun(parent: Command): void {
  const verb = addVerb(
    parent,
    'run <command...>',
    'open a session, run a command, seal the session and print it to stderr',
    'observe run --connector shop -- ./agent.sh',
    'observe run --user agent --fail-on-caught -- ./agent.sh',
  );
  addOpenOptions(verb)
    .option('--user <name>', 'run the command as this OS user (needs root)')
    .option('--fail-on-caught', 'exit 4 if the command succeeds but the session is flagged caught, ddl or coverage')
    .passThroughOptions()
    .action(run);
}
