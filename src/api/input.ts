import type { Context } from 'hono';
import { bodyLimit } from 'hono/body-limit';
import type { z } from 'zod';
import { Failure } from '../config/errors.js';
import type { UndoOptions } from '../store/scripts.js';

/** Room for 250,000 transaction ids. */
const MAX_BODY_MB = 8;

export const capBody = bodyLimit({
  maxSize: MAX_BODY_MB * 2 ** 20,
  onError() {
    throw new Failure('too_large', `The body is over ${MAX_BODY_MB} MB.`, 'Send the ids in several requests.');
  },
});

/** Postgres text cannot hold a NUL, and would say so less clearly. */
export function refuseNul(text: string): string {
  if (!text.includes('\0')) return text;
  throw new Failure('usage', 'The request holds a NUL character.', 'Remove it.');
}

/** The request's JSON body, checked. zod is loaded here, because reading commands start faster without it. */
export async function readBody<T>(c: Context, shape: (zod: typeof z) => z.ZodType<T>): Promise<T> {
  const [{ z: zod }, text] = await Promise.all([import('zod'), c.req.text()]);
  let json: unknown;
  try {
    json = JSON.parse(text || '{}', (_key, value: unknown) => (typeof value === 'string' ? refuseNul(value) : value));
  } catch (error) {
    throw error instanceof Failure ? error : new Failure('usage', 'The body is not JSON.', 'Send one JSON object.');
  }
  const parsed = shape(zod).safeParse(json);
  if (parsed.success) return parsed.data;
  throw new Failure(
    'usage',
    `The body is not valid.\n${zod.prettifyError(parsed.error)}`,
    'docs/API.md lists each field.',
  );
}

export function queryText(c: Context, name: string): string | undefined {
  const text = c.req.query(name);
  return text ? refuseNul(text) : undefined;
}

export function queryNumber(c: Context, name: string, least: number, most: number): number | undefined {
  const text = queryText(c, name);
  if (text === undefined) return undefined;
  if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
  throw new Failure('usage', `${name} is ${JSON.stringify(text)}.`, `Give a whole number from ${least} to ${most}.`);
}

/** The size of a page of a list. */
export function queryLimit(c: Context): number {
  return queryNumber(c, 'limit', 1, 1000) ?? 50;
}

export function queryChoice<T extends string>(c: Context, name: string, choices: readonly T[]): T | undefined {
  const text = queryText(c, name);
  const choice = choices.find((known) => known === text);
  if (text === undefined || choice) return choice;
  throw new Failure('usage', `${name} is ${JSON.stringify(text)}.`, `Use ${choices.join(' or ')}.`);
}

export function queryFlag(c: Context, name: string): boolean {
  return queryChoice(c, name, ['true', 'false']) === 'true';
}

/** Tables as a session's counts name them. */
export function queryTables(c: Context): string[] | undefined {
  return c.req.queries('table')?.map(refuseNul);
}

export function queryUndoOptions(c: Context): UndoOptions {
  return {
    max_rows: queryNumber(c, 'max_rows', 1, Number.MAX_SAFE_INTEGER),
    tables: queryTables(c),
    skip_conflicts: queryFlag(c, 'skip_conflicts'),
  };
}

export function pathId(c: Context): string {
  return refuseNul(c.req.param('id') ?? '');
}
