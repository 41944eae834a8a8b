// Whatever the Gate commits of a random session must match its plan. GATE_SEQUENCES and GATE_SEED make another run.
import fc from 'fast-check';
import t from 'tap';
import { failureOf, ROOMY, startRig } from '../support/rig.js';
import { buildSchema, features, sequences, SHARED_SQL, transactionSql } from '../undo/random.js';
import { undo } from './support.js';

const SEQUENCES = Number(process.env.GATE_SEQUENCES ?? 8);
const sample = (arbitrary) =>
  fc.sample(arbitrary, { seed: Number(process.env.GATE_SEED ?? 1), numRuns: SEQUENCES, unbiased: true });

const rig = await startRig(t, { fsync: 'off' });
const schemas = sample(features).map((chosen, i) => buildSchema(`s${i}`, chosen));
const trials = sample(sequences).map((sequence, i) => ({ ...sequence, schema: schemas[i] }));
const db = await rig.watch(null, [SHARED_SQL, ...schemas.map(({ sql }) => sql)].join(';'), {
  ...ROOMY,
  witness: { watched_tables: schemas.map(({ name }) => `${name}.*`) },
});
const admin = await rig.connect(db.name);
await admin.query(`set local session_replication_role = replica; ${schemas.map(({ seed }) => seed).join(';')}`);

/** A random write may break a constraint, and is then no part of the sequence. */
async function write(schema, transaction) {
  const error = await failureOf(admin.query(transactionSql(schema, transaction)));
  if (error && !/^(23|27|428C9|0A000)/.test(error.code)) throw error;
}

const session = await db.record(async () => {
  for (const { schema, during } of trials) for (const { transaction } of during) await write(schema, transaction);
});

await t.test('each schema is undone by itself', async (t) => {
  let changed = 0;
  for (const { schema, later, skipsConflicts } of trials) {
    for (const transaction of later) await write(schema, transaction);
    const tables = schema.watched.filter((table) => table in session.counts);
    const result = await undo(db, session, { tables, skip_conflicts: skipsConflicts }).catch((error) => error);
    if (result instanceof Error) t.match(result.message, /\[conflict\]/, `${schema.name} stops only for a conflict`);
    else t.same([result.verdict, result.differences], ['matches', {}], schema.name);
    if (result.transaction?.changes > 0) changed++;
  }
  await admin.end();
  t.ok(changed >= SEQUENCES / 4, `${changed} of them changed rows`);
});
