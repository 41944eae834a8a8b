import { hash } from 'node:crypto';

/** A row of the table `watched_table`, and the columns of each of its unique indexes. */
export interface WatchedTable {
  relid: number;
  schema_name: string;
  table_name: string;
  name: string;
  root: string;
  columns: string[];
  generated: string[];
  sensitive: string[];
  covered: boolean;
  /** Null for a partitioned table. */
  original_identity: string | null;
  uniques: string[][];
}

/** A row of the table `shape`. */
export interface Shape {
  id: string;
  table_name: string;
  root: string;
  columns: string[];
  digested: string[];
  partial: boolean;
  inexact?: string[];
}

export const KEEP = 0;
export const DIGEST = 1;
export const SKIP = 2;

/** How to store a table's rows, given the columns that the stream announced for it. */
export interface Layout {
  treatments: Uint8Array;
  whole: Shape;
  partial: Shape;
}

/**
 * In a table with a sensitive column, only names that init saw can be trusted. Once a sensitive name is missing or
 * the known ones have changed order, a rename may have put the secret under any of them.
 */
function columnsToDigest(table: WatchedTable, columns: string[]): string[] {
  if (table.sensitive.length === 0) return [];
  const places = columns.map((name) => table.columns.indexOf(name)).filter((place) => place >= 0);
  const inOrder = places.every((place, index) => place > (places[index - 1] ?? -1));
  const allPresent = table.sensitive.every((name) => columns.includes(name) || table.generated.includes(name));
  if (!inOrder || !allPresent) return columns;
  return columns.filter((name) => table.sensitive.includes(name) || !table.columns.includes(name));
}

function shapeId(...facts: unknown[]): string {
  return hash('sha256', JSON.stringify(facts)).slice(0, 16);
}

function describeShape(table: WatchedTable, columns: string[], digested: string[], partial: boolean): Shape {
  const id = shapeId(table.name, table.root, columns, digested, partial);
  return { id, table_name: table.name, root: table.root, columns, digested, partial };
}

/** Generated columns are left out: an undo never writes them, and only some versions and plugins send them. */
export function layOut(table: WatchedTable, announced: string[]): Layout {
  const columns = announced.filter((name) => !table.generated.includes(name));
  const digested = columnsToDigest(table, columns);
  const treat = (name: string) => (!columns.includes(name) ? SKIP : digested.includes(name) ? DIGEST : KEEP);
  return {
    treatments: Uint8Array.from(announced, treat),
    whole: describeShape(table, columns, digested, false),
    partial: describeShape(table, columns, digested, true),
  };
}

/** The id that a stored shape should have. */
export function expectedShapeId({ table_name, root, columns, digested, partial, inexact }: Shape): string {
  const id = shapeId(table_name, root, columns, digested, partial);
  return inexact?.length ? shapeId(id, inexact) : id;
}

/** For a change that has values in doubt. Its shape is partial, so the session is flagged and its undo refused. */
export function inexactLayout({ treatments, partial }: Layout, inexact: string[]): Layout {
  const shape = { ...partial, id: shapeId(partial.id, inexact), inexact };
  return { treatments, whole: shape, partial: shape };
}
