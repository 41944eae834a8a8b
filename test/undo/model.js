// What an undo means, row by row: the included changes are walked backwards, and the constraints must hold at the
// end. It shares nothing with the planner, and reads an audit trigger's log in place of the decoder's.

const ACTS = ['cascade', 'set null', 'set default'];
export const text = (row) => JSON.stringify(Object.entries(row).sort());
export const keyOf = (row, key) => key.map((column) => row[column]).join();

/**
 * Whether the rows are also what an undo would have left. That takes a ring of keys, or a line from a deleted row to an
 * inserted one, with a later write under every key, and no value that tells the first row from the one that takes its key.
 */
function mayBeBack(first, lives, key) {
  const keyIn = (row) => row && keyOf(row, key);
  const movers = lives.filter(({ from, to }) => keyIn(from) !== keyIn(to));
  const takerOf = (giver) => movers.find(({ to }) => keyIn(to) === keyIn(giver.from));
  const differ = (giver, taker) =>
    [...giver.columns].some((column) => taker.columns.has(column) && giver.from[column] !== taker.to[column]);
  if (!first.from || !movers.includes(first)) return false;
  for (let giver = first, turn = 0; turn < movers.length; turn++) {
    const taker = takerOf(giver);
    if (!giver.isNewer || !taker) return false;
    if ((first.to || giver === first) && differ(giver, taker)) return false;
    if (taker === first) return true;
    if (!taker.from) return !first.to && giver !== first;
    giver = taker;
  }
  return false;
}

/** A life is one row: `from` is how it is now and `to` how it ends up, with null for absent. */
function walkKeyed(key, changes, live, verdict) {
  const untouched = new Map(live.map((found) => [keyOf(found.row, key), found]));
  // null is a key that the walk has vacated.
  const slots = new Map();
  const lives = [];
  const begin = (found, row) => {
    lives.push({ from: found?.row ?? null, to: { ...row }, isNewer: found?.written === 'later', columns: new Set() });
    return lives.at(-1);
  };
  const clash = (life, problem) => {
    life.clashes = true;
    verdict.conflicts.push(problem);
  };
  for (const { old, new: now } of changes.toReversed()) {
    const columns = Object.keys(old ?? now).filter((column) => !old || !now || old[column] !== now[column]);
    if (columns.length === 0) continue;
    let life = now ? slots.get(keyOf(now, key)) : begin(null, old);
    if (now) {
      const place = keyOf(now, key);
      if (life === undefined && untouched.has(place)) {
        life = begin(untouched.get(place), untouched.get(place).row);
        untouched.delete(place);
      }
      if (!life) clash((life = begin(null, now)), `row ${place} is gone`);
      if (columns.some((column) => life.to[column] !== now[column])) clash(life, `row ${place} has changed`);
      slots.set(place, null);
    }
    for (const column of columns) life.columns.add(column);
    life.to = old && { ...life.to, ...Object.fromEntries(columns.map((column) => [column, old[column]])) };
    if (!old) continue;
    if (slots.get(keyOf(old, key))) clash(life, `key ${keyOf(old, key)} is taken`);
    slots.set(keyOf(old, key), life);
  }
  if (lives.some((life) => mayBeBack(life, lives, key))) verdict.doubts.push('keys traded, and all written since');
  return [...lives, ...[...untouched.values()].map(({ row }) => ({ from: row, to: row }))];
}

function walkKeyless(changes, live, verdict) {
  const copies = new Map();
  for (const change of changes) {
    if (change.old) copies.set(text(change.old), (copies.get(text(change.old)) ?? 0) + 1);
    if (change.new) copies.set(text(change.new), (copies.get(text(change.new)) ?? 0) - 1);
  }
  const lives = live.map(({ row, written }) => {
    const owed = copies.get(text(row));
    if (owed > 0 && written === 'later') verdict.doubts.push('an equal keyless row was written since');
    if (!(owed < 0 && written === 'agent')) return { from: row, to: row };
    copies.set(text(row), owed + 1);
    return { from: row, to: null, columns: new Set(Object.keys(row)) };
  });
  for (const [image, count] of copies) {
    if (count < 0) verdict.conflicts.push(`${image} is gone`);
    for (let copy = 0; copy < count; copy++) lives.push({ from: null, to: Object.fromEntries(JSON.parse(image)) });
  }
  return lives;
}

const hasDuplicates = (values) => new Set(values).size < values.length;

/**
 * `live` has each table's rows as { row, written: before | agent | other | later }. The undo must stop if there are
 * `conflicts`, may stop if there are `doubts`, and otherwise must leave exactly `rows`.
 */
export function expectedUndo(schema, changes, live) {
  const verdict = { conflicts: [], doubts: [], lives: {}, rows: {} };
  for (const [table, { key, unique }] of Object.entries(schema.tables)) {
    const own = changes.filter((change) => change.table_name === table);
    const lives = key ? walkKeyed(key, own, live[table], verdict) : walkKeyless(own, live[table], verdict);
    const rows = lives.map((life) => life.to).filter(Boolean);
    verdict.lives[table] = lives;
    verdict.rows[table] = rows;
    if (key && hasDuplicates(rows.map((row) => keyOf(row, key)))) verdict.conflicts.push(`a key of ${table} is taken`);
    const indexed = rows.filter((row) => unique && row.u !== null && (unique !== 'partial' || row.a > 0));
    if (hasDuplicates(indexed.map((row) => row.u))) verdict.conflicts.push(`a unique value of ${table} is taken`);
  }
  for (const { from, column, to, referenced, onDelete, onUpdate } of schema.references) {
    for (const child of verdict.lives[from]) {
      const value = child.to?.[column] ?? null;
      if (value === null) continue;
      if (!verdict.rows[to].some((row) => row[referenced] === value))
        verdict.conflicts.push(`${from} refers to ${value}, which is gone`);
      const parent = verdict.lives[to].find((life) => life.from?.[referenced] === value);
      if (!child.from || child.columns?.has(column) || !parent || parent.to?.[referenced] === value) continue;
      if (parent.to && ACTS.includes(onUpdate)) verdict.conflicts.push(`a row of ${from} would get another parent`);
      if (!parent.to && ACTS.includes(onDelete)) verdict.doubts.push('a parent is replaced under its key');
    }
  }
  return verdict;
}
