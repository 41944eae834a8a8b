import { execFileSync } from 'node:child_process';
import { Failure } from '../config/errors.js';

export interface Account {
  name: string;
  uid: number;
  gid: number;
  home: string;
}

function lookUp(name: string): Account | undefined {
  // Only such a name is safe for the shell, which is the one portable way to a home directory.
  if (!/^[A-Za-z_][\w.@-]*$/.test(name)) return undefined;
  const output = (program: string, ...args: string[]) =>
    execFileSync(program, args, { encoding: 'utf8', stdio: 'pipe' }).trim();
  try {
    const [uid, gid] = [Number(output('id', '-u', name)), Number(output('id', '-g', name))];
    return { name, uid, gid, home: output('sh', '-c', `echo ~${name}`) };
  } catch {
    return undefined;
  }
}

/** The OS user that `observe run --user` names, if this process may become it. */
export function findAccount(name: string): Account {
  const account = lookUp(name);
  if (!account) {
    throw new Failure(
      'usage',
      `There is no OS user named ${JSON.stringify(name)}.`,
      'Create one for the agent, as docs/SECURITY.md shows.',
    );
  }
  if (![0, account.uid].includes(process.getuid?.() ?? -1)) {
    throw new Failure(
      'usage',
      `Only root can run a command as ${name}.`,
      `Run Deedglass as root, or drop --user and make the command "sudo -u ${name} COMMAND".`,
    );
  }
  return account;
}
