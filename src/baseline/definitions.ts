import type pg from 'pg';
import { formatIdentifier } from '../config/names.js';
import type { DumpEntry } from '../source/dump-archive.js';

/** The type `baseline_definition`. */
export interface Definition {
  id: number;
  kind: string;
  name: string;
  relid: number | null;
  before_rows: boolean;
  needs: number[];
  address: [type: string, names: string[], args: string[]] | null;
  owner: string | null;
  statement: string;
}

/** A CHECK constraint, from sql/watched/baseline.sql. */
export type Check = Pick<DumpEntry, 'catalog' | 'oid' | 'name' | 'statement'>;

/** Not about the application's tables, or apt to hold a credential. */
const LEFT_OUT = /^(ENCODING|STDSTRINGS|SEARCHPATH|DATABASE|SERVER|USER MAPPING|FOREIGN |EVENT TRIGGER|BLOB|LARGE OBJ)/;
/** A view would stand in the way of giving a column its old type back. */
const AFTER_ROWS = ['VIEW', 'MATERIALIZED VIEW'];
const OWNED = /^(SCHEMA|TABLE|SEQUENCE|TYPE|DOMAIN|FUNCTION|PROCEDURE|AGGREGATE|(MATERIALIZED )?VIEW)$/;

/** Attribution's triggers are init's to install, and call a function that is not dumped. */
const isStampTrigger = ({ kind, statement }: DumpEntry) =>
  kind === 'TRIGGER' && /EXECUTE FUNCTION deedglass_\w+_stamps\./.test(statement);

/** pg_dump takes this schema for granted, and with it that everyone may use it. */
async function publicSchema(client: pg.Client, dumped: DumpEntry | undefined): Promise<Definition[]> {
  const { rows } = await client.query<{ owner: string; is_open: boolean }>(
    `SELECT pg_get_userbyid(nspowner) AS owner, has_schema_privilege('public', oid, 'USAGE') AS is_open
     FROM pg_namespace WHERE nspname = 'public'`,
  );
  return rows.map(({ owner, is_open: isOpen }) => ({
    ...{ id: dumped?.id ?? 0, kind: 'SCHEMA', name: 'public', relid: null, before_rows: true, needs: [], owner },
    address: ['schema', ['public'], []],
    statement: `CREATE SCHEMA public;${isOpen ? ' GRANT USAGE ON SCHEMA public TO PUBLIC;' : ''}`,
  }));
}

/** Names each object in a way that another database, with other oids, can look up. */
async function addresses(client: pg.Client, entries: DumpEntry[]): Promise<Definition['address'][]> {
  const { rows } = await client.query<{ address: Definition['address'] }>(
    `SELECT (SELECT json_build_array(type, object_names, object_args) FROM pg_identify_object_as_address(catalog, id, 0)
             WHERE object_names IS NOT NULL) AS address
     FROM unnest($1::oid[], $2::oid[]) WITH ORDINALITY AS o (catalog, id, n) ORDER BY n`,
    [entries.map(({ catalog }) => catalog || null), entries.map(({ oid }) => oid || null)],
  );
  return rows.map(({ address }) => address);
}

/** All that a rescue may have to create, in order. `login` is the connector's role, whose grants are init's to make. */
export async function listDefinitions(
  client: pg.Client,
  dumped: DumpEntry[],
  tables: { relid: number; schema_name: string; checks: Check[] }[],
  login: string,
): Promise<Definition[]> {
  let ownId = 0;
  const tableIds = new Map(dumped.flatMap(({ kind, oid, id }) => (kind === 'TABLE' ? [[oid, id]] : [])));
  const checks = tables.flatMap(({ relid, schema_name: schema, checks }) =>
    checks.map((check) => {
      const needs = [tableIds.get(relid) ?? []].flat();
      return { ...check, id: --ownId, kind: 'CHECK CONSTRAINT', afterRows: true, schema, owner: '', needs };
    }),
  );
  const isPublic = (entry: DumpEntry) => entry.kind === 'SCHEMA' && entry.name === 'public';
  const entries = [
    ...dumped.filter((entry) => !LEFT_OUT.test(entry.kind) && !isPublic(entry) && !isStampTrigger(entry)),
    ...checks,
  ];
  const found = await addresses(client, entries);
  const isOurGrant = (line: string) => line.endsWith(` TO ${formatIdentifier(login)};`);
  const definitions = entries.map((entry, index): Definition => {
    const { id, kind, needs, statement } = entry;
    const lines = statement.split('\n').filter((line) => kind !== 'ACL' || !isOurGrant(line));
    return {
      ...{ id, kind, needs, statement: lines.join('\n').trim(), address: found[index] ?? null },
      name: entry.schema ? `${entry.schema}.${entry.name}` : entry.name,
      relid: kind === 'TABLE' ? entry.oid : null,
      before_rows: !entry.afterRows && !AFTER_ROWS.includes(kind),
      owner: OWNED.test(kind) && entry.owner ? entry.owner : null,
    };
  });
  return [...(await publicSchema(client, dumped.find(isPublic))), ...definitions.filter(({ statement }) => statement)];
}
