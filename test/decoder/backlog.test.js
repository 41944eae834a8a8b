import { readFileSync } from 'node:fs';
import path from 'node:path';
import fc from 'fast-check';
import t from 'tap';
import { CopyFields } from '../../dist/decoder/copy-fields.js';
import { COPY_HEADER, COPY_TRAILER, CopyRows } from '../../dist/decoder/copy-rows.js';
import { eventually, ROOMY, startRig } from '../support/rig.js';

const rig = await startRig(t, { log_statement: 'all' });
const peeks = () =>
  readFileSync(path.join(rig.sandbox.dir, 'postgres.log'), 'utf8').split('statement: COPY (SELECT data').length - 1;

await t.test('COPY output splits into the same values wherever its chunks end', async (t) => {
  const property = fc.property(
    fc.array(fc.string({ maxLength: 40 })),
    fc.array(fc.integer({ min: 1, max: 60 }), { minLength: 1 }),
    (values, sizes) => {
      const rows = new CopyRows();
      for (const value of values) rows.row(1, value.length).latin1(value);
      const bytes = Buffer.concat([COPY_HEADER, rows.view(), COPY_TRAILER]);
      const fields = new CopyFields();
      const found = [];
      for (let at = 0, n = 0; at < bytes.length; n++)
        found.push(...fields.split(bytes.subarray(at, (at += sizes[n % sizes.length]))));
      return JSON.stringify(found.map(String)) === JSON.stringify(values);
    },
  );
  t.equal(fc.check(property, { seed: 1, numRuns: 300 }).counterexample, null);
});

await t.test('a backlog that is peeked gives what streaming gives, and frees its WAL', async (t) => {
  const db = await rig.watch(t, 'create table notes (id int primary key, body text)', ROOMY);
  const [peeked, cramped] = ['peeked', 'cramped'].map((name) => db.sibling(name));
  for (const connector of [peeked, cramped]) await connector.init(ROOMY);
  const [{ rolname }] = await db.sql("select rolname from pg_roles where rolname like 'deedglass\\_cramped\\_%'");
  await db.sql(
    `alter role ${rolname} set temp_file_limit = '64kB'; alter role ${rolname} set work_mem = '64kB'`,
    'postgres',
  );
  const sessions = [];
  for (const connector of [peeked, cramped]) {
    sessions.push(await connector.start());
    await connector.stopDecoder();
  }
  const streamed = await db.record(
    'insert into notes select g, md5(g::text) from generate_series(1, 30000) g',
    'update notes set body = repeat(body, 9000) where id = 1; delete from notes where id % 2 = 0',
  );
  t.equal(peeks(), 0);
  await peeked.stop(sessions[0]);
  t.equal(peeks(), 1);
  await cramped.stop(sessions[1]);
  t.equal(peeks(), 2, 'with no room to spool, it falls back on streaming');

  const digests = ({ id }) =>
    rig.store('select id, digest, counts from deedglass.session_transactions where session_id = $1 order by lsn', [id]);
  const expected = await digests(streamed);
  t.equal(expected.length, 2);
  for (const session of sessions) t.same(await digests(session), expected);
  const [{ lsn }] = await rig.store('select max(lsn)::text as lsn from deedglass.session_transactions');
  t.ok(
    await eventually(
      async () =>
        (await db.sql(`select bool_and(confirmed_flush_lsn > '${lsn}') as ok from pg_replication_slots`))[0].ok,
    ),
  );
  t.match(await peeked.record('delete from notes where id = 1'), { transaction_count: 1, flags: { length: 0 } });
  for (const connector of [peeked, cramped]) await connector.stopDecoder();
});
