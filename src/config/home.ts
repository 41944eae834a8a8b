import { mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import path from 'node:path';
import { errorCode, Failure } from './errors.js';

/** The folder that holds connector files, credentials and signed chain heads. */
export function homePath(...parts: string[]): string {
  const { DEEDGLASS_HOME, XDG_CONFIG_HOME } = process.env;
  const home = DEEDGLASS_HOME || path.join(XDG_CONFIG_HOME || path.join(homedir(), '.config'), 'deedglass');
  return path.resolve(home, ...parts);
}

export function connectorFilePath(name: string): string {
  return homePath('connectors', `${checkConnectorName(name)}.yaml`);
}

/** The name goes into file, role and slot names, so it is kept plain and short. */
export function checkConnectorName(name: string): string {
  if (/^[a-z0-9][a-z0-9_-]{0,39}$/.test(name)) return name;
  throw new Failure(
    'usage',
    `${JSON.stringify(name)} is not a connector name.`,
    'Use up to 40 lower-case letters, digits, "-" and "_", such as pg-demo.',
  );
}

export function readIfPresent(file: string): string | undefined {
  try {
    return readFileSync(file, 'utf8');
  } catch (error) {
    if (errorCode(error) === 'ENOENT') return undefined;
    throw error;
  }
}

/** Writes a file that only its owner can read, whole or not at all. */
export function writePrivate(file: string, text: string): void {
  mkdirSync(path.dirname(file), { recursive: true, mode: 0o700 });
  const draft = `${file}.${process.pid}.tmp`;
  writeFileSync(draft, text, { mode: 0o600, flush: true });
  renameSync(draft, file);
}
