import type { Session } from '../../store/sessions.js';
import { counted } from '../format.js';
import type { SessionView } from '../session-view.js';
import { Text } from './text.js';

/** Narrows the undo, and the transactions shown, to some tables; and says what to do at a conflict. */
export function UndoScope({ session, view }: { session: Session; view: SessionView }) {
  const { tables, skip_conflicts } = view.options;
  return (
    <details class="scope">
      <summary>
        Scope: {tables ? `only ${counted(tables.length, 'table')}` : 'all tables'},{' '}
        {skip_conflicts ? 'skipping conflicts' : 'stopping at a conflict'}
      </summary>
      <form class="tight" action={`/sessions/${session.id}#undo`}>
        <fieldset class="row">
          <legend class="muted small">Only these tables</legend>
          {Object.keys(session.counts)
            .sort()
            .map((table) => (
              <label>
                <input type="checkbox" name="table" value={table} checked={tables?.includes(table)} />
                <Text of={table} />
              </label>
            ))}
        </fieldset>
        <label>
          <input type="checkbox" name="skip_conflicts" value="true" checked={skip_conflicts} />
          Skip conflicts: leave those rows and the ones that depend on them, and undo the rest
        </label>
        <div>
          <button>Apply</button>
        </div>
      </form>
    </details>
  );
}
