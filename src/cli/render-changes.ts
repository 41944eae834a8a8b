import { plural, printable } from '../config/wording.js';
import type { Change, Transaction } from '../store/sessions.js';
import { indented } from './layout.js';
import type { Colours } from './terminal.js';

export const ROWS_PER_TRANSACTION = 20;
const VALUE_CHARACTERS = 60;
type Cell = Change['cells'][number];

/** Quoted wherever it could be taken for NULL or run into its neighbours. `from` skips a long common start. */
function value(text: string | null, digested: boolean, from = 0): string {
  if (text === null) return 'NULL';
  if (digested) return `<digest ${text.slice(5, 13)}>`;
  const shown = `${from > 0 ? '…' : ''}${text.slice(from, from + VALUE_CHARACTERS)}${text.length > from + VALUE_CHARACTERS ? '…' : ''}`;
  return /^[\w.:+@/-]+$/.test(shown) && shown !== 'NULL' ? shown : `'${printable(shown.replaceAll("'", "''"))}'`;
}

function changedCell({ column, old, new: became, digested }: Cell, partial: boolean, c: Colours): string {
  let common = 0;
  while (old !== null && common < old.length && old[common] === became?.[common]) common++;
  const from = common < VALUE_CHARACTERS - 10 ? 0 : common - 20;
  return `${printable(column)}: ${c.red(partial ? '?' : value(old, digested, from))} → ${c.green(value(became, digested, from))}`;
}

function renderChange({ table, operation, cells, partial }: Change, c: Colours): string {
  const name = printable(table);
  const row = (side: 'old' | 'new', shown: Cell[]) =>
    shown.map((cell) => `${printable(cell.column)}=${value(cell[side], cell.digested)}`).join(' ');
  if (operation === 'truncate') return c.red(c.bold(`! ${name} truncated`));
  if (operation === 'insert') return c.green(`+ ${name} ${row('new', cells)}`);
  if (operation === 'delete') return c.red(`- ${name} ${partial ? '(the old row was not logged)' : row('old', cells)}`);
  const changed = cells.filter((cell) => cell.changed).map((cell) => changedCell(cell, partial, c));
  const identity = row(
    'new',
    cells.filter((cell) => cell.identifies && !cell.changed),
  );
  return `${c.yellow('~')} ${name} ${identity}${identity && '  '}${changed.join(', ') || c.dim('(no value changed)')}`;
}

export function renderTransaction(transaction: Transaction, c: Colours): string[] {
  const { id, committed_at, xid, excluded, change_count, images_kept } = transaction;
  const changes = transaction.changes ?? [];
  const tables = Object.keys(transaction.counts).map(printable);
  const where = tables.length > 3 ? plural(tables.length, 'table') : tables.join(', ');
  const notes = [
    ...(change_count > changes.length ? [`… and ${change_count - changes.length} more`] : []),
    ...(images_kept < change_count ? [`Only the first ${images_kept} images were kept, so it cannot be undone.`] : []),
  ];
  return [
    `${c.bold(id)}  ${plural(change_count, 'change')} in ${where}  ${c.dim(`${committed_at}  xid ${xid}`)}${excluded ? c.yellow('  [left out]') : ''}`,
    ...(transaction.writer ? [c.dim(`  Writer: ${printable(transaction.writer)}`)] : []),
    ...indented([...changes.map((change) => renderChange(change, c)), ...notes.map((note) => c.dim(note))]),
  ];
}
