import { closest, distance } from 'fastest-levenshtein';
import { KEY_PATHS } from './schema.js';

/** Says what was probably meant by a key that `section` does not have. */
export function describeUnknownKey(section: string[], key: string): string {
  const problem = `unknown key ${JSON.stringify(key)} ${placeOf(section)}.`;
  if (/^(url|dsn|host|port|user|password|database|connection)/i.test(key) && !/env/i.test(key)) {
    return `${problem} Connection details do not go in this file: pass them to init with --url.`;
  }

  const nameOf = (path: string[]) => path.at(-1) ?? '';
  const spelling = key.slice(key.lastIndexOf('.') + 1).toLowerCase();
  const siblings = KEY_PATHS.filter((path) => path.slice(0, -1).join() === section.join()).map(nameOf);
  const nearest = closest(spelling, siblings);
  const anywhere = closest(spelling, KEY_PATHS.map(nameOf));
  const isElsewhere = distance(spelling, anywhere) < Math.min(3, distance(spelling, nearest));
  if (!isElsewhere) return `${problem} The nearest valid key is "${nearest}".`;

  const homes = KEY_PATHS.filter((path) => nameOf(path) === anywhere).map((path) => placeOf(path.slice(0, -1)));
  return `${problem} "${anywhere}" belongs ${homes.join(' or ')}: check the indentation.`;
}

function placeOf(section: string[]): string {
  return section.length > 0 ? `under ${section.join('.')}` : 'at the top level';
}
