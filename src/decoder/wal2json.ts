import { parseLsn } from '../source/lsn.js';
import { STAMP_TABLE } from '../source/stamps.js';
import {
  Cells,
  type ChangeSink,
  DELETE,
  INSERT,
  NULL_CELL,
  type Operation,
  type PluginParser,
  TRUNCATE,
  UNCHANGED_CELL,
  UPDATE,
} from './changes.js';
import { inexactLayout, type Layout, layOut, type WatchedTable } from './layouts.js';
import { type Column, Wal2jsonRow } from './wal2json-row.js';

/** float4, float8 and numeric. */
const TYPES_WITH_NAN = [700, 701, 1700];
const SPECIAL_VALUE = /^special value: (NaN|-?Infinity)$/;
const POSTGRES_EPOCH_MS = Date.UTC(2000, 0, 1);
const OPERATIONS: Partial<Record<string, Operation>> = { I: INSERT, U: UPDATE, D: DELETE, T: TRUNCATE };

/** The messages that hold no row value, and so can go through JSON.parse. */
type Control =
  | { action: 'B'; xid: number; timestamp: string; lsn: string }
  | { action: 'C'; nextlsn: string }
  | { action: 'M'; transactional: boolean; prefix: string; content: string };

/** From "2027-01-02 10:00:00.1234+00", as the pinned settings print it. */
function commitTime(text: string): bigint {
  const seconds = Date.parse(`${text.slice(0, 10)}T${text.slice(11, 19)}Z`) - POSTGRES_EPOCH_MS;
  return BigInt(seconds) * 1000n + BigInt((/\.(\d+)/.exec(text)?.[1] ?? '').padEnd(6, '0'));
}

/** Every ASCII mark is escaped, because add-tables gives commas, dots, stars and spaces a meaning. */
function filterName(...parts: string[]): string {
  return parts.map((part) => part.replace(/[^\w\x80-\uffff]/g, '\\$&')).join('.');
}

const names = (columns: Column[]) => columns.map((column) => column.name);

function fill(cells: Cells, bytes: Buffer, announced: string[], columns: Column[]): Cells {
  cells.bytes = bytes;
  let next = 0;
  announced.forEach((name, place) => {
    const column = columns[next]?.name === name ? columns[next++] : undefined;
    cells.starts[place] = column?.start ?? 0;
    cells.lengths[place] = column?.length ?? UNCHANGED_CELL;
  });
  return cells;
}

/** Format 2, one message for each change. It ignores the publication, and names tables where pgoutput numbers them. */
export class Wal2jsonParser implements PluginParser {
  readonly options: Record<string, string>;
  readonly #tables: Map<string, WatchedTable>;
  readonly #sensitiveNames: string[];
  readonly #layouts = new Map<WatchedTable, { announced: string[]; layout: Layout }>();
  readonly #row = new Wal2jsonRow();
  readonly #before = new Cells();
  readonly #after = new Cells();
  #specialValues: string[] = [];
  #getsNotices = false;

  constructor(
    tables: WatchedTable[],
    private readonly stampSchema: string | undefined,
    private readonly sink: ChangeSink,
  ) {
    // A partitioned table's TRUNCATE comes once more for each partition, as under pgoutput.
    const covered = tables.filter((table) => table.covered && table.original_identity !== null);
    this.#tables = new Map(covered.map((table) => [`${table.schema_name}\0${table.table_name}`, table]));
    this.#sensitiveNames = covered.flatMap((table) => table.sensitive);
    const wanted = covered.map((table) => filterName(table.schema_name, table.table_name));
    if (stampSchema) wanted.push(filterName(stampSchema, STAMP_TABLE));
    this.options = {
      'format-version': '2',
      'include-xids': 'true',
      'include-timestamp': 'true',
      'include-lsn': 'true',
      'include-types': 'false',
      'include-type-oids': 'true',
      'add-tables': wanted.join(','),
    };
  }

  /** The plugin prints NaN and the infinities as null, and tells what each really was only in a debug notice. */
  readonly notice = (text: string): void => {
    this.#getsNotices = true;
    const value = SPECIAL_VALUE.exec(text)?.[1];
    if (value) this.#specialValues.push(value);
  };

  parse(message: Buffer): void {
    const operation = OPERATIONS[String.fromCharCode(message['{"action":"'.length] ?? 0)];
    if (operation === undefined) this.#control(JSON.parse(message.toString()) as Control);
    else this.#change(operation, message);
    if (this.#specialValues.length > 0) this.#specialValues = [];
  }

  #control(message: Control): void {
    if (message.action === 'B')
      this.sink.begin({ lsn: parseLsn(message.lsn), time: commitTime(message.timestamp), xid: message.xid });
    else if (message.action === 'C') this.sink.commit(parseLsn(message.nextlsn));
    else if (message.transactional) this.sink.message(message.prefix, Buffer.from(message.content));
  }

  #change(operation: Operation, message: Buffer): void {
    const row = this.#row.read(message);
    const table = this.#tables.get(`${row.schema}\0${row.table}`);
    if (!table) {
      if (operation === INSERT && row.schema === this.stampSchema && row.table === STAMP_TABLE)
        this.sink.stamp(fill(this.#after, row.bytes, names(row.columns), row.columns));
      return;
    }
    const hasOldRow = (operation === UPDATE || operation === DELETE) && this.#isWholeRow(table, row);
    const known = operation === TRUNCATE || operation === DELETE;
    const announced = hasOldRow ? names(row.identity) : known ? table.columns : names(row.columns);
    const inexact = this.#restoreSpecialValues(row).filter((name) => !table.generated.includes(name));
    const layout = this.#layOut(table, announced);
    this.sink.change(
      operation,
      inexact.length > 0 ? inexactLayout(layout, inexact) : layout,
      hasOldRow ? fill(this.#before, row.bytes, announced, row.identity) : undefined,
      known ? undefined : fill(this.#after, row.bytes, announced, row.columns),
    );
  }

  /** A lowered replica identity is not announced: the old row just has the columns of one unique index. */
  #isWholeRow(table: WatchedTable, { identity, columns }: Wal2jsonRow): boolean {
    if (identity.length < columns.length || (identity.length === 0 && table.columns.length > 0)) return false;
    if (identity.length >= table.columns.length) return true;
    return !table.uniques.some(
      (key) => key.length === identity.length && identity.every(({ name }) => key.includes(name)),
    );
  }

  /**
   * The notices come in the order of the nulls that they stand for, but name no column. Returns the columns left in
   * doubt, which happens when one change has both such a value and a real NULL in columns of these types.
   */
  #restoreSpecialValues(row: Wal2jsonRow): string[] {
    const values = this.#specialValues;
    if (values.length === 0 && this.#getsNotices) return [];
    const nulls = [...row.columns, ...row.identity].filter(
      ({ length, type }) => length === NULL_CELL && TYPES_WITH_NAN.includes(type),
    );
    if (nulls.length !== values.length) return [...new Set(names(nulls))];
    nulls.forEach((column, place) => {
      row.replace(column, values[place] ?? '');
    });
    return [];
  }

  #layOut(table: WatchedTable, announced: string[]): Layout {
    const last = this.#layouts.get(table);
    if (last?.announced.length === announced.length && last.announced.every((name, place) => name === announced[place]))
      return last.layout;
    // Another table may have taken this one's name, and brought its secrets along.
    const strangers = announced.filter((name) => !table.columns.includes(name) && this.#sensitiveNames.includes(name));
    const layout = layOut({ ...table, sensitive: [...table.sensitive, ...strangers] }, announced);
    this.#layouts.set(table, { announced, layout });
    return layout;
  }
}
