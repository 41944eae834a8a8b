import { plural, printable } from '../config/wording.js';
import type { CountersignedAction } from '../gate/index.js';
import { describeOutcome } from '../gate/wording.js';
import type { Action } from '../store/actions.js';
import { type Colours, table } from './terminal.js';

const indented = (lines: string[]) => lines.map((line) => `  ${line}`);

async function writes({ footprint }: Action, c: Colours): Promise<string[]> {
  const rows = Object.entries(footprint.tables)
    .sort(([one], [other]) => one.localeCompare(other))
    .map(([name, n]) => [printable(name), ...[n.insert, n.update, n.delete].map(String)]);
  if (rows.length === 0) return ['The plan changes no row.'];
  const [header = '', ...lines] = await table([['table', 'inserts', 'updates', 'deletes'], ...rows], [1, 2, 3]);
  return [
    'The plan writes:',
    ...indented([c.dim(header), ...lines]),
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
