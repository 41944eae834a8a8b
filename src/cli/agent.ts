import { spawn } from 'node:child_process';
import { constants } from 'node:os';
import { errorCode } from '../config/errors.js';
import { printable } from '../config/wording.js';
import type { Account } from './account.js';
import { tell } from './terminal.js';

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT'] as const;

/** The admin's key and credentials must not become the agent's. */
function agentEnvironment(session: string, account: Account | undefined): NodeJS.ProcessEnv {
  const withheld = account ? /^(DEEDGLASS_|XDG_|SUDO_|SSH_AUTH_SOCK$)/i : /^DEEDGLASS_/i;
  return {
    // Lets pg_stat_activity and attribution tell the command's connections from others.
    PGAPPNAME: `deedglass:${session}`,
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !withheld.test(name))),
    ...(account && { HOME: account.home, USER: account.name, LOGNAME: account.name }),
  };
}

/**
 * Runs the command on our terminal, and returns its exit code as a shell would. Signals go to the command and
 * leave this process alive, so that it can still seal the session.
 */
export async function runAgent([command = '', ...args]: string[], session: string, account?: Account): Promise<number> {
  let child: ReturnType<typeof spawn> | undefined;
  let interrupted = false;
  const forward = (signal: NodeJS.Signals) => {
    interrupted ||= signal === 'SIGINT';
    // A terminal has sent Ctrl-C to the command already, and many take a second one as "quit now".
    if (!(process.stdin.isTTY && (signal === 'SIGINT' || signal === 'SIGQUIT'))) child?.kill(signal);
  };
  for (const signal of SIGNALS) process.on(signal, forward);
  try {
    return await new Promise<number>((resolve, reject) => {
      child = spawn(command, args, {
        stdio: 'inherit',
        env: agentEnvironment(session, account),
        uid: account?.uid,
        gid: account?.gid,
      });
      child.on('error', reject);
      child.on('exit', (code, signal) => {
        resolve(signal ? 128 + constants.signals[signal] : interrupted && code === 0 ? 130 : (code ?? 1));
      });
    });
  } catch (error) {
    const isMissing = errorCode(error) === 'ENOENT' || command === '';
    tell(`${printable(command)}: ${isMissing ? 'command not found' : 'cannot be run'}`);
    if (isMissing && /\s/.test(command)) tell('No shell reads it. Leave the quotes off, or put sh -c before it.');
    return isMissing ? 127 : 126;
  } finally {
    // One more signal is borne while the session seals. A second ends us, and the next command finishes the seal.
    for (const signal of SIGNALS) process.once(signal, () => undefined).off(signal, forward);
  }
}
