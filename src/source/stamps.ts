import type { Sql } from 'postgres';

export const STAMP_TABLE = 'stamp';

/** The name of a connector's stamp schema, of the role that owns it, and of its trigger on each table. */
export function stampName(slot: string): string {
  return `${slot}_stamps`;
}

/** A committed stamp is in the log, so its row can go. One that stays does no harm, and the next probe takes it. */
export async function pruneStamps(watched: Sql, slot: string): Promise<void> {
  await watched.unsafe(`SELECT ${stampName(slot)}.prune()`).catch(() => undefined);
}
