import { once } from 'node:events';
import { isatty } from 'node:tty';
import picocolors from 'picocolors';
import { Failure } from '../config/errors.js';
import { printable } from '../config/wording.js';

export type Colours = ReturnType<typeof picocolors.createColors>;

export function coloursFor(stream: { fd: number }): Colours {
  const { NO_COLOR, FORCE_COLOR, TERM } = process.env;
  // A pipe's own `isTTY` is undefined, for which picocolors would guess, and colour wherever CI is set.
  const isTerminal = isatty(stream.fd) && TERM !== 'dumb';
  return picocolors.createColors(!NO_COLOR && (FORCE_COLOR ? FORCE_COLOR !== '0' : isTerminal));
}

export function print(text: string): void {
  process.stdout.write(`${text}\n`);
}

/** Progress and errors. */
export function tell(text: string): void {
  process.stderr.write(`${process.stderr.isTTY ? '\r\x1b[K' : ''}${text}\n`);
}

/** Asks on the terminal, and stops with `otherwise` unless the answer is yes. */
export async function confirm(question: string, otherwise: string): Promise<void> {
  const { createInterface } = await import('node:readline/promises');
  const prompt = createInterface({ input: process.stdin, output: process.stderr });
  const answer = await prompt.question(`${question} [y/N] `).finally(() => {
    prompt.close();
  });
  if (!/^y(es)?$/i.test(answer.trim())) throw new Failure('failed', otherwise);
}

/** Text that may hold a user's words on several lines. */
export function printableLines(text: string): string {
  return text.split('\n').map(printable).join('\n');
}

export function printResult<T>(
  result: T,
  options: { json?: boolean },
  render: (result: T, colours: Colours) => string | Promise<string>,
): Promise<void> {
  return Promise.resolve(
    options.json ? JSON.stringify(result, null, 2) : render(result, coloursFor(process.stdout)),
  ).then(print);
}

export async function printStream(pieces: AsyncIterable<Uint8Array>): Promise<void> {
  for await (const piece of pieces) if (!process.stdout.write(piece)) await once(process.stdout, 'drain');
}

/** Says what is being waited for once that takes a while: in place on a terminal, and a line now and then elsewhere. */
export async function withProgress<T>(what: string, work: Promise<T>, detail?: () => Promise<string>): Promise<T> {
  const { isTTY } = process.stderr;
  let seconds = 0;
  let isWaiting = true;
  const show = async () => {
    const more = (await detail?.().catch(() => '')) ?? '';
    if (isWaiting)
      process.stderr.write(
        `${isTTY ? '\r\x1b[K' : ''}${what} (${seconds} s${more && `, ${more}`})${isTTY ? '' : '\n'}`,
      );
  };
  const timer = setInterval(() => {
    if (++seconds % 10 === 3 || isTTY) void show();
  }, 1000);
  try {
    return await work;
  } finally {
    isWaiting = false;
    clearInterval(timer);
    if (isTTY && seconds > 0) process.stderr.write('\r\x1b[K');
  }
}

/** Lines up cells in columns. The columns in `rightAligned` hold numbers. */
export async function table(rows: string[][], rightAligned: number[] = []): Promise<string[]> {
  const isPlain = rows.flat().every((cell) => /^[ -~]*$/.test(cell));
  // Loading it takes longer than most commands spend on the store.
  const width = isPlain ? (text: string) => text.length : (await import('string-width')).default;
  const widths = (rows[0] ?? []).map((_, column) =>
    rows.reduce((most, row) => Math.max(most, width(row[column] ?? '')), 0),
  );
  const pad = (cell: string, column: number) => {
    const space = ' '.repeat((widths[column] ?? 0) - width(cell));
    return rightAligned.includes(column) ? space + cell : cell + space;
  };
  return rows.map((row) => row.map(pad).join('  ').trimEnd());
}
