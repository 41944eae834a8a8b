import { Failure } from './errors.js';
import { parseDuration } from './units.js';

const ISO = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(:\d\d)?(\.\d{1,6})?)? ?(Z|[+-](?:0\d|1[0-5])(?::?[0-5]\d)?)?$/i;
const HOUR_MS = 3_600_000;
const LONGEST_AGO_SECONDS = 36_500 * 86_400;

/** Kept as text, because a Date has no microseconds. */
type Moment = { iso: string; secondsAgo?: never } | { iso?: never; secondsAgo: number };

function readIso(text: string): { wallClock: string; fraction: string; zone: string | undefined } | undefined {
  const [, date, time = '00:00', seconds, fraction = '', zone] = ISO.exec(text.trim()) ?? [];
  const wallClock = `${date ?? ''}T${time}${seconds ?? ':00'}`;
  // A day that does not exist is either invalid or rolls over into the next month.
  const exists = (new Date(`${wallClock}Z`).toJSON() as string | null)?.startsWith(wallClock);
  return exists && !wallClock.startsWith('0') && (seconds || !fraction) ? { wallClock, fraction, zone } : undefined;
}

/** An ISO time with its zone, or a duration, which means that long ago. */
export function parseMoment(text: string): Moment {
  const secondsAgo = parseDuration(text);
  if (secondsAgo !== undefined && secondsAgo <= LONGEST_AGO_SECONDS) return { secondsAgo };
  const time = readIso(text);
  if (time?.zone) return { iso: `${time.wallClock}${time.fraction}${time.zone}` };
  throw new Failure(
    'usage',
    `${JSON.stringify(text)} ${time ? 'has no time zone' : 'is not a time'}.`,
    'Give an ISO time such as 2027-01-02T10:00:00Z or 2027-01-02T11:00+01:00, or how long ago, such as 2h.',
  );
}

/** Gives an ISO time that has no zone this machine's. Any other text comes back as it is. */
export function inLocalZone(text: string): string {
  const time = readIso(text);
  if (!time || time.zone) return text;
  const local = new Date(time.wallClock);
  const offsetAt = (hours: number) => new Date(local.getTime() + hours * HOUR_MS).getTimezoneOffset();
  if (offsetAt(-1) !== offsetAt(1)) {
    const problem = `The clocks changed within an hour of ${time.wallClock}, so it may not be one moment.`;
    throw new Failure('usage', problem, 'Add its offset, such as +01:00 or Z.');
  }
  return `${local.toISOString().slice(0, 19)}${time.fraction}Z`;
}
