// UNDO_SEQUENCES=5000 makes a longer run, UNDO_SEQUENCES=2500-2600 repeats a part of it, and UNDO_SEED picks another.
// One session records a sequence in each of several schemas, and each schema is then undone by itself.
import { isDeepStrictEqual } from 'node:util';
import fc from 'fast-check';
import t from 'tap';
import { sessionPath } from '../../dist/cli/client.js';
import { failureOf, ROOMY, startRig } from '../support/rig.js';
import { expectedUndo, keyOf, text } from './model.js';
import { buildSchema, features, sequences, SHARED_SQL, transactionSql } from './random.js';

const range = /^(?:(\d+)-)?(\d+)$/.exec(process.env.UNDO_SEQUENCES ?? '120');
const [FIRST, END] = [Number(range?.[1] ?? 0), Number(range?.[2])];
demand(FIRST < END, 'UNDO_SEQUENCES must be a number, or a range such as 2500-2600');
const SEED = Number(process.env.UNDO_SEED ?? 1);
const SCHEMAS = 10;
const SESSIONS = process.env.UNDO_SEQUENCES ? 10 : 4;
// The sequences of a round share a database, so a range is widened to whole rounds.
const ROUND = SCHEMAS * SESSIONS;
const [FIRST_ROUND, END_ROUND] = [Math.floor(FIRST / ROUND), Math.ceil(END / ROUND)];
const SEQUENCES = (END_ROUND - FIRST_ROUND) * ROUND;

const rig = await startRig(t, { fsync: 'off' });
t.setTimeout(600_000 + SEQUENCES * 5000);
const tally = { restored: 0, stopped: 0, doubtful: 0, partial: 0, checked: 0, wrong: 0 };
const sorted = (rows) => rows.map(text).sort();
const mapValues = (object, map) =>
  Object.fromEntries(Object.entries(object).map(([name, value]) => [name, map(value)]));

function demand(holds, problem) {
  if (!holds) throw new Error(problem);
}

/** One schema's sequence, from its first write to the verdict on its undo. */
class Trial {
  xids = new Map();
  history = [];

  constructor(links, schema, sequence) {
    Object.assign(this, links, { schema, sequence });
  }

  async write(writer, writes) {
    const sql = transactionSql(this.schema, writes);
    try {
      const results = await this.admin.query(`${sql}; select txid_current() as xid`);
      this.xids.set(Number(results.at(-1).rows[0].xid), writer);
      this.history.push(`${writer}: ${sql}`);
    } catch (error) {
      // A random write may break a constraint or set an identity column, and is then no part of the sequence.
      if (!/^(23|27|428C9|0A000)/.test(error.code)) throw error;
    }
  }

  async liveRows() {
    const tables = Object.keys(this.schema.tables);
    const isPartitioned = (table) => table.endsWith('.parent') && !tables.some((other) => other.endsWith('.heir'));
    const { rows } = await this.admin.query({
      name: this.schema.name,
      text: tables
        .map(
          (table) =>
            `select '${table}' as name, to_jsonb(r) - 'g' as row, xmin from ${isPartitioned(table) ? '' : 'only'} ${table} r`,
        )
        .join(' union all '),
    });
    const written = (xmin) => this.xids.get(Number(xmin)) ?? 'before';
    return Object.fromEntries(
      tables.map((table) => [
        table,
        rows.filter(({ name }) => name === table).map(({ row, xmin }) => ({ row, written: written(xmin) })),
      ]),
    );
  }

  async contents() {
    return mapValues(await this.liveRows(), (rows) => sorted(rows.map(({ row }) => row)));
  }

  /** The rows that the script lists, or the conflict that stops it. Any other error is a failure. */
  async run(script, link = this.owner) {
    try {
      return { listed: [await link.query(script)].flat().findLast(({ command }) => command === 'SELECT')?.rows };
    } catch (error) {
      await link.query('rollback');
      if (error.code !== 'DU001') throw error;
      return { stop: error.message };
    }
  }

  async print(call, session) {
    const tables = this.schema.watched.filter((table) => table in session.counts);
    const { rows } = await this.store.query(
      `select string_agg(piece, E'\\n') as script from deedglass.${call} as piece`,
      [session.id, tables],
    );
    return rows[0].script;
  }

  async judge(session, log) {
    const changes = log.filter(({ xid }) => this.xids.get(Number(xid)) === 'agent');
    const live = await this.liveRows();
    const before = mapValues(live, (rows) => sorted(rows.map(({ row }) => row)));
    const expected = (this.expected = expectedUndo(this.schema, changes, live));
    const { skipsConflicts, checksFirst } = this.sequence;
    const foreseen =
      checksFirst && (await this.run(await this.print('check_sql($1, null, $2)', session), this.admin)).listed;

    let script;
    const refusal = await failureOf(
      this.print(`undo_sql($1, null, $2, ${skipsConflicts})`, session).then((printed) => (script = printed)),
    );
    if (refusal && refusal.code !== 'DU001') throw refusal;
    const { stop, listed } = refusal ? { stop: refusal.message } : await this.run(script);
    const left = skipsConflicts ? listed : [];
    demand(!(skipsConflicts && stop), `it stopped instead of skipping: ${stop}`);
    const after = await this.contents();
    const isWhole = !stop && left.length === 0;
    const mustRestore = expected.conflicts.length + expected.doubts.length === 0;
    demand(isWhole || !mustRestore, `it refused needlessly: ${stop ?? JSON.stringify(left)}`);
    demand(!isWhole || expected.conflicts.length === 0, 'it missed a conflict');
    if (foreseen) {
      demand(!isWhole || foreseen.length === 0, `the check saw a conflict that was none: ${JSON.stringify(foreseen)}`);
      const isForeseeable =
        expected.conflicts.length > 0 &&
        !this.schema.tables[this.schema.names.parent].unique &&
        !/foreign key/.test(stop ?? JSON.stringify(left));
      demand(isWhole || foreseen.length > 0 || !isForeseeable, `the check missed: ${stop ?? JSON.stringify(left)}`);
      const counted = Number(/At least (\d+) in all/.exec(stop ?? '')?.[1] ?? 0);
      demand(!counted || counted === Math.max(foreseen.length, 1), `it counted otherwise than the check: ${stop}`);
      tally.checked++;
    }

    if (stop) demand(isDeepStrictEqual(after, before), 'it stopped, and changed rows');
    else if (isWhole)
      demand(isDeepStrictEqual(after, mapValues(expected.rows, sorted)), `it left ${JSON.stringify(after)}`);
    else this.judgePartial(expected, before, after, left);
    if (!stop && !isDeepStrictEqual(after, before)) {
      const again = await this.run(script);
      demand(skipsConflicts ? again.listed.length > 0 : again.stop, 'a second run did not stop');
      demand(isDeepStrictEqual(await this.contents(), after), 'a second run changed rows');
    }
    tally[isWhole ? 'restored' : expected.conflicts.length === 0 ? 'doubtful' : stop ? 'stopped' : 'partial']++;
  }

  /** Each row is as it was or as the model wants it, and what is not listed is restored. */
  judgePartial(expected, before, after, left) {
    for (const [table, { key }] of Object.entries(this.schema.tables)) {
      const listed = left.filter(({ table_name }) => table_name === table).map((row) => row.key);
      const sound = expected.lives[table].filter((life) => life.to && !life.clashes);
      const allowed = [...before[table], ...sound.map((life) => text(life.to))];
      demand(
        after[table].every((row) => allowed.includes(row)),
        `it made up a row of ${table}: ${after[table]}`,
      );
      const isListed = (row) =>
        listed.some((label) => !key || (row && label.replaceAll(' ', '').endsWith(`=(${keyOf(row, key)})`)));
      for (const { from, to } of sound)
        demand(
          isListed(from) || isListed(to) || after[table].includes(text(to)),
          `it neither restored nor listed ${text(to)}`,
        );
    }
  }
}

async function runSession(t, database, links, schemas, seed) {
  const { admin } = links;
  const trials = fc
    .sample(sequences, { seed, numRuns: schemas.length, unbiased: true })
    .map((sequence, i) => new Trial(links, schemas[i], sequence));
  await admin.query(
    `set local session_replication_role = replica; delete from unwatched.log; ${schemas.map((schema) => schema.seed).join(';')}`,
  );
  const opened = await database.start();
  for (const trial of trials)
    for (const { isAgent, transaction } of trial.sequence.during)
      await trial.write(isAgent ? 'agent' : 'other', transaction);
  const session = await database.stop(opened);
  const others = session.transactions.filter(({ xid }) => trials.some((trial) => trial.xids.get(xid) === 'other'));
  if (others.length > 0)
    await (await rig.client()).post(sessionPath(session.id, '/exclude'), { transactions: others.map(({ id }) => id) });
  for (const trial of trials) for (const transaction of trial.sequence.later) await trial.write('later', transaction);

  const readLog = async () => (await admin.query('select * from unwatched.log order by n')).rows;
  const log = await readLog();
  for (const trial of trials) {
    const error = await failureOf(trial.judge(session, log));
    if (!error) continue;
    tally.wrong++;
    const { history, schema, expected } = trial;
    t.fail(error.message, {
      at: null,
      stack: null,
      code: error.code,
      where: error.where,
      schema: schema.sql,
      history,
      conflicts: expected?.conflicts,
    });
  }
  if ((await readLog()).length !== log.length) t.fail('a trigger or rule fired during an undo', { seed });
}

t.test('random sequences are undone as the model says', { timeout: 600_000 + SEQUENCES * 5000 }, async (t) => {
  for (let round = FIRST_ROUND; round < END_ROUND; round++) {
    const seed = SEED * 100_000 + round * 100;
    const schemas = fc
      .sample(features, { seed, numRuns: SCHEMAS, unbiased: true })
      .map((chosen, i) => buildSchema(`s${i}`, chosen));
    const database = await rig.watch(null, [SHARED_SQL, ...schemas.map((schema) => schema.sql)].join(';'), {
      ...ROOMY,
      witness: { watched_tables: schemas.map(({ name }) => `${name}.*`) },
    });
    const links = {
      admin: await rig.connect(database.name),
      owner: await rig.connect(database.name, 'app'),
      store: await rig.connect('deedglass'),
    };
    for (let i = 1; i <= SESSIONS; i++) await runSession(t, database, links, schemas, seed + i);
    for (const link of Object.values(links)) await link.end();
    await database.release();
    await rig.sql('postgres', `drop database ${database.name} with (force)`);
    t.comment(`${round * ROUND}-${(round + 1) * ROUND}: ${JSON.stringify(tally)}`);
  }

  t.equal(tally.wrong, 0, 'every undo agrees with the model');
  t.ok(tally.restored > SEQUENCES / 4, 'many sequences are restored');
  t.ok(tally.stopped > SEQUENCES / 20, 'many stop with a conflict');
  t.ok(tally.partial > 0 && tally.checked > 0, 'some skip conflicts, and some are checked first');
  t.ok(tally.doubtful < SEQUENCES / 20, 'few stop where values cannot tell');
});
