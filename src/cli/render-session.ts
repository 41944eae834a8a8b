import {
  ANY_WRITER_CAVEAT,
  FLAG_MEANINGS,
  FRAMES_EXPIRED,
  OBSERVED_CAVEAT,
  plural,
  printable,
  rescueSqlCommand,
  undoSqlCommand,
} from '../config/wording.js';
import { type Session, totalChanges } from '../store/sessions.js';
import { countsTable, indented } from './layout.js';
import type { Colours } from './terminal.js';

const NAMES_SHOWN = 10;

function heading(session: Session, c: Colours): string[] {
  const label = session.label === null ? '' : ` "${printable(session.label)}"`;
  const afterwards = session.made_afterwards ? ', made afterwards' : '';
  return [
    `${c.bold(`Session ${session.id}`)}${label} on ${session.connector}: ${c.bold(session.state)}${afterwards}`,
    c.dim(`${session.opened_at} to ${session.closed_at ?? 'now'}`),
    ...(session.note ? [session.note] : []),
  ];
}

function flags(session: Session, c: Colours): string[] {
  const explained = session.flags.flatMap((flag) => {
    if (flag === 'caught') return [];
    const findings = session.findings
      .filter((finding) => finding.flag === flag)
      .map(({ detail }) => `- ${printable(detail)}`);
    const more =
      findings.length > NAMES_SHOWN ? [`- and ${findings.length - NAMES_SHOWN} more (--json lists all)`] : [];
    const colour = flag === 'ddl' || flag === 'coverage' ? c.red : c.yellow;
    return [
      colour(`${c.bold(`[${flag}]`)} ${FLAG_MEANINGS[flag]}`),
      ...indented([...findings.slice(0, NAMES_SHOWN), ...more]),
    ];
  });
  return [...(session.caught ? [c.red(c.bold(printable(session.caught)))] : []), ...explained];
}

async function counts(session: Session, c: Colours): Promise<string[]> {
  if (session.transaction_count === 0) {
    const isBlind = session.flags.some((flag) => ['ddl', 'coverage', 'incomplete'].includes(flag));
    if (isBlind)
      return [c.bold('No row changes reached the log. That does NOT mean that the data is unchanged: see above.')];
    return [
      session.record ? 'Nothing was committed on the watched tables.' : 'No transactions have been decoded so far.',
    ];
  }
  const truncated = Object.values(session.counts).filter(({ truncate }) => truncate > 0).length;
  const emptied = truncated > 0 ? ` and ${plural(truncated, 'truncated table')}` : '';
  const leftOut = session.excluded_count > 0 ? `, ${session.excluded_count} left out` : '';
  return [
    `${plural(totalChanges(session.counts), 'row change')}${emptied} in ${plural(session.transaction_count, 'transaction')}${leftOut}:`,
    ...(await countsTable(c, session.counts, ['insert', 'update', 'delete', 'truncate'])),
  ];
}

function notWatched({ not_watched: { count, tables } }: Session, c: Colours): string[] {
  if (count === 0) return [];
  const more = count > NAMES_SHOWN ? `, and ${count - NAMES_SHOWN} more` : '';
  return [c.yellow(`Not watched: ${tables.slice(0, NAMES_SHOWN).map(printable).join(', ')}${more}`)];
}

function nextSteps(session: Session, c: Colours): string[] {
  const { id, state } = session;
  if (session.frames !== 'held') return [c.bold(FRAMES_EXPIRED)];
  if (state === 'undone') return ['It has been undone.'];
  const undo = c.cyan(undoSqlCommand(id));
  if (state === 'open')
    return [`Close it:  ${c.cyan(`deedglass observe stop ${id}`)}`, `Then the free way back:  ${undo}`];
  if (state === 'closing') {
    return [
      `It seals once the decoder has caught up; ${c.cyan('deedglass doctor')} says why it has not.`,
      `Then the free way back:  ${undo}`,
    ];
  }
  const rescueCommand = rescueSqlCommand(session);
  const rescue = rescueCommand ? [`Back to its baseline:      ${c.cyan(rescueCommand)}`] : [];
  if (session.transaction_count === 0) return rescue;
  const leaveOut = `Leave out another writer:  ${c.cyan(`deedglass observe exclude ${id} dtx_…`)}`;
  const wayBack = `The free way back:         ${undo}`;
  if (!session.flags.includes('ddl')) return [leaveOut, wayBack, ...rescue];
  return [
    leaveOut,
    ...rescue,
    wayBack,
    '  It is refused for the tables under [ddl]. Add --table for each of the others.',
  ];
}

/** A session for a person. `details` goes between its counts and what to do next. */
export async function renderSession(session: Session, c: Colours, details: string[][] = []): Promise<string> {
  const record = session.record
    ? [`Sealed as record ${session.record.seq} (observe.session_sealed, ${session.record.hash.slice(0, 16)}).`]
    : [];
  const sections = [
    heading(session, c),
    flags(session, c),
    [...(await counts(session, c)), ...notWatched(session, c)],
    ...details,
    [ANY_WRITER_CAVEAT, OBSERVED_CAVEAT, ...record].map((line) => c.dim(line)),
    nextSteps(session, c),
  ];
  return sections
    .filter((lines) => lines.length > 0)
    .map((lines) => lines.join('\n'))
    .join('\n\n');
}
