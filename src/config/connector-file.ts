import { type Document, isAlias, isMap, isNode, isScalar, isSeq, LineCounter, parseDocument, visit } from 'yaml';
import type { YAMLError } from 'yaml';
import type { z } from 'zod';
import { errorMessage, Failure } from './errors.js';
import { settingsSchema } from './schema.js';
import type { Settings } from './settings.js';
import { describeUnknownKey } from './unknown-key.js';

const MAX_BYTES = 1024 * 1024;
const MAX_PROBLEMS = 50;
const NAME_LISTS = new Set(['watched_tables', 'sensitive_columns', 'attribution']);
const QUOTING = `Put a name that has SQL quotes inside single quotes: '"Sales"."Order Items"'.`;

/** Messages never quote a value: it could be a password pasted in the wrong place. */
interface Problem {
  offset: number;
  message: string;
}

/** Reads a connector's file, or throws one failure that lists each problem as file:line. */
export function parseConnectorFile(text: string, file: string): Settings {
  if (Buffer.byteLength(text) > MAX_BYTES) {
    throw new Failure('usage', `${file}:1: the file is over 1 MB.`, 'Write schema.* in place of a long table list.');
  }
  if (text.includes('\0')) {
    throw new Failure('usage', `${file}:1: the file is UTF-16 or binary, not UTF-8 text.`, 'Save it as UTF-8.');
  }
  const source = text.replace(/^\uFEFF/, '').replace(/\r\n?/g, '\n');
  const lineCounter = new LineCounter();
  const document = parseDocument(source, { lineCounter, prettyErrors: false, stringKeys: true, uniqueKeys: false });
  const failure = (problems: Problem[]) => report(problems, file, lineCounter);

  const syntax = [...document.errors, ...document.warnings].map((error) => describeSyntax(error, source));
  const oddSpaces = findOddSpaces(source, isJson(document));
  if (syntax.length > 0 && oddSpaces.length > 0) throw failure(oddSpaces);
  if (syntax.length > 0) throw failure(firstOfEachLine(syntax, lineCounter));

  let data: unknown;
  try {
    data = document.toJS();
  } catch (error) {
    // Only aliases fail this late: one without an anchor, or so many that they would exhaust memory.
    const offset = Math.max(0, source.search(/(?<=[\s[,])\*/));
    throw failure([{ offset, message: `${errorMessage(error)}. Every table of a schema is written schema.*` }]);
  }

  const result = settingsSchema.safeParse(data);
  const problems = [
    ...findSilentMisreads(document),
    ...(result.error?.issues.flatMap((issue) => describeIssue(issue, document)) ?? []),
  ];
  if (!result.success || problems.length > 0) throw failure([...oddSpaces, ...problems]);
  return result.data;
}

function report(problems: Problem[], file: string, lineCounter: LineCounter): Failure {
  const lines = problems
    .toSorted((a, b) => a.offset - b.offset)
    .slice(0, MAX_PROBLEMS)
    .map(({ offset, message }) => `${file}:${lineCounter.linePos(offset).line}: ${message}`);
  if (problems.length > MAX_PROBLEMS) lines.push(`${file}: and ${problems.length - MAX_PROBLEMS} more problems.`);
  return new Failure('usage', lines.join('\n'), 'Correct the file. docs/CONFIGURATION.md describes every key.');
}

/** One slip makes the YAML parser stumble several times on the same line. */
function firstOfEachLine(problems: Problem[], lineCounter: LineCounter): Problem[] {
  const byLine = new Map(problems.toReversed().map((problem) => [lineCounter.linePos(problem.offset).line, problem]));
  return [...byLine.values()];
}

function isJson({ contents }: Document): boolean {
  return isMap(contents) && contents.flow === true;
}

/** They cannot be seen, and the parser blames a neighbouring line for them. */
function findOddSpaces(source: string, allowsTabs: boolean): Problem[] {
  const tabs = allowsTabs ? [] : [...source.matchAll(/^ *\t(?![ \t]*(#|$))/gm)];
  const noBreaks = [...source.matchAll(/^[ \w:-]*\u00A0/gm)];
  return [
    ...tabs.map(({ index }) => ({ offset: index, message: 'a tab indents this line, and YAML allows only spaces.' })),
    ...noBreaks.map(({ index }) => ({ offset: index, message: 'this line has a no-break space. Type a plain one.' })),
  ];
}

function describeSyntax({ code, message, pos: [offset] }: YAMLError, source: string): Problem {
  const line = source.slice(source.lastIndexOf('\n', offset - 1) + 1).split('\n', 1)[0] ?? '';
  if (code === 'MULTIPLE_DOCS') return { offset, message: 'a second YAML document starts here. Remove the "---".' };
  return { offset, message: `not valid YAML: ${message}.${/"\.|\."/.test(line) ? ` ${QUOTING}` : ''}` };
}

/** What YAML accepts, but would read as something its writer may not mean. */
function findSilentMisreads(document: Document): Problem[] {
  const problems: Problem[] = [];
  const add = (node: unknown, message: string) => problems.push({ offset: offsetOf(node), message });

  visit(document, {
    Map(_, map) {
      const seen = new Set<string>();
      for (const { key, value } of map.items) {
        const name = String(key);
        if (seen.has(name)) add(key, `duplicate key ${JSON.stringify(name)}: it is already set above.`);
        seen.add(name);
        if (isScalar(value) && Number.isInteger(value.value) && value.source?.includes('.')) {
          add(key, `${name} has a point, which YAML reads as a decimal one. Write it in digits only.`);
        }
        if (!NAME_LISTS.has(name) || !isSeq(value)) continue;
        for (const item of value.items) {
          if (!isScalar(item) || typeof item.value !== 'string') continue;
          if (item.value.includes('\uFFFD')) add(item, 'this name is not UTF-8 text. Save the file as UTF-8.');
          // In JSON every string has double quotes, so nobody takes them for SQL's.
          if (!isJson(document) && item.type === 'QUOTE_DOUBLE' && /^[^".]*[A-Z][^".]*$/.test(item.value)) {
            const choices = `'${JSON.stringify(item.value)}' to keep the capitals, or ${item.value.toLowerCase()}`;
            add(item, `YAML takes these double quotes for its own, so SQL would fold the name. Write ${choices}.`);
          }
        }
      }
    },
  });
  return problems;
}

function describeIssue(issue: z.core.$ZodIssue, document: Document): Problem[] {
  const keys = issue.path.filter((step) => typeof step === 'string');
  if (issue.code === 'unrecognized_keys') {
    return issue.keys.map((key) => ({
      offset: locate(document, [...keys, key]),
      message: describeUnknownKey(keys, key),
    }));
  }
  const index = issue.path.at(-1);
  const subject = `${typeof index === 'number' ? `entry ${index + 1} of ` : ''}${keys.join('.') || 'the file'}`;
  const verb = keys.length === 0 || document.hasIn(issue.path) ? 'must be' : 'is missing. It must be';
  return [{ offset: locate(document, issue.path), message: `${subject} ${verb} ${issue.message}.` }];
}

/** Where the key or list entry is written or, if it is absent, the nearest section around it. */
function locate(document: Document, path: PropertyKey[]): number {
  let node: unknown = document.contents;
  let offset = offsetOf(node);
  for (const step of path) {
    if (isAlias(node)) node = node.resolve(document);
    const pair = isMap(node) ? node.items.findLast(({ key }) => String(key) === step) : undefined;
    node = isSeq(node) ? node.items[Number(step)] : pair?.value;
    if (!pair && !node) break;
    offset = offsetOf(pair?.key ?? node);
  }
  return offset;
}

function offsetOf(node: unknown): number {
  return isNode(node) ? (node.range?.[0] ?? 0) : 0;
}
