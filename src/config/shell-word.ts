import { printable } from './wording.js';

/** One word of a command that someone will paste into a shell. What a terminal would act on is spelt in bytes. */
export function shellWord(text: string): string {
  if (/^[\w/][\w./-]*$/.test(text)) return text;
  if (printable(text) === text) return `'${text.replaceAll("'", "'\\''")}'`;
  return `$'${Buffer.from(text).toString('hex').replace(/../g, '\\x$&')}'`;
}
