import type { Operation } from '../../store/sessions.js';
import { number } from '../format.js';
import { Table } from './surfaces.js';
import { Text } from './text.js';

export const OPERATIONS: Record<Operation, string> = {
  insert: 'Inserts',
  update: 'Updates',
  delete: 'Deletes',
  truncate: 'Truncates',
};

type TableCounts = Partial<Record<Operation, number>>;

const size = ({ insert = 0, update = 0, delete: deletes = 0, truncate }: TableCounts) =>
  truncate ? Number.MAX_SAFE_INTEGER : insert + update + deletes;

/** The most changed table comes first. With `linkTo`, each name is a link. */
export function CountsTable({
  counts,
  linkTo,
}: {
  counts: Record<string, TableCounts>;
  linkTo?: (table: string) => string;
}) {
  const tables = Object.entries(counts).sort(([, one], [, other]) => size(other) - size(one));
  const columns = (Object.keys(OPERATIONS) as Operation[]).filter(
    (operation) => operation !== 'truncate' || tables.some(([, table]) => table.truncate),
  );
  const head = (
    <>
      <th>Table</th>
      {columns.map((operation) => (
        <th class="number">{OPERATIONS[operation]}</th>
      ))}
    </>
  );
  return (
    <Table label="Counts by table" head={head}>
      {tables.map(([name, table]) => (
        <tr>
          <td class="name">
            {linkTo ? (
              <a href={linkTo(name)}>
                <Text of={name} />
              </a>
            ) : (
              <Text of={name} />
            )}
          </td>
          {columns.map((operation) => (
            <td class={table[operation] ? 'number' : 'number zero'}>{number(table[operation] ?? 0)}</td>
          ))}
        </tr>
      ))}
    </Table>
  );
}
