import { STAMP_TABLE } from '../source/stamps.js';
import {
  Cells,
  type ChangeSink,
  DELETE,
  INSERT,
  NULL_CELL,
  type PluginParser,
  TRUNCATE,
  UNCHANGED_CELL,
  UPDATE,
} from './changes.js';
import { type Layout, layOut, type WatchedTable } from './layouts.js';

const code = (letter: string) => letter.charCodeAt(0);
const BEGIN_MESSAGE = code('B');
const COMMIT_MESSAGE = code('C');
const RELATION_MESSAGE = code('R');
const INSERT_MESSAGE = code('I');
const UPDATE_MESSAGE = code('U');
const DELETE_MESSAGE = code('D');
const TRUNCATE_MESSAGE = code('T');
const LOGICAL_MESSAGE = code('M');
const WHOLE_OLD_ROW = code('O');
const NEW_ROW = code('N');
const TEXT_VALUE = code('t');
const NULL_VALUE = code('n');

/** Reads a tuple into `cells`, and returns the offset after it. */
function readCells(message: Buffer, offset: number, cells: Cells): number {
  const count = message.readUInt16BE(offset);
  let at = offset + 2;
  cells.bytes = message;
  for (let column = 0; column < count; column++) {
    const kind = message[at++];
    if (kind === TEXT_VALUE) {
      const length = message.readInt32BE(at);
      cells.starts[column] = at + 4;
      cells.lengths[column] = length;
      at += 4 + length;
    } else {
      cells.lengths[column] = kind === NULL_VALUE ? NULL_CELL : UNCHANGED_CELL;
    }
  }
  return at;
}

function afterString(message: Buffer, offset: number): number {
  return message.indexOf(0, offset) + 1;
}

function readColumnNames(relation: Buffer): string[] {
  // Past the oid, the schema, the name and the replica identity.
  let at = afterString(relation, afterString(relation, 5)) + 1;
  const count = relation.readUInt16BE(at);
  at += 2;
  return Array.from({ length: count }, () => {
    const end = afterString(relation, at + 1);
    const name = relation.toString('utf8', at + 1, end - 1);
    at = end + 8;
    return name;
  });
}

/** Protocol version 1, which sends only committed transactions, whole and in commit order. */
export class PgoutputParser implements PluginParser {
  readonly options: Record<string, string>;
  readonly #tables: Map<number, WatchedTable>;
  readonly #layouts = new Map<number, Layout>();
  readonly #before = new Cells();
  readonly #after = new Cells();
  #stampRelid: number | undefined;

  constructor(
    publication: string,
    tables: WatchedTable[],
    private readonly stampSchema: string | undefined,
    private readonly sink: ChangeSink,
  ) {
    this.options = { proto_version: '1', publication_names: publication, messages: 'true' };
    this.#tables = new Map(tables.map((table) => [table.relid, table]));
  }

  parse(message: Buffer): void {
    switch (message[0]) {
      case INSERT_MESSAGE:
      case UPDATE_MESSAGE:
      case DELETE_MESSAGE:
        this.#rowChange(message);
        break;
      case BEGIN_MESSAGE:
        this.sink.begin({
          lsn: message.readBigUInt64BE(1),
          time: message.readBigInt64BE(9),
          xid: message.readUInt32BE(17),
        });
        break;
      case COMMIT_MESSAGE:
        this.sink.commit(message.readBigUInt64BE(10));
        break;
      case RELATION_MESSAGE:
        this.#relation(message);
        break;
      case TRUNCATE_MESSAGE:
        for (let at = 6; at < message.length; at += 4) {
          const layout = this.#layouts.get(message.readUInt32BE(at));
          if (layout) this.sink.change(TRUNCATE, layout, undefined, undefined);
        }
        break;
      case LOGICAL_MESSAGE:
        if (message[1] === 1) {
          const end = afterString(message, 10);
          this.sink.message(message.toString('utf8', 10, Math.min(end - 1, 100)), message.subarray(end + 4));
        }
    }
  }

  /** A table that someone else put in the publication is not watched. */
  #relation(message: Buffer): void {
    const table = this.#tables.get(message.readUInt32BE(1));
    if (table) this.#layouts.set(table.relid, layOut(table, readColumnNames(message)));
    else if (this.stampSchema && message.indexOf(`${this.stampSchema}\0${STAMP_TABLE}\0`, 5) === 5)
      this.#stampRelid = message.readUInt32BE(1);
  }

  #rowChange(message: Buffer): void {
    const relid = message.readUInt32BE(1);
    if (relid === this.#stampRelid && message[0] === INSERT_MESSAGE) {
      readCells(message, 6, this.#after);
      this.sink.stamp(this.#after);
    }
    const layout = this.#layouts.get(relid);
    if (!layout) return;
    const firstTuple = message[5];
    const at = firstTuple === NEW_ROW ? 5 : readCells(message, 6, this.#before);
    const before = firstTuple === WHOLE_OLD_ROW ? this.#before : undefined;
    if (message[0] === DELETE_MESSAGE) {
      this.sink.change(DELETE, layout, before, undefined);
      return;
    }
    readCells(message, at + 1, this.#after);
    this.sink.change(message[0] === INSERT_MESSAGE ? INSERT : UPDATE, layout, before, this.#after);
  }
}
