import { type Command, Option } from 'commander';
import { Failure } from '../../config/errors.js';
import type { Session, Transaction } from '../../store/sessions.js';
import { type Client, sessionPath, withClient } from '../client.js';
import { addVerb, type JsonOption, tableNames, tableOption, wholeNumber } from '../options.js';
import { renderTransaction, ROWS_PER_TRANSACTION } from '../render-changes.js';
import { renderSession } from '../render-session.js';
import { coloursFor, print, printStream, withProgress } from '../terminal.js';

interface Options extends JsonOption {
  undoSql?: boolean;
  checkSql?: boolean;
  skipConflicts?: boolean;
  rescueSql?: boolean;
  withoutSensitive?: boolean;
  maxRows?: number;
  table?: string[];
  limit: number;
}

async function showForPeople(
  client: Client,
  wanted: string,
  limit: number,
  table: string[] | undefined,
): Promise<void> {
  const colours = coloursFor(process.stdout);
  const session = await client.get<Session>(sessionPath(wanted));
  const isMany = session.transaction_count > limit;
  const { transactions, next } = await client.get<{ transactions: Transaction[]; next: string | null }>(
    sessionPath(session.id, '/transactions'),
    { order: isMany ? 'largest' : 'commit', limit, changes: ROWS_PER_TRANSACTION, table },
  );
  const details = transactions.map((transaction) => renderTransaction(transaction, colours));
  if (next) details.unshift([`The ${limit} largest transactions follow. --limit shows more, and --json lists all.`]);
  print(await renderSession(session, colours, details));
}

function checkOptions({ undoSql, checkSql, rescueSql, skipConflicts, maxRows, withoutSensitive }: Options): void {
  if (skipConflicts && !undoSql) throw new Failure('usage', '--skip-conflicts applies to an undo.', 'Add --undo-sql.');
  if (maxRows && !undoSql && !checkSql) {
    throw new Failure(
      'usage',
      '--max-rows applies to an undo.',
      'Add --undo-sql, or use --limit to see more transactions.',
    );
  }
  if (withoutSensitive && !rescueSql) {
    throw new Failure('usage', '--without-sensitive applies to a rescue.', 'Add --rescue-sql.');
  }
}

async function show(client: Client, id: string, options: Options, table: string[] | undefined): Promise<void> {
  if (options.undoSql || options.checkSql) {
    const query = { max_rows: options.maxRows, table, skip_conflicts: options.skipConflicts };
    const script = client.stream(sessionPath(id, options.checkSql ? '/check.sql' : '/undo.sql'), query);
    await printStream(await withProgress('Planning the undo', script));
  } else if (options.rescueSql) {
    const script = client.stream(sessionPath(id, '/rescue.sql'), {
      table,
      without_sensitive: options.withoutSensitive,
    });
    await printStream(await withProgress('Planning the rescue', script));
  } else if (options.json) {
    await printStream(await client.stream(sessionPath(id), { transactions: 'all' }));
  } else {
    await showForPeople(client, id, options.limit, table);
  }
}

export function addShow(parent: Command): void {
  addVerb(
    parent,
    'show <session>',
    'show what a session recorded, or print its undo',
    'observe show last',
    'observe show last --undo-sql > undo.sql',
    'observe show last --check-sql | psql mydb',
    'observe show last --rescue-sql > rescue.sql',
  )
    .addOption(new Option('--undo-sql', 'print the SQL that undoes it, for you to review and run').conflicts('json'))
    .addOption(
      new Option('--rescue-sql', 'print the SQL that restores dropped or rewritten tables from the baseline').conflicts(
        ['json', 'undoSql', 'checkSql', 'maxRows'],
      ),
    )
    .option('--without-sensitive', 'with --rescue-sql: restore every column but those stored only as digests')
    .addOption(
      new Option('--check-sql', "print a read-only query that lists the undo's conflicts").conflicts([
        'json',
        'undoSql',
        'skipConflicts',
      ]),
    )
    .option('--skip-conflicts', 'with --undo-sql: leave the rows that conflict, and undo the rest')
    .option(
      '--max-rows <n>',
      'with --undo-sql or --check-sql: allow this many changes, in place of undo.max_rows',
      wholeNumber,
    )
    .addOption(tableOption().conflicts('json'))
    .option('--limit <n>', 'how many transactions to show, up to 1000', wholeNumber, 20)
    .action(async (id: string, options: Options) => {
      checkOptions(options);
      const table = await tableNames(options.table);
      await withClient((client) => show(client, id, options, table));
    });
}
