import { execFileSync } from 'node:child_process';

export function isRoot(): boolean {
  return process.getuid?.() === 0;
}

/** The account to run the server as, if not this process's own: Postgres refuses to run as root. */
export function serverAccount(): { uid: number; gid: number } | undefined {
  const id = (flag: string) => Number(execFileSync('id', [flag, 'nobody'], { encoding: 'utf8' }));
  return isRoot() ? { uid: id('-u'), gid: id('-g') } : undefined;
}
