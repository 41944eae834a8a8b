import { rescueSqlCommand } from '../../config/wording.js';
import type { Session } from '../../store/sessions.js';
import { counted } from '../format.js';
import { Command } from './controls.js';
import { Text } from './text.js';

/** The way back when tables were dropped or altered, for a sealed session that has a baseline. */
export function Rescue({ session }: { session: Session }) {
  const command = rescueSqlCommand(session);
  if (!command || !session.baseline || !session.record) return null;
  const { rows, tables, lacking } = session.baseline;
  return (
    <div class="body tight ways">
      <div>
        <h3>Go back to its baseline</h3>
        <p class="muted">
          The open copied {counted(rows, 'row')} of {counted(tables, 'table')}. The rescue script creates what is
          missing and restores them.
        </p>
        {lacking && (
          <p class="muted">
            The tables’ definitions were not saved: <Text of={lacking} />
          </p>
        )}
      </div>
      <Command text={command} />
      <div>
        <a class="button" href={`/sessions/${session.id}/rescue.sql`}>
          Download the rescue script
        </a>
      </div>
    </div>
  );
}
