import { readFileSync } from 'node:fs';
import path from 'node:path';

/** A file or folder that ships with the package. */
export function packagePath(...parts: string[]): string {
  return path.join(import.meta.dirname, '..', '..', ...parts);
}

export const { version } = JSON.parse(readFileSync(packagePath('package.json'), 'utf8')) as { version: string };
