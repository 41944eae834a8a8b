import type { Change } from '../../store/sessions.js';
import { counted } from '../format.js';
import { Text } from './text.js';

type Cell = Change['cells'][number];

const SHORT_CHARACTERS = 48;
/** Where the store cuts a value for display. */
const MOST_CHARACTERS = 2000;
/** Updates show their key, every changed column, and others until there are this many. */
const UPDATE_COLUMNS = 8;
const VERBS = { insert: 'Inserted', update: 'Updated', delete: 'Deleted', truncate: 'Truncated' };

/** With `from`, a short stretch of the value that starts there. */
function Value({ text, digested, from }: { text: string | null; digested: boolean; from?: number }) {
  if (text === null) return <i>NULL</i>;
  if (digested) return <i title="Sensitive: only a digest is stored">digest {text.slice(5, 13)}</i>;
  if (text === '') return <i>empty</i>;
  const [start, end] = from === undefined ? [0, MOST_CHARACTERS - 1] : [from, from + SHORT_CHARACTERS];
  return <Text of={`${start > 0 ? '…' : ''}${text.slice(start, end)}${text.length > end ? '…' : ''}`} />;
}

/** Skips a long start that the old and new values share, so that what is shown differs. */
function firstDifference({ old, new: became }: Cell): number {
  let common = 0;
  while (old !== null && common < old.length && old[common] === became?.[common]) common++;
  return common < SHORT_CHARACTERS - 8 ? 0 : common - 12;
}

function CellValues({ cell, change, from }: { cell: Cell; change: Change; from?: number }) {
  const value = (text: string | null) => <Value text={text} digested={cell.digested} from={from} />;
  const old = change.partial && cell.old === null ? <i>not logged</i> : value(cell.old);
  if (!cell.changed) return change.operation === 'delete' ? old : value(cell.new);
  return (
    <>
      <del>{old}</del> → <ins>{value(cell.new)}</ins>
    </>
  );
}

function DiffCell({ cell, change }: { cell: Cell; change: Change }) {
  const short = <CellValues cell={cell} change={change} from={cell.changed ? firstDifference(cell) : 0} />;
  const isLong = !cell.digested && Math.max(cell.old?.length ?? 0, cell.new?.length ?? 0) > SHORT_CHARACTERS - 8;
  const isContext = change.operation === 'update' && !cell.identifies;
  return (
    <td class={cell.changed ? 'changed' : isContext ? 'same' : undefined}>
      {isLong ? (
        <details>
          <summary>{short}</summary>
          <div>
            <CellValues cell={cell} change={change} />
          </div>
        </details>
      ) : (
        short
      )}
    </td>
  );
}

/** Consecutive changes to one table. */
function TableDiff({ changes, named }: { changes: [Change, ...Change[]]; named: boolean }) {
  const [{ table, cells }] = changes;
  const columns = cells.map(({ column, identifies }, place) => {
    const changed = changes.some((change) => change.cells[place]?.changed);
    return { column, place, changed, rank: identifies ? 0 : changed ? 1 : 2 };
  });
  const onlyUpdates = changes.every(({ operation }) => operation === 'update');
  const shown = columns
    .sort((one, other) => one.rank - other.rank)
    .filter(({ rank }, index) => rank < 2 || !onlyUpdates || index < UPDATE_COLUMNS);
  const hidden = columns.length - shown.length;
  return (
    <div class="diff scroll" role="group" aria-label="Changed rows" tabindex={0}>
      <table>
        <caption class={named ? undefined : 'unseen'}>
          <Text of={table} />
        </caption>
        <thead>
          <tr>
            <th>Change</th>
            {shown.map(({ column, changed }) => (
              <th class={changed ? 'changed' : undefined}>
                <Text of={column} />
              </th>
            ))}
            <th>{hidden > 0 && `and ${counted(hidden, 'unchanged column')}`}</th>
          </tr>
        </thead>
        <tbody>
          {changes.map((change) => (
            <tr class={change.operation}>
              <td>
                <span class="key">{VERBS[change.operation]}</span>
              </td>
              {shown
                .map(({ place }) => change.cells[place])
                .map((cell) => cell && <DiffCell cell={cell} change={change} />)}
              <td class="same">{change.operation === 'truncate' && 'every row of the table'}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

/** With `named`, each table's name stands above its rows. */
export function Diff({ changes, named }: { changes: Change[]; named: boolean }) {
  const layout = ({ table, cells }: Change) => JSON.stringify([table, ...cells.map(({ column }) => column)]);
  const runs: [Change, ...Change[]][] = [];
  for (const change of changes) {
    const run = runs.at(-1);
    if (run && layout(run[0]) === layout(change)) run.push(change);
    else runs.push([change]);
  }
  return (
    <>
      {runs.map((run) => (
        <TableDiff changes={run} named={named} />
      ))}
    </>
  );
}
