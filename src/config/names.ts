import { Failure } from './errors.js';
import { KEYWORDS } from './keywords.js';
import type { ColumnName, TableName } from './settings.js';

const MAX_NAME_BYTES = 63;
const SPACE = String.raw`[ \t\r\n\f]*`;
const QUOTED = String.raw`(?:[^"]|"")+`;
const PART = new RegExp(
  `${SPACE}(?:u&"(?<escaped>${QUOTED})"(?:${SPACE}uescape${SPACE}'(?<escape>[^0-9a-f+'"\\s])')?` +
    `|"(?<quoted>${QUOTED})"` +
    String.raw`|(?<bare>[a-z_\x80-\uffff][\w$\x80-\uffff]*)` +
    `|\\*)${SPACE}(?<end>[.,]|$)`,
  'giy',
);
const INVISIBLE = /[\p{C}\p{Zl}\p{Zp}\uFFFD]/u;

/** The parts of a dotted name. Null stands for "*". */
type Parts = (string | null)[];

function decodeEscapes(text: string, escape = '\\'): string | undefined {
  const mark = `\\u${escape.charCodeAt(0).toString(16).padStart(4, '0')}`;
  const sequence = new RegExp(`${mark}(${mark}|[0-9a-fA-F]{4}|\\+(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4})`, 'g');
  if (text.replace(sequence, '').includes(escape)) return undefined;
  return text.replace(sequence, (_, code: string) =>
    code === escape ? escape : String.fromCodePoint(parseInt(code, 16)),
  );
}

/** Postgres cuts a long name at a character boundary, so the long spelling still finds the table. */
function truncate(name: string): string {
  return name.slice(0, new TextEncoder().encodeInto(name, new Uint8Array(MAX_NAME_BYTES)).read);
}

/** Reads comma-separated dotted names, or gives undefined if the text is anything else. */
function scan(text: string): Parts[] | undefined {
  const names: Parts[] = [];
  let parts: Parts = [];
  for (const match of text.matchAll(PART)) {
    const { escaped, escape, quoted, bare, end } = match.groups ?? {};
    // In a UTF8 database Postgres folds ASCII letters only.
    const folded = bare?.replace(/[A-Z]/g, (letter) => letter.toLowerCase());
    const name = escaped
      ? decodeEscapes(escaped.replaceAll('""', '"'), escape)
      : (folded ?? quoted?.replaceAll('""', '"') ?? null);
    if (name === undefined || (name && /[\0\p{Cs}]/u.test(name))) return undefined;
    parts.push(name && truncate(name));
    if (end === '.') continue;
    names.push(parts);
    if (!end) return names;
    parts = [];
  }
  return undefined;
}

function scanOne(text: string): Parts {
  const [first, ...more] = scan(text) ?? [];
  return first && more.length === 0 ? first : [];
}

function toTable(parts: Parts): TableName | undefined {
  const [schema, table, ...more] = parts.length === 1 && parts[0] ? ['public', ...parts] : parts;
  return schema && table !== undefined && more.length === 0 ? { schema, table } : undefined;
}

/** One identifier, such as a role or a schema. */
export function parseIdentifier(text: string): string | undefined {
  const [name, ...more] = scanOne(text);
  return name && more.length === 0 ? name : undefined;
}

/** `table`, `schema.table` or `schema.*`. */
export function parseTableName(text: string): TableName | undefined {
  return toTable(scanOne(text));
}

/** `schema.table.column`. All three are required: `a.b` could as well be a table. */
export function parseColumnName(text: string): ColumnName | undefined {
  const [schema, table, column, ...more] = scanOne(text);
  return schema && table && column && more.length === 0 ? { schema, table, column } : undefined;
}

/** The value of `--tables`. */
export function parseTableList(commaSeparated: string): TableName[] {
  const tables = scan(commaSeparated)?.map(toTable);
  if (tables?.every((table) => table !== undefined)) return distinct(tables);
  throw new Failure(
    'usage',
    `${JSON.stringify(commaSeparated)} is not a list of tables.`,
    `Write SQL names with commas between them, and keep the shell off their quotes: --tables 'orders,sales.*,public."Order Items"'`,
  );
}

/** The names in their order, each once. */
export function distinct<Name>(names: Name[]): Name[] {
  return [...new Map(names.map((name) => [JSON.stringify(name), name])).values()];
}

/** As quote_ident does it, except that characters a terminal would hide or obey are escaped. */
export function formatIdentifier(name: string): string {
  if (/^[a-z_][a-z0-9_]*$/.test(name) && !KEYWORDS.has(name)) return name;
  const quoted = `"${name.replaceAll('"', '""')}"`;
  if (!INVISIBLE.test(name)) return quoted;
  return `U&${quoted.replaceAll('\\', '\\\\').replace(new RegExp(INVISIBLE, 'gu'), (character) => {
    const code = (character.codePointAt(0) ?? 0).toString(16).toUpperCase();
    return code.length > 4 ? `\\+${code.padStart(6, '0')}` : `\\${code.padStart(4, '0')}`;
  })}`;
}

export function formatTableName({ schema, table }: TableName): string {
  return `${formatIdentifier(schema)}.${table === null ? '*' : formatIdentifier(table)}`;
}

export function formatColumnName(name: ColumnName): string {
  return `${formatTableName(name)}.${formatIdentifier(name.column)}`;
}
