import { plural, printable } from '../config/wording.js';
import type { CountersignedAction } from '../gate/index.js';
import { describeOutcome } from '../gate/wording.js';
import type { Action } from '../store/actions.js';
import { countsTable, indented } from './layout.js';
import type { Colours } from './terminal.js';

async function writes({ footprint }: Action, c: Colours): Promise<string[]> {
  if (Object.keys(footprint.tables).length === 0) return ['The plan changes no row.'];
  return [
    'The plan writes:',
    ...(await countsTable(c, footprint.tables, ['insert', 'update', 'delete'])),
    'Locks, until it commits:',
    ...indented(['those rows, and ROW EXCLUSIVE on their tables', ...footprint.locks.map(printable)]),
  ];
}

/** What a countersigner has to see: who asks, why, and what it writes and locks. */
export async function renderRequest(action: Action, c: Colours): Promise<string> {
  const { tables, skip_conflicts } = action.options;
  return [
    `${c.bold(`Action ${action.id}`)}, the undo of ${action.session} on ${action.connector}: ${c.bold(action.state)}`,
    `Asked for by ${printable(action.requested_by)} at ${action.requested_at}: ${printable(action.reason)}`,
    ...(tables ? [`Only these tables: ${tables.map(printable).join(', ')}`] : []),
    ...(skip_conflicts ? ['Rows in conflict are skipped, with those that depend on them.'] : []),
    '',
    ...(await writes(action, c)),
    c.dim(`Plan digest ${action.plan_digest.slice(0, 16)}`),
  ].join('\n');
}

export function renderOutcome(action: Action, c: Colours): string {
  const { id, state, verdict, decided_by, record, transaction, not_compared } = action;
  const colour = verdict === 'matches' ? c.green : verdict || state === 'failed' ? c.red : c.yellow;
  const signed = action.self_countersigned ? 'Self-countersigned' : 'Countersigned';
  const skipped = action.skipped > 0 ? `, with ${plural(action.skipped, 'row')} skipped` : '';
  return [
    decided_by &&
      `${state === 'rejected' ? 'Rejected' : signed} by ${printable(decided_by)} at ${action.decided_at ?? ''}.`,
    colour(c.bold(printable(describeOutcome(action)))),
    not_compared.length > 0 && `Changed since the session, so not compared: ${not_compared.map(printable).join(', ')}`,
    state === 'done' && action.partial && `A partial undo${skipped}. The session is sealed again.`,
    transaction && c.dim(`Transaction ${transaction.id}, xid ${transaction.xid}, at ${transaction.committed_at}`),
    record && `Sealed as record ${record.seq} (${record.hash.slice(0, 16)}).`,
    state === 'pending' && `Run it:     ${c.cyan(`deedglass gate countersign ${id}`)}`,
    state === 'pending' && `Reject it:  ${c.cyan(`deedglass gate reject ${id}`)}`,
    state === 'running' && `Look again:  ${c.cyan(`deedglass gate show ${id}`)}`,
  ]
    .filter(Boolean)
    .join('\n');
}

export function renderCountersigned(action: CountersignedAction, c: Colours): string {
  const rows = action.skipped_rows.map(({ table, key, problem }) => printable(`Skipped ${table}: ${key}: ${problem}`));
  const more = action.skipped > rows.length ? [`… and ${action.skipped - rows.length} more`] : [];
  return [...rows, ...more, renderOutcome(action, c)].join('\n');
}

export async function renderAction(action: Action, c: Colours): Promise<string> {
  return `${await renderRequest(action, c)}\n\n${renderOutcome(action, c)}`;
}
