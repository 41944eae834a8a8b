import { plural } from '../config/wording.js';
import type { Action } from '../store/actions.js';

function describeDone({ verdict, differences, note }: Action): string {
  if (verdict === 'matches') return 'Matches: Postgres committed exactly what the plan said.';
  if (verdict === null) return `Committed, but not checked against the plan: ${note ?? ''}.`;
  const tables = Object.entries(differences).map(([name, images]) => `${name} (${plural(images, 'row image')})`);
  return `Doesn't match: what Postgres committed differs from the plan in ${tables.join(', ')}.`;
}

/** Where an action stands, as the CLI and the Console both say it. Holds users' text. */
export function describeOutcome(action: Action): string {
  switch (action.state) {
    case 'pending':
      return `Waiting for ${action.self_countersign_allowed ? 'an' : 'a different'} admin to countersign it.`;
    case 'running':
      return action.committed
        ? 'Committed. Its verdict follows when the decoder has read it.'
        : 'Countersigned, and not known to have committed yet.';
    case 'done':
      return describeDone(action);
    case 'failed':
      return `Not run to the end (${action.causes.join(', ')}). Nothing was changed, and the undo can be asked for again.`;
    case 'rejected':
      return action.note === null ? 'Rejected. Nothing was changed.' : `Rejected: ${action.note}`;
    case 'unknown':
      return `It was interrupted, and the log cannot tell whether it committed: ${action.note ?? ''}. Look at the rows. A second undo stops as a conflict if they are back.`;
  }
}
