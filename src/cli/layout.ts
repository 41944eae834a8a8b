import { printable } from '../config/wording.js';
import type { Colours } from './terminal.js';

export function indented(lines: string[]): string[] {
  return lines.map((line) => `  ${line}`);
}

/** An ISO time in UTC, to the second. */
export function shortTime(time: string): string {
  return `${time.slice(0, 19)}Z`;
}

/** The header's line, then one for each row. Cells may hold users' text. Numbers are aligned to the right. */
export async function table(c: Colours, header: string[], rows: (string | number)[][]): Promise<string[]> {
  const cells = [header, ...rows].map((row) => row.map((cell) => printable(String(cell))));
  const isPlain = cells.flat().every((cell) => /^[ -~]*$/.test(cell));
  // Loading it takes longer than most commands spend on the store.
  const width = isPlain ? (text: string) => text.length : (await import('string-width')).default;
  const widths = header.map((_, column) => cells.reduce((most, row) => Math.max(most, width(row[column] ?? '')), 0));
  const pad = (cell: string, column: number) => {
    const space = ' '.repeat((widths[column] ?? 0) - width(cell));
    return typeof rows[0]?.[column] === 'number' ? space + cell : cell + space;
  };
  const [top, ...lines] = cells.map((row) => row.map(pad).join('  ').trimEnd());
  return [c.dim(top), ...lines];
}

/** How many of each operation every table had, in the order of the tables' names. */
export async function countsTable<Operation extends string>(
  c: Colours,
  counts: Record<string, Record<NoInfer<Operation>, number>>,
  operations: Operation[],
): Promise<string[]> {
  const rows = Object.entries(counts)
    .sort(([one], [other]) => one.localeCompare(other))
    .map(([name, count]) => [name, ...operations.map((operation) => count[operation])]);
  return indented(await table(c, ['table', ...operations.map((operation) => `${operation}s`)], rows));
}
