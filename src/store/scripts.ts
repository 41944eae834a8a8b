import { Failure } from '../config/errors.js';
import type { Store } from './store.js';

/** As the planner in SQL reads them. */
export interface UndoOptions {
  max_rows?: number;
  tables?: string[];
  /** Leave the conflicting rows, and those that depend on them, and undo the rest. */
  skip_conflicts?: boolean;
  /** In place of the undo, a read-only query that lists its conflicts. */
  check?: boolean;
}

export interface RescueOptions {
  tables?: string[];
  /** Restore the other columns of a table whose sensitive values were stored only as digests. */
  without_sensitive: boolean;
}

export interface Refusal {
  reasons: string[];
  message: string;
  hint: string;
}

export type ScriptRequest = { kind: 'undo'; options: UndoOptions } | { kind: 'rescue'; options: RescueOptions };

/** The script, piece by piece. Throws the refusal before the first piece. */
export function streamScript(store: Store, session: string, { kind, options }: ScriptRequest): AsyncGenerator<string> {
  // One snapshot, so that an exclusion made meanwhile cannot split the plan.
  return store.download(async function* (sql) {
    const refusal = await store.value<Refusal | null>(
      sql`SELECT ${sql(`plan_${kind}`)}(${session}, ${JSON.stringify(options)}::text::jsonb)`,
    );
    if (refusal) throw new Failure('refused', refusal.message, refusal.hint);
    const script = sql<{ piece: string }[]>`SELECT piece FROM ${sql(`${kind}_script`)}(${session})`;
    for await (const rows of script.cursor(8)) for (const { piece } of rows) yield `${piece}\n`;
  });
}
