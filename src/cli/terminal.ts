import { once } from 'node:events';
import { isatty } from 'node:tty';
import picocolors from 'picocolors';
import { Failure } from '../config/errors.js';
import { printable } from '../config/wording.js';

export type Colours = ReturnType<typeof picocolors.createColors>;

/** A pipe's own `isTTY` is undefined, for which picocolors would guess, and colour wherever CI is set. */
function takesEscapes(stream: { fd: number }): boolean {
  return isatty(stream.fd) && process.env.TERM !== 'dumb';
}

export function coloursFor(stream: { fd: number }): Colours {
  const { NO_COLOR, FORCE_COLOR } = process.env;
  return picocolors.createColors(!NO_COLOR && (FORCE_COLOR ? FORCE_COLOR !== '0' : takesEscapes(stream)));
}

export function print(text: string): void {
  process.stdout.write(`${text}\n`);
}

let isProgressShown = false;

function eraseProgress(): void {
  if (isProgressShown) process.stderr.write('\r\x1b[K');
  isProgressShown = false;
}

/** Progress and errors. */
export function tell(text: string): void {
  eraseProgress();
  process.stderr.write(`${text}\n`);
}

/** A step of a long command, which may quote a user's names. */
export function tellStep(message: string): void {
  tell(printable(message));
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

export async function printResult<T>(
  result: T,
  options: { json?: boolean },
  render: (result: T, colours: Colours) => string | Promise<string>,
): Promise<void> {
  print(options.json ? JSON.stringify(result, null, 2) : await render(result, coloursFor(process.stdout)));
}

export async function printStream(pieces: AsyncIterable<Uint8Array>): Promise<void> {
  for await (const piece of pieces) if (!process.stdout.write(piece)) await once(process.stdout, 'drain');
}

/** Says what is being waited for once that takes a while: in place on a terminal, and a line now and then elsewhere. */
export async function withProgress<T>(what: string, work: Promise<T>, detail?: () => Promise<string>): Promise<T> {
  const inPlace = takesEscapes(process.stderr);
  let seconds = 0;
  let isWaiting = true;
  const show = async () => {
    const more = (await detail?.().catch(() => '')) ?? '';
    if (!isWaiting) return;
    eraseProgress();
    process.stderr.write(`${what} (${seconds} s${more && `, ${more}`})${inPlace ? '' : '\n'}`);
    isProgressShown = inPlace;
  };
  const timer = setInterval(() => {
    if (++seconds % 10 === 3 || inPlace) void show();
  }, 1000);
  try {
    return await work;
  } finally {
    isWaiting = false;
    clearInterval(timer);
    eraseProgress();
  }
}
