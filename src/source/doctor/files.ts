import { existsSync, readdirSync, statSync } from 'node:fs';
import path from 'node:path';
import { homePath } from '../../config/home.js';
import { shellWord } from '../../config/shell-word.js';
import type { Problem } from '../steps.js';
import type { Checklist } from './findings.js';

const OTHERS_WRITE = 0o022;
const OTHERS_ANYTHING = 0o077;

function filesIn(folder: string): string[] {
  return existsSync(folder) ? readdirSync(folder).map((name) => path.join(folder, name)) : [];
}

function withMode(files: string[], bits: number): string[] {
  return files.filter((file) => ((statSync(file, { throwIfNoEntry: false })?.mode ?? 0) & bits) !== 0);
}

/** The connectors that have a file here. It is all there is to go on while the store is away. */
export function localConnectorNames(): string[] {
  return filesIn(homePath('connectors')).flatMap(
    (file) => /^[a-z0-9][a-z0-9_-]{0,39}(?=\.yaml$)/.exec(path.basename(file)) ?? [],
  );
}

export function checkPermissions(list: Checklist): void {
  // Windows has access lists, which a mode does not show.
  if (process.platform === 'win32') return;
  const settings = [homePath(), homePath('credentials'), homePath('connectors'), ...filesIn(homePath('connectors'))];
  const problems: Problem[] = [
    ...withMode(filesIn(homePath('credentials')), OTHERS_ANYTHING).map((file) => ({
      problem: `${file} holds a secret, and is open to other users.`,
      fix: `chmod 600 ${shellWord(file)}`,
    })),
    ...withMode(settings, OTHERS_WRITE).map((file) => ({
      problem: `Other users can change ${file}.`,
      fix: `chmod go-w ${shellWord(file)}`,
    })),
  ];
  list.expectNone('permissions', problems, `Only its owner can change ${homePath()} or read its credentials.`);
}
