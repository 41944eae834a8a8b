import { type Command, InvalidArgumentError } from 'commander';
import { Failure } from '../../config/errors.js';
import { plural, printable } from '../../config/wording.js';
import type { Verdict } from '../../record/verdict.js';
import type { SealedRecord } from '../../store/records.js';
import { withClient } from '../client.js';
import { shortTime, table } from '../layout.js';
import { addVerb, type JsonOption, limitOption, type PageOptions, wholeNumber } from '../options.js';
import { type Colours, printResult, printStream, tell, withProgress } from '../terminal.js';

interface ListOptions extends PageOptions {
  session?: string;
  kind?: string;
}

async function renderRecords(records: SealedRecord[], c: Colours): Promise<string> {
  if (records.length === 0) return 'No records.';
  const rows = records.map(({ seq, at, kind, session_id, actor, hash }) => [
    seq,
    shortTime(at),
    kind,
    session_id ?? '',
    actor,
    hash.slice(0, 12),
  ]);
  return (await table(c, ['record', 'at', 'kind', 'session', 'actor', 'hash'], rows)).join('\n');
}

function renderVerdict({ ok, records, head, signed, sessions, problems }: Verdict, c: Colours): string {
  const unsigned = records - (signed?.seq ?? 0);
  return [
    ok ? c.green(`The record is intact: ${plural(records, 'record')}.`) : c.red('The record does not verify.'),
    ...problems.map((problem) => `  ${printable(problem)}`),
    head && `Head      ${printable(head)}`,
    signed
      ? `Signed    up to record ${signed.seq} at ${printable(signed.signed_at)}${unsigned > 0 ? `; ${unsigned} newer not signed yet` : ''}`
      : records > 0 && 'Signed    no signed head, so a rewritten or shortened chain would not show',
    signed && `Key       ${signed.key}`,
    sessions &&
      `Sessions  ${sessions.held} checked against their frames, ${sessions.expired} expired, ${sessions.purged} purged`,
  ]
    .filter(Boolean)
    .join('\n');
}

function keyFingerprint(text: string): string {
  if (/^sha256:[0-9a-f]{64}$/i.test(text)) return text.toLowerCase();
  throw new InvalidArgumentError('Give it as "record verify" prints it: sha256: and 64 hex digits.');
}

async function verify(file: string | undefined, options: JsonOption & { key?: string }): Promise<void> {
  const { pinKey } = await import('../../record/verdict.js');
  const verifying =
    file === undefined
      ? withClient((client) => client.get<Verdict>('/records/verify'))
      : import('../../record/export.js').then(({ verifyFile }) => verifyFile(file));
  const verdict = pinKey(await withProgress('Recomputing digests', verifying), options.key);
  await printResult(verdict, options, renderVerdict);
  if (!verdict.ok) {
    const message = `Verification found ${plural(verdict.problems.length, 'problem')}.`;
    throw new Failure('failed', message, 'docs/RECORD.md says what each means and what to do next.');
  }
  if (file !== undefined && !options.key) tell('Anyone can sign a file. Add --key with the fingerprint you trust.');
}

export function addRecord(program: Command): void {
  const record = program.command('record').description('list, verify and export the sealed record');

  addVerb(record, 'list', 'list records, newest first', 'record list --session last')
    .option('--session <session>', "only this session's")
    .option('--kind <kind>', 'only this kind, such as observe.session_sealed')
    .option('--before <n>', 'only those older than this record', wholeNumber)
    .addOption(limitOption())
    .action(async ({ json, ...filter }: ListOptions) => {
      const { records, next } = await withClient((client) =>
        client.get<{ records: SealedRecord[]; next: number | null }>('/records', filter),
      );
      await printResult(records, { json }, renderRecords);
      if (next) tell(`There are older records: add --before ${next}`);
    });

  addVerb(
    record,
    'verify [file]',
    'check the store against its signed head, or an exported file with no database',
    'record verify',
    'record verify record.jsonl --key sha256:9f2c…',
  )
    .option('--key <fingerprint>', 'fail unless this key signed it', keyFingerprint)
    .action(verify);

  addVerb(record, 'export', 'print the chain and its signed head as JSON lines', 'record export > record.jsonl').action(
    () => withClient(async (client) => printStream(await client.stream('/records/export'))),
  );
}
