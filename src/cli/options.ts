import { type Command, InvalidArgumentError, Option } from 'commander';

export interface JsonOption {
  json?: boolean;
}

export interface PageOptions extends JsonOption {
  before?: string | number;
  limit: number;
}

export interface NewSessionOptions extends JsonOption {
  connector?: string;
  label?: string;
}

export interface OpenOptions extends NewSessionOptions {
  baseline: boolean;
}

/** A verb with its one-line summary, its examples and --json. */
export function addVerb(parent: Command, usage: string, summary: string, ...examples: string[]): Command {
  return parent
    .command(usage)
    .description(summary)
    .option('--json', 'print the result as JSON')
    .addHelpText(
      'after',
      `\nExample${examples.length > 1 ? 's' : ''}:\n${examples.map((line) => `  deedglass ${line}`).join('\n')}`,
    );
}

export function addNewSessionOptions(verb: Command): Command {
  return verb
    .option('--connector <name>', 'the connector, if there are several')
    .option('--label <text>', 'what the session is for');
}

export function addOpenOptions(verb: Command): Command {
  return addNewSessionOptions(verb).option(
    '--no-baseline',
    'do not copy the watched tables first, whatever witness.observe.baseline says',
  );
}

export function limitOption(): Option {
  return new Option('--limit <n>', 'how many, up to 1000').argParser(wholeNumber).default(50);
}

export function tableOption(): Option {
  return new Option('--table <table>', 'only this table (repeatable)').argParser(collect);
}

export function wholeNumber(text: string): number {
  if (/^[1-9]\d{0,14}$/.test(text)) return Number(text);
  throw new InvalidArgumentError('Give a whole number, 1 or more.');
}

export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

/** --table values as a session's counts spell them. */
export async function tableNames(written: string[] | undefined): Promise<string[] | undefined> {
  if (!written) return undefined;
  const { parseTableList, formatTableName } = await import('../config/names.js');
  return written.flatMap(parseTableList).map(formatTableName);
}
