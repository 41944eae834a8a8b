import { open } from 'node:fs/promises';
import { errorMessage, Failure } from '../config/errors.js';
import { readLinks } from '../store/records.js';
import type { Store } from '../store/store.js';
import { headProblem, type Link } from './chain.js';
import { BrokenRecord, readSignedHead, signHead } from './head.js';
import { parseSignedHead, type SignedHead } from './signature.js';
import { Audit, type Verdict } from './verdict.js';

const HEADER = '{"format":"deedglass-record","version":1}';

/** The chain up to a freshly signed head, as JSON lines. A broken chain is given whole, with the last good head. */
export async function* exportRecord(store: Store): AsyncGenerator<string> {
  const [head, end] = await signHead(store).then(
    (signed) => [signed, signed?.seq ?? 0] as const,
    (error: unknown) => {
      if (error instanceof BrokenRecord) return [readSignedHead(), Infinity] as const;
      throw error;
    },
  );
  if (end === 0) throw new Failure('state', 'The record is empty.', 'Export it once a session has been sealed.');
  yield `${HEADER}\n`;
  for await (const { seq, hash, entry } of readLinks(store.sql, 0)) {
    if (seq > end) break;
    yield `${JSON.stringify({ seq, hash, entry })}\n`;
  }
  if (head) yield `${JSON.stringify(head)}\n`;
}

function parseLink(line: string): Link | undefined {
  try {
    const { seq, hash, entry } = JSON.parse(line) as Partial<Record<keyof Link, unknown>>;
    const isLink = typeof seq === 'number' && typeof hash === 'string' && typeof entry === 'string';
    return isLink ? { seq, hash, entry } : undefined;
  } catch {
    return undefined;
  }
}

async function* linesOf(file: string): AsyncGenerator<string> {
  try {
    const handle = await open(file);
    try {
      yield* handle.readLines();
    } finally {
      await handle.close();
    }
  } catch (error) {
    throw new Failure('usage', `Cannot read ${file}: ${errorMessage(error)}.`, 'Check the path.');
  }
}

/** Checks an export, with no database and no home. */
export async function verifyFile(file: string): Promise<Verdict> {
  const lines = linesOf(file);
  const first = await lines.next();
  if (first.done || first.value.trim() !== HEADER) {
    await lines.return(undefined);
    throw new Failure('usage', `${file} is not an exported record.`, 'Make one with "deedglass record export > FILE".');
  }
  const audit = new Audit();
  let head: SignedHead | undefined;
  let number = 1;
  for await (const line of lines) {
    number++;
    if (line.trim() === '') continue;
    const link = parseLink(line);
    if (head) audit.report(`Line ${number} comes after the signed head.`);
    else if (link) audit.follow(link);
    else head = parseSignedHead(line);
    if (!link && !head) audit.report(`Line ${number} is neither a record nor a correctly signed head.`);
  }
  if (!head) audit.report('The file does not end with a signed head: it was cut short or altered.');
  else if (audit.last.seq > head.seq) audit.report(`The records after record ${head.seq} are not signed.`);
  else audit.report(headProblem(head, audit.last.seq === head.seq ? audit.last.hash : undefined));
  return audit.verdict(head, null);
}
