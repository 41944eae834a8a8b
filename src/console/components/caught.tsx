import type { PropsWithChildren } from 'hono/jsx';
import { FRAMES_EXPIRED, undoSqlCommand } from '../../config/wording.js';
import type { Session } from '../../store/sessions.js';
import { Command } from './controls.js';
import { Text } from './text.js';

function FreeWayBack({ session }: { session: Session }) {
  const now = session.state === 'undone' ? 'It has been undone.' : session.frames !== 'held' && `${FRAMES_EXPIRED}.`;
  return (
    <>
      <div class="row">
        <span>The free way back{session.record ? '' : ', once it is sealed'}:</span>
        <Command text={undoSqlCommand(session.id)} />
      </div>
      {now && <p>{now}</p>}
    </>
  );
}

/** The only component that shows the caught line, so that the free way back is always beside it. */
export function Caught({ session, children }: PropsWithChildren<{ session: Session }>) {
  if (!session.caught) return null;
  return (
    <div class={`notice caught tight ${session.state === 'undone' ? 'plain' : 'bad'}`}>
      <div class="row spread">
        <strong class="line">
          <Text of={session.caught} />
        </strong>
        {children}
      </div>
      <FreeWayBack session={session} />
    </div>
  );
}
