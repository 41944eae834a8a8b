import { z } from 'zod';
import { distinct, parseColumnName, parseIdentifier, parseTableName } from './names.js';
import type { Settings } from './settings.js';
import { parseDuration, parseSize } from './units.js';

// Each message finishes the sentence "KEY must be …".

function parsed<Value>(expected: string, parse: (text: string) => Value | undefined) {
  return z.string(expected).transform((text, context) => {
    const value = parse(text);
    if (value === undefined) context.addIssue(expected);
    // Once there is an issue, zod hands the value to nobody.
    return value as Value;
  });
}

function within(parse: (text: string) => number | undefined, least: string, most: string) {
  return (text: string) => {
    const value = parse(text) ?? NaN;
    return value >= Number(parse(least)) && value <= Number(parse(most)) ? value : undefined;
  };
}

function duration(standard: string, least = '1s', most = '36500d') {
  const expected = `a duration from ${least} to ${most} with its unit (ms, s, m, h, d, w), such as ${standard}`;
  return parsed(expected, within(parseDuration, least, most)).prefault(standard);
}

function size(standard: string) {
  const expected = `a size from 1kB to 1PB with its unit (kB, MB, GB, TB), such as ${standard}`;
  return parsed(expected, within(parseSize, '1kB', '1PB')).prefault(standard);
}

/** The upper bound is that of a Postgres integer. */
function count(standard: number) {
  const expected = 'a whole number from 1 to 2147483647, in digits only and without quotes';
  return z
    .number(expected)
    .refine((value) => Number.isInteger(value) && value >= 1 && value < 2 ** 31, expected)
    .default(standard);
}

function flag(standard: boolean) {
  return z.boolean('true or false').default(standard);
}

function section<Shape extends z.ZodRawShape>(shape: Shape) {
  return z.preprocess((value) => value ?? {}, z.strictObject(shape, 'a section, with its keys indented below it'));
}

const TABLES = 'a list of at least one table, such as [public.orders]';
const ROLES = 'true, false or a list of role names';
const VARIABLE = 'the name of an environment variable that starts with DEEDGLASS_, which keeps it from the agent';

const table = parsed(`a table's SQL name, such as public.orders, sales.* or 'public."Order Items"'`, parseTableName);
const column = parsed(`schema.table.column, such as public.users.ssn or 'public."Users"."SSN"'`, parseColumnName);
const role = parsed(ROLES, parseIdentifier);

/** Every key of the connector's file, with its default and its range. */
export const settingsSchema = section({
  witness: section({
    enabled: flag(true),
    watched_tables: z.array(table, TABLES).min(1, TABLES).transform(distinct),
    sensitive_columns: z
      .array(column, 'a list, such as [public.users.ssn]')
      .nullish()
      .transform((columns) => distinct(columns ?? [])),
    attribution: z.union([z.boolean(), z.array(role).min(1, ROLES).transform(distinct)], ROLES).default(false),
    observe: section({
      enabled: flag(true),
      max_session: duration('12h', '1m', '168h'),
      caught_rows: count(100),
      retention: duration('30d'),
      baseline: flag(false),
      baseline_max_size: size('2GB'),
    }),
  }),
  decoder: section({
    max_images_per_tx: count(1000),
    retention: duration('30d'),
    heartbeat: duration('10s', '100ms', '10m'),
    max_store_size: size('20GB'),
  }),
  undo: section({
    max_age: duration('7d'),
    max_rows: count(1000),
    url_env: z
      .string(VARIABLE)
      .regex(/^DEEDGLASS_[A-Z0-9_]+$/, VARIABLE)
      .default('DEEDGLASS_UNDO_URL'),
    self_countersign: flag(false),
  }),
}) satisfies z.ZodType<Settings>;

function keysOf(schema: unknown, above: string[]): string[][] {
  if (!(schema instanceof z.ZodPipe && schema.out instanceof z.ZodObject)) return [];
  return Object.entries(schema.out.shape).flatMap(([key, inner]) => [
    [...above, key],
    ...keysOf(inner, [...above, key]),
  ]);
}

/** The path of every valid key, sections included. */
export const KEY_PATHS = keysOf(settingsSchema, []);
