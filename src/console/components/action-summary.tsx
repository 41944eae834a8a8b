import type { Action, ActionState, Footprint } from '../../gate/index.js';
import { number } from '../format.js';
import { Badge, Table, type Tone } from './surfaces.js';
import { Text, Time } from './text.js';

const STANDINGS: Record<ActionState | NonNullable<Action['verdict']>, [name: string, tone: Tone]> = {
  pending: ['Awaiting countersign', 'warn'],
  running: ['Running', 'info'],
  done: ['Done, not checked', 'warn'],
  failed: ['Failed', 'bad'],
  rejected: ['Rejected', 'plain'],
  unknown: ['Outcome unknown', 'bad'],
  matches: ['Matches', 'good'],
  does_not_match: ["Doesn't match", 'bad'],
};

export function standing({ verdict, state }: Action): [name: string, tone: Tone] {
  return STANDINGS[verdict ?? state];
}

export function isUnderWay({ state }: Action): boolean {
  return state === 'pending' || state === 'running';
}

export function rowsWritten({ tables }: Footprint): number {
  return Object.values(tables).reduce((sum, table) => sum + table.insert + table.update + table.delete, 0);
}

export function ActionBadges({ action }: { action: Action }) {
  const [name, tone] = standing(action);
  return (
    <div class="row">
      <Badge tone={tone} live={action.state === 'running'}>
        {name}
      </Badge>
      {action.partial && <Badge tone="plain">Partial</Badge>}
      {action.self_countersigned && <Badge tone="plain">Self-countersigned</Badge>}
    </div>
  );
}

export function ActionTable({ actions }: { actions: Action[] }) {
  const head = (
    <>
      <th>Undo</th>
      <th>Standing</th>
      <th class="wide-only">Requested by</th>
      <th class="wide-only">When</th>
      <th class="number">Rows</th>
    </>
  );
  return (
    <Table label="Undos" head={head}>
      {actions.map((action) => (
        <tr>
          <td class="name">
            <a href={`/gate/${action.id}`} class="clamped">
              <Text of={action.reason} />
            </a>
            <code class="wide-only">
              {action.id} · {action.connector}
            </code>
          </td>
          <td>
            <ActionBadges action={action} />
          </td>
          <td class="wide-only">
            <Text of={action.requested_by} />
          </td>
          <td class="wide-only muted">
            <Time at={action.requested_at} />
          </td>
          <td class="number">{number(rowsWritten(action.footprint))}</td>
        </tr>
      ))}
    </Table>
  );
}
