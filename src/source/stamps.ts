import type { Sql } from 'postgres';

export const STAMP_TABLE = 'stamp';

/** The name of a connector's stamp schema, of the role that owns it, and of its trigger on each table. */
export function stampName(slot: string): string {
  return `${slot}_stamps`;
}

/** A committed stamp is in the log, so its row can go. Only a schema that init made is trusted to hold the function. */
export async function pruneStamps(watched: Sql, slot: string, signal: AbortSignal): Promise<void> {
  const name = stampName(slot);
  const ours = await watched`
    SELECT FROM pg_namespace WHERE nspname = ${name} AND pg_get_userbyid(nspowner) = nspname`.signal(signal);
  if (ours.length > 0) await watched.unsafe(`SELECT ${name}.prune()`).signal(signal);
}
