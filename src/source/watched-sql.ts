import { readFileSync } from 'node:fs';
import { packagePath } from '../config/package.js';

/** The text of a file in sql/watched/. */
export function watchedSql(name: string): string {
  return readFileSync(packagePath('sql', 'watched', `${name}.sql`), 'utf8');
}
