/** What the CLI and the Console both say. */
export const ANY_WRITER_CAVEAT =
  "Changes from any writer during this window appear here. Leave out anything that wasn't the agent before you undo.";
export const OBSERVED_CAVEAT = 'Observed: what Postgres committed. Nothing was compared with what the agent said.';
export const FRAMES_EXPIRED = 'Frames expired: undo no longer possible';

export const FLAG_MEANINGS = {
  caught: 'One transaction truncated a table or changed many of its rows.',
  overlap: 'Another session on this connector was open at the same time, and holds the same transactions.',
  decoder_behind: 'The decoder had not reached the close after 30 seconds.',
  incomplete: 'Sealed before the decoder reached the close, so transactions may be missing.',
  ddl: 'Watched tables were altered or dropped. Rows may have changed or gone without being counted here.',
  coverage: 'The change log was blind for part of the window. Changes may be missing here.',
} as const;

export function undoSqlCommand(sessionId: string): string {
  return `deedglass observe show ${sessionId} --undo-sql`;
}

/** The way back for a session whose tables were altered or lost sight of, if it has a baseline. */
export function rescueSqlCommand(session: {
  id: string;
  flags: string[];
  baseline: object | null;
}): string | undefined {
  const isNeeded = session.flags.includes('ddl') || session.flags.includes('coverage');
  return isNeeded && session.baseline ? `deedglass observe show ${session.id} --rescue-sql` : undefined;
}

export function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

/** Spells out control characters and the marks that reorder text, so that a value cannot drive a terminal. */
export function printable(text: string): string {
  const short: Partial<Record<string, string>> = { '\n': '\\n', '\r': '\\r', '\t': '\\t' };
  return text.replace(
    /[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu,
    (mark) => short[mark] ?? `\\u${mark.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}
