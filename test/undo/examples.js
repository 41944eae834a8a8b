// Runs many examples in one session, each in a schema of its own, and undoes each by its tables.
import { failureOf, ROOMY } from '../support/rig.js';

/**
 * An example has `setup`, the `during` steps (SQL, or `{ other: SQL }` for a writer that is then excluded) and `later`.
 * The undo must stop as `stops` says and change nothing. Otherwise the schema must be as it was at the open, or
 * `leaves` maps tables to their rows. `left` lists what --skip-conflicts leaves, and `foreseen` what --check-sql finds.
 * `finding` is what the seal says, `script` what the script does, and `lacks` what it does not.
 */
export async function runExamples(t, rig, examples, { prepare = '', witness = {} } = {}) {
  const cases = Object.entries(examples).map(([title, example], i) => ({
    title,
    schema: example.schema ?? `e${i}`,
    ...example,
  }));
  const within = ({ schema }, sql) => `set search_path = ${schema}, public; ${sql}`;
  const database = await rig.database();
  const owner = await rig.connect(database.name, 'app');
  t.teardown(() => owner.end());
  if (prepare) await database.sql(prepare, 'postgres');
  await owner.query('create schema elsewhere');
  for (const example of cases) await owner.query(`create schema ${example.schema}; ${within(example, example.setup)}`);
  await database.init({ ...ROOMY, witness: { watched_tables: cases.map(({ schema }) => `${schema}.*`), ...witness } });
  t.teardown(() => database.release());

  const atOpen = await database.contents();
  const steps = cases.flatMap((example) =>
    [example.during].flat().map((step) => {
      if (step.other) return { other: within(example, step.other) };
      if (step.admin) return () => database.sql(within(example, step.admin), 'postgres');
      return () => owner.query(within(example, step));
    }),
  );
  const session = await database.record(...steps);
  for (const example of cases) if (example.later) await owner.query(within(example, example.later));
  const beforeUndo = await database.contents();
  // The API probes before it plans. The SQL functions below go by that probe.
  await failureOf(database.undoSql(session, { table: Object.keys(session.counts)[0] }));

  const store = await rig.connect('deedglass');
  t.teardown(() => store.end());
  const isOwn = ({ schema }, name) => name.startsWith(`${schema}.`) || name.startsWith(`elsewhere.${schema}_`);
  for (const example of cases) {
    const tables = Object.keys(session.counts).filter((name) => isOwn(example, name));
    const print = async (call) => {
      const { rows } = await store.query(`select deedglass.${call} as piece`, [session.id, tables]);
      return rows.map(({ piece }) => piece).join('\n');
    };
    const run = async (script) => {
      try {
        const results = await owner.query(within(example, `commit; ${script}`));
        return results
          .findLast(({ command }) => command === 'SELECT')
          ?.rows.map((row) => Object.values(row).join(': ').replaceAll(`${example.schema}.`, ''));
      } catch (error) {
        await owner.query('rollback');
        throw error;
      }
    };
    example.error = await failureOf(
      (async () => {
        if (example.foreseen) example.found = await run(await print('check_sql($1, null, $2)'));
        example.printed = await print(`undo_sql($1, null, $2, ${Boolean(example.left)})`);
        example.listed = await run(example.printed);
        example.second = await failureOf(run(example.printed));
      })(),
    );
  }

  const after = await database.contents();
  for (const example of cases) {
    const own = (contents) => Object.fromEntries(Object.entries(contents).filter(([name]) => isOwn(example, name)));
    await t.test(example.title, async (t) => {
      const findings = session.findings
        .filter(({ table }) => table && isOwn(example, table))
        .map(({ flag, detail }) => `${flag}: ${detail}`);
      if (example.finding) t.match(findings.join('\n'), example.finding);
      else t.same(findings, [], 'no flag');
      if (example.foreseen)
        t.match(example.found?.length === example.foreseen.length && example.found, example.foreseen);
      if (example.script) t.match(example.printed, example.script);
      if (example.lacks) t.notMatch(example.printed, example.lacks);
      if (example.stops) {
        t.match(example.error?.message, example.stops);
        return void t.same(own(after), own(beforeUndo), 'nothing changed');
      }
      t.equal(example.error?.message, undefined, 'it runs');
      const leaves = Object.entries(example.leaves ?? {}).map(([table, rows]) => [`${example.schema}.${table}`, rows]);
      t.same(
        own(after),
        { ...own(atOpen), ...Object.fromEntries(leaves) },
        'the rows are right, also after a second run',
      );
      if (example.left) {
        t.match(example.listed, example.left);
        t.equal(example.listed?.length, example.left.length, 'no other row is left');
        t.equal(example.second?.message, undefined, 'a second run skips too');
      } else if (!example.isIdle) t.match(example.second?.message, /^\[(conflict|ddl)\]/, 'a second run stops');
    });
  }
  return { database, session };
}
