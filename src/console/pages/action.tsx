import { Hono } from 'hono';
import { pathId } from '../../api/input.js';
import { Failure } from '../../config/errors.js';
import {
  type Action,
  countersign,
  type CountersignedAction,
  describeOutcome,
  finishInterruptedActions,
  missingWriteConnection,
  readAction,
  reject,
} from '../../gate/index.js';
import { locateSession, type Session } from '../../store/sessions.js';
import type { Store } from '../../store/store.js';
import { ActionBadges, isUnderWay, rowsWritten, standing } from '../components/action-summary.js';
import { Form } from '../components/controls.js';
import { CountsTable } from '../components/counts.js';
import { ShortList } from '../components/findings.js';
import { Page } from '../components/layout.js';
import { SessionName } from '../components/session-summary.js';
import { Card, Facts, Notice, Region, Table } from '../components/surfaces.js';
import { Lines, Text, Time } from '../components/text.js';
import { type ConsoleContext, type ConsoleEnv, formValue } from '../context.js';
import { counted, number } from '../format.js';
import { glanceAtSession } from '../queries.js';

/** Why this admin's countersign would not get as far as running it. */
async function obstacle(store: Store, action: Action, actor: string): Promise<Failure | undefined> {
  try {
    await store.sql`SELECT require_countersigner(find_action(${action.id}), ${actor})`;
  } catch (thrown) {
    const error = store.explain(thrown);
    if (error instanceof Failure) return error;
    throw error;
  }
  return missingWriteConnection((await locateSession(store, action.session)).connector);
}

function Heading({ action, session }: { action: Action; session: Session }) {
  const { decided_by, decided_at } = action;
  const decided = action.state === 'rejected' ? 'Rejected' : 'Countersigned';
  return (
    <header class="tight">
      <p class="muted small">
        <a href="/gate">Gate</a> / <code>{action.id}</code>
      </p>
      <div class="row">
        <h1>
          Undo of{' '}
          <a href={`/sessions/${session.id}`}>
            <SessionName session={session} />
          </a>
        </h1>
        <ActionBadges action={action} />
      </div>
      <Facts
        of={{
          Connector: action.connector,
          'Requested by': <Text of={action.requested_by} />,
          Requested: <Time at={action.requested_at} />,
          [`${decided} by`]: decided_by && <Text of={decided_by} />,
          [decided]: decided_at && <Time at={decided_at} />,
        }}
      />
    </header>
  );
}

function Outcome({ action }: { action: Action }) {
  const { transaction, record, skipped, not_compared } = action;
  return (
    <Notice tone={standing(action)[1]} title={<Text of={describeOutcome(action)} />}>
      {skipped > 0 && <p>It left {counted(skipped, 'row')} in place, because of conflicts.</p>}
      {not_compared.length > 0 && (
        <p>
          Not compared: <Text of={not_compared.join(', ')} />
        </p>
      )}
      {transaction && (
        <p>
          Transaction <code>{transaction.id}</code> (xid {transaction.xid}) made{' '}
          {counted(transaction.changes, 'change')}.
        </p>
      )}
      {record && (
        <p>
          Sealed as <a href={`/record?session=${action.session}`}>record {record.seq}</a>, with hash{' '}
          <code title={record.hash}>{record.hash.slice(0, 16)}</code>.
        </p>
      )}
    </Notice>
  );
}

function Plan({ action, session }: { action: Action; session: Session }) {
  const { footprint, options } = action;
  const included = `${number(session.transaction_count - session.excluded_count)} of ${counted(session.transaction_count, 'transaction')}`;
  return (
    <div class="halves">
      <Card title="Request">
        <div class="body tight">
          <blockquote>
            <Lines of={action.reason} />
          </blockquote>
          <Facts
            of={{
              Undoes: isUnderWay(action) && included,
              Tables: options.tables ? <Text of={options.tables.join(', ')} /> : 'All that it changed',
              'At a conflict': options.skip_conflicts ? 'Skips those rows' : 'Stops, and changes nothing',
              'Plan digest': <code title={action.plan_digest}>{action.plan_digest.slice(0, 16)}</code>,
            }}
          />
        </div>
      </Card>
      <Card title="Footprint" aside={<span class="muted small">{counted(rowsWritten(footprint), 'row')}</span>}>
        <CountsTable counts={footprint.tables} />
        <div class="body tight ways">
          <h3>Locks</h3>
          {footprint.locks.length > 0 ? (
            <ShortList items={footprint.locks} most={Infinity} />
          ) : (
            <p class="muted">It blocks nothing but the rows that it writes.</p>
          )}
        </div>
      </Card>
    </div>
  );
}

function Decision({ action, blocked }: { action: Action; blocked?: Failure }) {
  return (
    <section class="card halves split" aria-label="Decision">
      <Form action={`/gate/${action.id}/countersign`} class="body tight">
        <div>
          <h2>Countersign</h2>
          <p class="muted">This runs the undo now, in one transaction on {action.connector}.</p>
        </div>
        {blocked && (
          <div class="notice warn">
            <Lines of={[blocked.message, blocked.hint].filter(Boolean).join(' ')} />
          </div>
        )}
        <div>
          <button class="primary" disabled={Boolean(blocked)}>
            Countersign and run
          </button>
        </div>
      </Form>
      <Form action={`/gate/${action.id}/reject`} class="body tight">
        <div>
          <h2>Reject</h2>
          <p class="muted">Nothing is changed, and the session is free again.</p>
        </div>
        <div class="row">
          <input
            class="grows"
            name="reason"
            aria-label="Why it is rejected"
            placeholder="Why (optional)"
            maxlength={2000}
            autocomplete="off"
          />
          <button>Reject</button>
        </div>
      </Form>
    </section>
  );
}

function SkippedRows({ rows }: { rows: CountersignedAction['skipped_rows'] }) {
  return (
    <Card
      title="Rows left as they were"
      aside={<span class="muted small">This list is shown once, and kept nowhere.</span>}
    >
      <Table
        label="Skipped rows"
        head={
          <>
            <th>Table</th>
            <th>Key</th>
            <th>Why</th>
          </>
        }
      >
        {rows.map((row) => (
          <tr>
            {[row.table, row.key, row.problem].map((text) => (
              <td>
                <Text of={text} />
              </td>
            ))}
          </tr>
        ))}
      </Table>
    </Card>
  );
}

async function show(c: ConsoleContext, action: Action | CountersignedAction): Promise<Response> {
  const { store } = c.var.runtime;
  const session = await glanceAtSession(store, action.session);
  const isPending = action.state === 'pending';
  const blocked = isPending ? await obstacle(store, action, c.var.actor) : undefined;
  return c.render(
    <Page
      title={`Undo of ${session.label || session.id}`}
      section="Gate"
      refresh={isUnderWay(action) ? `/gate/${action.id}` : undefined}
    >
      <Region id="action">
        <Heading action={action} session={session} />
        <Outcome action={action} />
        <Plan action={action} session={session} />
      </Region>
      <Region id="decision">{isPending && <Decision action={action} blocked={blocked} />}</Region>
      {'skipped_rows' in action && <SkippedRows rows={action.skipped_rows} />}
    </Page>,
  );
}

export const actionPage = new Hono<ConsoleEnv>()
  .get('/:id', async (c) => {
    await finishInterruptedActions(c.var.runtime);
    return show(c, await readAction(c.var.runtime.store, pathId(c)));
  })

  .post('/:id/countersign', async (c) => {
    const action = await countersign(c.var.runtime, c.var.actor, pathId(c));
    // A redirect would lose the skipped rows.
    return action.skipped_rows.length > 0 ? show(c, action) : c.redirect(`/gate/${action.id}`, 303);
  })

  .post('/:id/reject', async (c) => {
    const { id } = await reject(
      c.var.runtime,
      c.var.actor,
      pathId(c),
      (await formValue(c, 'reason')).trim() || undefined,
    );
    return c.redirect(`/gate/${id}`, 303);
  });
