import { paged } from '../../api/output.js';
import { pageTransactions, type Session, type Transaction } from '../../store/sessions.js';
import type { Store } from '../../store/store.js';
import { caughtTransaction, pageStart } from '../queries.js';
import type { SessionView } from '../session-view.js';
import { Form, Pager, Tabs } from './controls.js';
import { isRecording } from './session-summary.js';
import { TransactionCard } from './transaction.js';

const PAGE = 10;
const ROWS_PER_TRANSACTION = 20;

interface Listing {
  transactions: Transaction[];
  pages: Record<string, string | false>;
  /** It follows a session that is still recording. */
  isNewestFirst: boolean;
  caught: { id: string; link: string } | null;
}

export async function loadTransactions(store: Store, session: Session, view: SessionView): Promise<Listing> {
  const {
    largestFirst,
    options: { tables },
  } = view;
  // Only the plain order has a cheap way to count backwards.
  const isPlain = !largestFirst && !tables;
  const isNewestFirst = isPlain && isRecording(session) && !view.after && !view.fromStart;
  const startOf = (transaction: string | null, back: number) => pageStart(store, session.id, transaction, back);
  const link = (after: string | undefined) =>
    `${view.link({ after, start: !after && isRecording(session) })}#transactions`;

  const after = isNewestFirst ? await startOf(null, PAGE) : view.after;
  const [found, caught] = await Promise.all([
    pageTransactions(store, session.id, {
      largestFirst,
      after,
      tables,
      limit: PAGE + 1,
      changes: ROWS_PER_TRANSACTION,
    }),
    caughtTransaction(store, session.id),
  ]);
  const [transactions, next] = paged(found, PAGE, ({ id }) => id);
  const pages = {
    First: !!after && link(undefined),
    Earlier: !!after && isPlain && link(await startOf(after, PAGE - 1)),
    [largestFirst ? 'Smaller' : 'Later']: !!next && link(next),
    Latest:
      !!next &&
      isPlain &&
      (isRecording(session) ? `/sessions/${session.id}#transactions` : link(await startOf(null, PAGE))),
  };
  const pageOf = async (id: string) =>
    transactions.some((shown) => shown.id === id)
      ? ''
      : view.link({ table: null, order: null, after: await startOf(id, 0) });
  return {
    transactions: isNewestFirst ? transactions.reverse() : transactions,
    pages,
    isNewestFirst,
    caught: caught ? { id: caught, link: `${await pageOf(caught)}#${caught}` } : null,
  };
}

export function Transactions({ session, view, listing }: { session: Session; view: SessionView; listing: Listing }) {
  const action = session.state === 'sealed' ? view.link({}, '/choose') : undefined;
  const ordered = (order?: string) => `${view.link({ order, after: null })}#transactions`;
  return (
    <section id="transactions" class="tight" aria-label="Transactions">
      <div class="row spread">
        <h2>Transactions</h2>
        <div class="row">
          {action && session.caught && session.transaction_count > 1 && (
            <Form action={action} fields={{ choice: 'all_except_caught' }}>
              <button class="slim">Exclude all but the caught</button>
            </Form>
          )}
          <Tabs
            label="Order"
            tabs={[
              [listing.isNewestFirst ? 'Newest first' : 'Commit order', ordered(), !view.largestFirst],
              ['Largest first', ordered('largest'), view.largestFirst],
            ]}
          />
        </div>
      </div>
      {listing.transactions.map((transaction) => (
        <TransactionCard
          transaction={transaction}
          isCaught={transaction.id === listing.caught?.id}
          view={action ? view : undefined}
        />
      ))}
      <Pager links={listing.pages} />
    </section>
  );
}
