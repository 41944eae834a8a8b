import { type Action, finishInterruptedActions, type Footprint, listActions, previewUndo } from '../gate/index.js';
import type { Runtime } from '../observe/runtime.js';
import type { Refusal } from '../store/scripts.js';
import { type Session, totalChanges } from '../store/sessions.js';
import { refusalFromCounts } from './queries.js';
import type { SessionView } from './session-view.js';

/** Up to this many changes are planned, and up to this many transactions summed, just to draw a page. */
const SMALL = 5000;
const ACTIONS_SHOWN = 5;

export interface Outlook {
  /** How closely the undo was looked at. Unset when there is none to look at. */
  depth?: 'none yet' | 'counts' | 'rows';
  refusal?: Refusal;
  footprint?: Footprint;
  /** The session's newest. */
  actions: Action[];
}

/** No undo of the session reverses more. A truncate stands for the baseline's rows and those added since. */
export function mostRows({ counts, baseline }: Session): number {
  const truncates = Object.values(counts).some((table) => table.truncate > 0);
  return baseline && truncates ? baseline.rows + 2 * totalChanges(counts) : totalChanges(counts);
}

/** Whether the session's undo would be refused, found out as far as is cheap or was asked for. */
export async function loadOutlook(runtime: Runtime, session: Session, view: SessionView): Promise<Outlook> {
  const { store } = runtime;
  if (session.state === 'undoing') await finishInterruptedActions(runtime);
  const actions = await listActions(store, { session: session.id, limit: ACTIONS_SHOWN });
  if (session.state !== 'sealed' || session.frames !== 'held') return { actions };
  if (view.planned || Math.max(mostRows(session), session.transaction_count) <= SMALL)
    return { depth: 'rows', actions, ...(await previewUndo(runtime, session.id, view.options)) };
  if (view.counted || session.transaction_count <= SMALL)
    return { depth: 'counts', actions, refusal: await refusalFromCounts(store, session.id, view.options) };
  return { depth: 'none yet', actions };
}
