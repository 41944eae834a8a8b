import type { Refusal, UndoOptions } from './scripts.js';
import type { Store } from './store.js';

/** `unknown`: its runner died around the commit, and the log has a gap just there. */
export const ACTION_STATES = ['pending', 'running', 'done', 'failed', 'rejected', 'unknown'] as const;
export type ActionState = (typeof ACTION_STATES)[number];

/** The Gate keeps to `undo.max_rows`. */
export type GateOptions = Omit<UndoOptions, 'max_rows'>;

export interface Footprint {
  tables: Record<string, { insert: number; update: number; delete: number }>;
  /** One sentence for each lock that blocks more than the undo's own rows. */
  locks: string[];
}

export interface Action {
  id: string;
  session: string;
  connector: string;
  state: ActionState;
  verdict: 'matches' | 'does_not_match' | null;
  reason: string;
  options: GateOptions;
  plan_digest: string;
  footprint: Footprint;
  /** It leaves some of the session's included changes in place. */
  partial: boolean;
  skipped: number;
  requested_by: string;
  requested_at: string;
  /** Who countersigned or rejected it. */
  decided_by: string | null;
  decided_at: string | null;
  self_countersign_allowed: boolean;
  self_countersigned: boolean;
  committed: boolean;
  finished_at: string | null;
  transaction: { id: string; xid: number; committed_at: string; changes: number; digest: string } | null;
  /** For each table, how many row images the transaction and the plan do not share. */
  differences: Record<string, number>;
  not_compared: string[];
  /** Why it failed: refusal reasons, `interrupted`, or a SQLSTATE. */
  causes: string[];
  /** Why it was rejected, or has no verdict. */
  note: string | null;
  record: { seq: number; hash: string } | null;
}

export interface ActionFilter {
  session?: string;
  state?: ActionState;
  before?: string;
  limit: number;
}

export type Preview = { footprint: Footprint; refusal?: undefined } | { footprint?: undefined; refusal: Refusal };

/** Resolves `last` too. */
export function readAction(store: Store, wanted: string): Promise<Action> {
  return store.value(store.sql`SELECT action_json(find_action(${wanted}))`);
}

/** Newest first. */
export function listActions(store: Store, filter: ActionFilter): Promise<Action[]> {
  const { session = null, state = null, before = null, limit } = filter;
  return store.values(store.sql`SELECT list_actions(${session}, ${state}, ${before}, ${limit})`);
}
