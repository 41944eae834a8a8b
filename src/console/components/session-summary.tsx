import { FLAG_MEANINGS } from '../../config/wording.js';
import type { Flag, Session, SessionState } from '../../store/sessions.js';
import { totalChanges } from '../../store/sessions.js';
import { number } from '../format.js';
import { Badge, Table, type Tone } from './surfaces.js';
import { Text, Time } from './text.js';

export const STATES: Record<SessionState, [name: string, tone: Tone]> = {
  open: ['Open', 'info'],
  closing: ['Closing', 'info'],
  sealed: ['Sealed', 'plain'],
  undoing: ['Undoing', 'warn'],
  undone: ['Undone', 'good'],
};

export const FLAGS: Record<Flag, [name: string, tone: Tone]> = {
  caught: ['Caught', 'bad'],
  overlap: ['Overlaps another', 'warn'],
  decoder_behind: ['Decoder behind', 'warn'],
  incomplete: ['Incomplete', 'bad'],
  ddl: ['Schema changed', 'bad'],
  coverage: ['Gap in coverage', 'bad'],
};

/** Whether its page can change with nobody acting. */
export function isRecording({ state }: Session): boolean {
  return state === 'open' || state === 'closing';
}

export function SessionName({ session }: { session: Session }) {
  return <Text of={session.label || `Session on ${session.connector}`} />;
}

export function SessionBadges({ session }: { session: Session }) {
  const [state, tone] = STATES[session.state];
  return (
    <div class="row">
      <Badge tone={tone} live={isRecording(session)}>
        {state}
      </Badge>
      {session.flags.map((flag) => (
        <Badge tone={FLAGS[flag][1]} title={FLAG_MEANINGS[flag]}>
          {FLAGS[flag][0]}
        </Badge>
      ))}
      {session.made_afterwards && <Badge tone="plain">Made afterwards</Badge>}
      {session.frames !== 'held' && <Badge tone="plain">Frames expired</Badge>}
    </div>
  );
}

export function SessionTable({ sessions }: { sessions: Session[] }) {
  const head = (
    <>
      <th>Session</th>
      <th>State</th>
      <th class="wide-only">Connector</th>
      <th class="wide-only">Opened</th>
      <th class="number wide-only">Transactions</th>
      <th class="number">Rows</th>
    </>
  );
  return (
    <Table label="Sessions" head={head}>
      {sessions.map((session) => (
        <tr>
          <td class="name">
            <a href={`/sessions/${session.id}`}>
              <SessionName session={session} />
            </a>
            <code class="wide-only">{session.id}</code>
          </td>
          <td>
            <SessionBadges session={session} />
          </td>
          <td class="wide-only">{session.connector}</td>
          <td class="wide-only muted">
            <Time at={session.opened_at} />
          </td>
          <td class="number wide-only">{session.uncounted ? 'counting…' : number(session.transaction_count)}</td>
          <td class="number">{session.uncounted ? '…' : number(totalChanges(session.counts))}</td>
        </tr>
      ))}
    </Table>
  );
}
