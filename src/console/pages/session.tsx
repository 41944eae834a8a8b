import { Hono } from 'hono';
import { pathId } from '../../api/input.js';
import { ANY_WRITER_CAVEAT, OBSERVED_CAVEAT } from '../../config/wording.js';
import { readSession, type Session, totalChanges } from '../../store/sessions.js';
import { Caught } from '../components/caught.js';
import { CountsTable } from '../components/counts.js';
import { Findings } from '../components/findings.js';
import { Page } from '../components/layout.js';
import { isRecording, SessionBadges, SessionName } from '../components/session-summary.js';
import { Facts, Region } from '../components/surfaces.js';
import { Text, Time } from '../components/text.js';
import { TimelineChart } from '../components/timeline.js';
import { loadTransactions, Transactions } from '../components/transactions.js';
import { UndoArea } from '../components/undo-area.js';
import type { ConsoleEnv } from '../context.js';
import { counted, duration, number } from '../format.js';
import { glanceAtSession, readTimeline, type Timeline } from '../queries.js';
import { SessionView } from '../session-view.js';
import { loadOutlook } from '../undo-outlook.js';

function Heading({ session }: { session: Session }) {
  const { opened_at, closed_at, closed_by, opened_by } = session;
  return (
    <header class="tight">
      <p class="muted small">
        <a href="/sessions">Sessions</a> / <code>{session.id}</code>
      </p>
      <div class="row">
        <h1>
          <SessionName session={session} />
        </h1>
        <SessionBadges session={session} />
      </div>
      <Facts
        of={{
          Connector: session.connector,
          Opened: <Time at={opened_at} />,
          Closed: closed_at && <Time at={closed_at} />,
          Lasted: closed_at && duration(opened_at, closed_at),
          Baseline: session.baseline && counted(session.baseline.rows, 'row'),
          'Opened by': <Text of={opened_by} />,
          'Closed by': closed_by && closed_by !== opened_by && <Text of={closed_by} />,
        }}
      />
    </header>
  );
}

function nothingRecorded({ flags, record }: Session): string {
  if (flags.some((flag) => ['ddl', 'coverage', 'incomplete'].includes(flag)))
    return 'No row changes reached the log. That does not mean that the data is unchanged: see above.';
  return record
    ? 'Nothing was committed on the watched tables.'
    : 'Nothing so far. Changes appear here as Postgres commits them.';
}

function Activity({ session, timeline, view }: { session: Session; timeline: Timeline; view: SessionView }) {
  if (session.transaction_count === 0 && !session.uncounted)
    return <p class="card empty">{nothingRecorded(session)}</p>;
  const figure = (count: number) => (session.uncounted ? '…' : number(count));
  return (
    <div class="thirds">
      <section class="card body tight" aria-label="Changes over time">
        <Facts
          large
          of={{
            'Row changes': figure(totalChanges(session.counts)),
            Transactions: figure(session.transaction_count),
            Tables: figure(Object.keys(session.counts).length),
            'Left out': number(session.excluded_count),
          }}
        />
        {session.frames === 'held' && <TimelineChart timeline={timeline} />}
      </section>
      <section class="card counts" aria-label="Counts by table">
        {session.uncounted ? (
          <p class="empty">
            <a href={view.link({ counted: true })}>Counting…</a>
          </p>
        ) : (
          <CountsTable counts={session.counts} linkTo={(table) => view.link({ table, after: null })} />
        )}
      </section>
    </div>
  );
}

function RecordLine({ session: { id, record } }: { session: Session }) {
  if (!record) return <p>Not in the record yet: a session is sealed when it closes.</p>;
  return (
    <p>
      Sealed as <a href={`/record?session=${id}`}>record {record.seq}</a>, <code>observe.session_sealed</code>, with
      hash <code title={record.hash}>{record.hash.slice(0, 16)}</code>.
    </p>
  );
}

export const sessionPage = new Hono<ConsoleEnv>().get('/:id', async (c) => {
  const { store } = c.var.runtime;
  const glance = await glanceAtSession(store, pathId(c));
  const view = new SessionView(c, glance.id);
  const session = glance.uncounted && view.counted ? await readSession(store, glance.id) : glance;
  const [timeline, listing, outlook] = await Promise.all([
    readTimeline(store, session.id),
    loadTransactions(store, session, view),
    loadOutlook(c.var.runtime, session, view),
  ]);
  const willChange = isRecording(session) || session.state === 'undoing' || outlook.depth === 'none yet';
  const { tables } = view.options;

  return c.render(
    <Page
      title={session.label || session.id}
      section="Sessions"
      refresh={willChange ? view.link({ counted: true, unknown: view.unknownLeftOut }) : undefined}
    >
      <Region id="summary">
        <Heading session={session} />
        <Caught session={session}>
          {listing.caught && session.frames === 'held' && (
            <a class="button slim" href={listing.caught.link}>
              See the transaction
            </a>
          )}
        </Caught>
        <Findings session={session} />
      </Region>
      <Region id="activity">
        <Activity session={session} timeline={timeline} view={view} />
        <aside class="caveats muted small">
          <p>{ANY_WRITER_CAVEAT}</p>
          <p>{OBSERVED_CAVEAT}</p>
          <RecordLine session={session} />
        </aside>
        {view.unknownLeftOut && (
          <p class="notice warn">
            That also left out {counted(view.unknownLeftOut, 'transaction')} whose writer is unknown.
          </p>
        )}
        {tables && (
          <p class="notice info">
            The undo and the transactions below are narrowed to{' '}
            <strong>
              <Text of={tables.join(', ')} />
            </strong>
            . <a href={view.link({ table: null, after: null })}>Show all tables</a>
          </p>
        )}
      </Region>
      <Region id="undo">
        <UndoArea session={session} view={view} outlook={outlook} />
      </Region>
      <Region id="changes">
        {listing.transactions.length > 0 && session.frames === 'held' && (
          <Transactions session={session} view={view} listing={listing} />
        )}
      </Region>
    </Page>,
  );
});
