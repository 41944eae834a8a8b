import type { PropsWithChildren } from 'hono/jsx';
import { shellWord } from '../../config/shell-word.js';
import { FRAMES_EXPIRED, undoSqlCommand } from '../../config/wording.js';
import type { Session } from '../../store/sessions.js';
import { counted } from '../format.js';
import type { SessionView } from '../session-view.js';
import { mostRows, type Outlook } from '../undo-outlook.js';
import { ActionTable, isUnderWay, rowsWritten } from './action-summary.js';
import { Command, Form } from './controls.js';
import { ShortList } from './findings.js';
import { Rescue } from './rescue.js';
import { isRecording } from './session-summary.js';
import { Card, type Tone } from './surfaces.js';
import { Lines } from './text.js';
import { UndoScope } from './undo-scope.js';

interface Props {
  session: Session;
  view: SessionView;
  outlook: Outlook;
}

function Statement({ tone, says, children }: PropsWithChildren<{ tone: Tone; says: string }>) {
  return (
    <div class={`body tight outlook ${tone}`}>
      <p>
        <strong>{says}</strong> {children}
      </p>
    </div>
  );
}

function Standing({ session, view, outlook: { depth, refusal, footprint } }: Props) {
  if (isRecording(session)) {
    return (
      <Statement tone="info" says="It can be undone once it is sealed.">
        {session.state === 'open' ? (
          <>
            Close it with <code>deedglass observe stop {session.id}</code>
          </>
        ) : (
          'It seals when the decoder has caught up.'
        )}
      </Statement>
    );
  }
  if (session.state === 'undoing')
    return (
      <Statement tone="warn" says="An undo is at the Gate.">
        Until it is decided, no transaction can be excluded or included.
      </Statement>
    );
  if (refusal) {
    return (
      <div class="body tight outlook bad">
        <strong>This undo would be refused.</strong>
        <Lines of={refusal.message.replace(/^The undo of .*\n/, '')} />
        <div class="muted">
          <Lines of={refusal.hint} />
        </div>
      </div>
    );
  }
  if (footprint) {
    const tables = Object.keys(footprint.tables).length;
    if (rowsWritten(footprint) === 0)
      return (
        <Statement tone="plain" says="Nothing to undo.">
          The included transactions leave no row changed.
        </Statement>
      );
    return (
      <div class="body tight outlook good">
        <p>
          <strong>
            Ready to undo {counted(rowsWritten(footprint), 'row')} in {counted(tables, 'table')}.
          </strong>{' '}
          {view.options.skip_conflicts
            ? 'Rows that someone has changed since are left as they are, and listed.'
            : 'If someone has changed one of them since, the undo stops and changes nothing.'}
        </p>
        <ShortList items={footprint.locks.map((lock) => `Takes ${lock}`)} />
      </div>
    );
  }
  return (
    <Statement
      tone="info"
      says={depth === 'counts' ? 'Its counts and flags allow an undo.' : 'Checking its counts and flags…'}
    >
      It is too large to plan for every visit. <a href={`${view.link({ plan: true })}#undo`}>Check every row now</a>
    </Statement>
  );
}

function FreeWay({ session, view, outlook: { refusal } }: Props) {
  const { tables = [], skip_conflicts } = view.options;
  const reasons = refusal?.reasons ?? [];
  // Only the Gate is held to undo.max_rows, and only it needs a working decoder.
  const maxRows = reasons.includes('max_rows') && mostRows(session);
  const isPossible = !isRecording(session) && reasons.every((reason) => reason === 'max_rows' || reason === 'state');
  const command = [
    undoSqlCommand(session.id),
    ...tables.map((table) => `--table ${shellWord(table)}`),
    ...(skip_conflicts ? ['--skip-conflicts'] : []),
    ...(maxRows ? [`--max-rows ${maxRows}`] : []),
  ];
  const download = (file: string) => view.link({ order: null, after: null, max_rows: maxRows }, file);
  return (
    <div class="body tight">
      <div>
        <h3>Run the SQL yourself</h3>
        <p class="muted">The free way back: one transaction that you review and run.</p>
      </div>
      <Command text={command.join(' ')} />
      <div class="row">
        {isPossible ? (
          <>
            <a class="button" href={download('/undo.sql')}>
              Download the script
            </a>
            <a class="small" href={download('/check.sql')}>
              Download a query that lists conflicts
            </a>
          </>
        ) : (
          <button disabled>Download the script</button>
        )}
      </div>
    </div>
  );
}

function GateWay({ session, view, outlook: { refusal, footprint, actions } }: Props) {
  const waiting = actions.find(isUnderWay);
  const isPossible = session.state === 'sealed' && !refusal && !(footprint && rowsWritten(footprint) === 0);
  return (
    <div class="body tight">
      <div>
        <h3>Send it through the Gate</h3>
        <p class="muted">An admin countersigns it, and the result is checked against the plan.</p>
      </div>
      {waiting ? (
        <div>
          <a class="button primary" href={`/gate/${waiting.id}`}>
            Review the undo
          </a>
        </div>
      ) : (
        <Form action={view.link({}, '/undo')}>
          <fieldset class="tight" disabled={!isPossible}>
            <input
              name="reason"
              aria-label="Reason"
              placeholder="Reason (sealed in the record)"
              maxlength={2000}
              autocomplete="off"
              required
            />
            <div>
              <button class="primary">Request the undo</button>
            </div>
          </fieldset>
        </Form>
      )}
    </div>
  );
}

/** Both ways back, side by side, under what would stand in their way. */
export function UndoArea(props: Props) {
  const {
    session,
    view,
    outlook: { actions },
  } = props;
  const isOver = session.state === 'undone' ? 'It has been undone.' : session.frames !== 'held' && FRAMES_EXPIRED;
  return (
    <Card title="Undo" aside={!isOver && session.state === 'sealed' && <UndoScope session={session} view={view} />}>
      {isOver ? (
        <Statement tone={session.state === 'undone' ? 'good' : 'warn'} says={isOver} />
      ) : (
        <>
          {actions.some(({ state }) => state === 'done') && (
            <Statement tone="warn" says="Part of it has been undone.">
              Rows that are back already count as conflicts for another undo.
            </Statement>
          )}
          <Standing {...props} />
          <div class="halves ways split">
            <FreeWay {...props} />
            <GateWay {...props} />
          </div>
          <Rescue session={session} />
        </>
      )}
      {actions.length > 0 && (
        <div class="ways">
          <ActionTable actions={actions} />
        </div>
      )}
    </Card>
  );
}
