import type { Transaction } from '../../store/sessions.js';
import { counted, number } from '../format.js';
import type { SessionView } from '../session-view.js';
import { Form } from './controls.js';
import { Diff } from './diff.js';
import { Badge } from './surfaces.js';
import { Text, Time } from './text.js';

const VERBS = { insert: 'inserted', update: 'updated', delete: 'deleted' } as const;
const TABLES_NAMED = 2;

/** "301 rows updated in public.orders" */
function headline({ counts, change_count }: Transaction): string {
  const tables = Object.entries(counts);
  const where =
    tables.length > TABLES_NAMED ? counted(tables.length, 'table') : tables.map(([name]) => name).join(' and ');
  const did = (operation: keyof typeof VERBS | 'truncate') => tables.some(([, table]) => table[operation] > 0);
  const [only, another] = (['insert', 'update', 'delete', 'truncate'] as const).filter(did);
  if (only === 'truncate') return `Truncated ${where}`;
  if (only && !another) return `${counted(change_count, 'row')} ${VERBS[only]} in ${where}`;
  return `${counted(change_count, 'change')} in ${where}`;
}

function Writer({ transaction: { id, role, application } }: { transaction: Transaction }) {
  if (role === null)
    return (
      <span title="It has no stamp">
        Writer: <strong>unknown</strong>
      </span>
    );
  return (
    <>
      <span id={`${id}-writer`}>
        Role{' '}
        <strong>
          <Text of={role} />
        </strong>{' '}
        (proved)
      </span>
      {application && (
        <span>
          Application{' '}
          <strong>
            <Text of={application} />
          </strong>{' '}
          (self-declared)
        </span>
      )}
    </>
  );
}

interface Props {
  transaction: Transaction;
  isCaught: boolean;
  /** The page to come back to after leaving it out or putting it back. Unset when that cannot be done. */
  view?: SessionView;
}

export function TransactionCard({ transaction, isCaught, view }: Props) {
  const { id, excluded, change_count, images_kept, role } = transaction;
  const changes = transaction.changes ?? [];
  const choice = excluded ? 'include' : 'exclude';
  return (
    <article id={id} class={`card transaction${excluded ? ' excluded' : ''}`} tabindex={-1}>
      <header class="row spread">
        <div>
          <div class="row">
            <h3 id={`${id}-title`}>
              <Text of={headline(transaction)} />
            </h3>
            {isCaught && <Badge tone="bad">Caught</Badge>}
            {excluded && <Badge tone="plain">Left out of the undo</Badge>}
          </div>
          <div class="row muted small">
            <Time at={transaction.committed_at} />
            <code>{id}</code>
            <span>xid {transaction.xid}</span>
            {transaction.writer && <Writer transaction={transaction} />}
          </div>
        </div>
        {view && role && !excluded && (
          <Form action={view.link({}, '/keep-role')} fields={{ role }}>
            <button class="slim" aria-describedby={`${id}-writer`}>
              Exclude all other roles
            </button>
          </Form>
        )}
        {view && (
          <Form action={view.link({}, '/choose')} fields={{ choice, transaction: id }}>
            <button class="slim" aria-describedby={`${id}-title`}>
              {excluded ? 'Include' : 'Exclude'}
            </button>
          </Form>
        )}
      </header>
      <Diff changes={changes} named={Object.keys(transaction.counts).length > 1} />
      {change_count > changes.length && (
        <footer class="muted small">
          Showing {number(changes.length)} of {counted(change_count, 'change')}.
          {images_kept < change_count &&
            ` Only the first ${number(images_kept)} images were kept, so it cannot be undone.`}
        </footer>
      )}
    </article>
  );
}
