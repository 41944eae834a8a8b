// Too slow and too large for the quick suite: make test-large runs it.
import { createWriteStream } from 'node:fs';
import path from 'node:path';
import { pipeline } from 'node:stream/promises';
import t from 'tap';
import { sessionPath } from '../../dist/cli/client.js';
import { MAX_IMAGE_BYTES } from '../../dist/decoder/batcher.js';
import { failureOf, startRig } from '../support/rig.js';

const MB = 2 ** 20;
const LONG_MS = 1_800_000;
const rig = await startRig(t);
t.setTimeout(LONG_MS);
const TABLE = 'create table files (id int primary key, body text, raw bytea)';

await t.test('a 100 MB value is recorded and restored', { timeout: LONG_MS }, async (t) => {
  const db = await rig.watch(t, TABLE);
  await db.sql(String.raw`insert into files
    select 1, string_agg(md5(g::text) || repeat('é"\''x', 16) || E'\n', '') from generate_series(1, ${Math.ceil((100 * MB) / 129)}) g`);
  const contents = () => db.sql('select md5(body), octet_length(body) as size from files');
  const before = await contents();
  t.ok(before[0].size >= 100 * MB);
  const session = await db.record('delete from files');
  const script = path.join(rig.sandbox.dir, 'undo.sql');
  await pipeline(await (await rig.client()).stream(sessionPath(session.id, '/undo.sql')), createWriteStream(script));
  const psql = rig.program('psql', ['-Xq', '-vON_ERROR_STOP=1', '-f', script, rig.sandbox.url(db.name, 'app')]);
  t.equal((await psql.done).code, 0);
  t.same(await contents(), before);
});

await t.test(
  'a change past the largest image keeps its counts and digest, and is not undoable',
  { timeout: LONG_MS },
  async (t) => {
    const db = await rig.watch(t, TABLE);
    const session = await db.record(
      `insert into files values (1, 'before'), (2, repeat('x', ${MAX_IMAGE_BYTES})), (3, 'after')`,
      'insert into files values (4)',
    );
    t.same([session.flags, session.counts['public.files'].insert], [[], 4]);
    const members =
      'select changes::int, kept::int, length(digest) from deedglass.member where session_id = $1 order by lsn';
    t.same(await rig.store(members, [session.id]), [
      { changes: 3, kept: 1, length: 32 },
      { changes: 1, kept: 1, length: 32 },
    ]);
    t.match(await failureOf(db.undoSql(session)), { message: /\[image_cap\]/ });
  },
);

const UNSENDABLE = {
  'one value': `insert into files (id, raw) values (3, repeat('x', ${520 * MB})::bytea)`,
  'a row': `insert into files values (3, repeat('x', ${520 * MB}), repeat('x', ${260 * MB})::bytea)`,
};
for (const [what, statement] of Object.entries(UNSENDABLE)) {
  await t.test(`${what} that Postgres cannot send is a gap, and init recovers`, { timeout: LONG_MS }, async (t) => {
    const db = await rig.watch(t, TABLE);
    const session = await db.record(
      () => db.stopDecoder(),
      'insert into files values (1)',
      'insert into files values (2)',
      statement,
    );
    t.match(session, { state: 'sealed', flags: ['coverage'], findings: [{ detail: /too large/ }] });
    t.equal(session.counts['public.files'].insert, 2, 'the transactions before it are kept');
    t.match(await failureOf(db.start()), { message: /too large/, hint: /init/ }, 'nobody tries it again');
    await db.init();
    t.same((await db.record('insert into files values (4)')).flags, []);
  });
}
