import { queryChoice, queryFlag, queryNumber, queryText, queryUndoOptions } from '../api/input.js';
import type { UndoOptions } from '../store/scripts.js';
import type { ConsoleContext } from './context.js';
import { address, type Query } from './format.js';

/** What the address of a session's page says about how to show it. */
export class SessionView {
  readonly options: UndoOptions;
  readonly largestFirst: boolean;
  /** The page of transactions starts after this one. */
  readonly after: string | undefined;
  /** The script asks for what the page came without, because that takes a pass over every transaction. */
  readonly counted: boolean;
  /** Someone asked for the undo to be planned, however large it is. */
  readonly planned: boolean;
  /** An open session shows its newest transactions, unless this is set. */
  readonly fromStart: boolean;
  /** How many transactions without a stamp were just left out, along with the other roles'. */
  readonly unknownLeftOut: number | undefined;

  constructor(
    c: ConsoleContext,
    readonly id: string,
  ) {
    const { tables, skip_conflicts } = queryUndoOptions(c);
    this.options = { tables, skip_conflicts };
    this.largestFirst = queryChoice(c, 'order', ['commit', 'largest']) === 'largest';
    this.after = queryText(c, 'after');
    this.counted = queryFlag(c, 'counted');
    this.planned = queryFlag(c, 'plan');
    this.fromStart = queryFlag(c, 'start');
    this.unknownLeftOut = queryNumber(c, 'unknown', 1, Number.MAX_SAFE_INTEGER);
  }

  /** This view with `changes`. `below` is a path under the session's, such as a form's action. */
  link(changes: Query = {}, below = ''): string {
    return address(`/sessions/${this.id}${below}`, {
      table: this.options.tables,
      skip_conflicts: this.options.skip_conflicts,
      order: this.largestFirst && 'largest',
      after: this.after,
      start: this.fromStart,
      ...changes,
    });
  }
}
