/** One object in pg_dump's table of contents. */
export interface DumpEntry {
  id: number;
  /** The oids of its system catalog and of its row there, or 0. */
  catalog: number;
  oid: number;
  name: string;
  kind: string;
  /** Indexes, constraints and triggers are created after the rows. */
  afterRows: boolean;
  statement: string;
  schema: string;
  owner: string;
  needs: number[];
}

/** pg_dump 12 to 18 write archives of these minor versions. */
const VERSIONS = [14, 15, 16];
const POST_DATA = 4;

/**
 * Reads the table of contents of a custom-format archive. Unlike pg_dump's script, it gives each object's statement
 * apart from the others, with what the object is and what it depends on, and holds no psql command.
 */
export function readArchive(archive: Buffer): DumpEntry[] {
  const [major, version = 0, , intSize = 0, offsetSize = 0] = archive.subarray(5, 10);
  if (archive.toString('latin1', 0, 5) !== 'PGDMP' || major !== 1 || !VERSIONS.includes(version)) {
    throw new Error('its archive format is newer than this Deedglass reads');
  }
  let at = 11;
  const int = () => {
    const value = (archive[at] ? -1 : 1) * archive.readUIntLE(at + 1, intSize);
    at += 1 + intSize;
    return value;
  };
  const text = () => {
    const length = int();
    return length < 0 ? undefined : archive.toString('utf8', at, (at += length));
  };
  const texts = (count: number) => Array.from({ length: count }, () => text() ?? '');

  // The compression, seven fields of the time, the database's name and two versions.
  at += (version >= 15 ? 1 : 1 + intSize) + 7 * (1 + intSize);
  texts(3);
  return Array.from({ length: int() }, () => {
    const [id] = [int(), int()];
    const [catalog, oid, name = '', kind = ''] = texts(4);
    const afterRows = int() === POST_DATA;
    const [statement = '', , , schema = ''] = texts(6);
    if (version >= 16) int();
    const [owner = ''] = texts(2);
    const needs: number[] = [];
    for (let need = text(); need !== undefined; need = text()) needs.push(Number(need));
    at += 1 + offsetSize;
    return { id, catalog: Number(catalog), oid: Number(oid), name, kind, afterRows, statement, schema, owner, needs };
  });
}
