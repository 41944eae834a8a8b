import bytes from 'bytes';
import ms from 'ms';

const DURATION_PART = /\d+(?:\.\d+)? *[a-z]+ */gi;

/** Seconds in "90s", "12h" or "1h30m". A bare number is not a duration: its unit would be a guess. */
export function parseDuration(text: string): number | undefined {
  const parts = text.trim().match(DURATION_PART);
  if (parts?.join('') !== text.trim()) return undefined;
  // To many people "1M" is a month, and ms would read it as a minute.
  if (/\d *M(?![a-zA-Z])/.test(text)) return undefined;
  const total = parts.reduce((sum, part) => sum + ms(part.trim() as ms.StringValue), 0);
  return Number.isFinite(total) ? total / 1000 : undefined;
}

/** Bytes in "512MB" or "1.5 GiB". Units are powers of 1024, as in Postgres, and one is required. */
export function parseSize(text: string): number | undefined {
  // bytes.parse reads whatever it does not know, "2 gigs" included, as that many bytes.
  if (!/^\d+(\.\d+)? *([kmgtp]i?)?b$/i.test(text.trim())) return undefined;
  const size = bytes.parse(text.trim().replace(/i/i, ''));
  return size !== null && Number.isSafeInteger(size) ? size : undefined;
}

export function formatSize(size: number): string {
  return bytes.format(size, { decimalPlaces: 1 })?.replace('KB', 'kB') ?? String(size);
}
