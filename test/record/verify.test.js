import { createPublicKey, hash, verify as verifySignature } from 'node:crypto';
import { readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import t from 'tap';
import { signHead } from '../../dist/record/head.js';
import { failureOf, startRig } from '../support/rig.js';

const rig = await startRig(t);
const db = await rig.watch(
  undefined,
  `create table items (id int primary key, "no""té" text); create table other (n int);
   insert into items select n, 'secret' from generate_series(1, 3000) n`,
  { decoder: { max_images_per_tx: 2000 } },
);
const client = await rig.client();
const { store } = await rig.runtime();
const verify = () => client.get('/records/verify');
const headFile = path.join(rig.home, 'signed-head.json');

// Several blocks of images, a capped transaction, a truncate, an exclusion, and more than one block of ids.
const session = await db.record(
  `update items set "no""té" = repeat(md5(id::text), 50) || 'é"\\' where id <= 1500`,
  'delete from items where id > 500',
  { other: 'insert into other values (1)' },
  'truncate other',
  'do $$ begin for n in 1..1010 loop insert into other values (n); commit; end loop; end $$',
);
const second = await db.record('insert into other values (2)');
await db.stopDecoder();
const [first, capped] = session.transactions.map(({ id }) => `transaction_lsn('${id}')`);

const TABLES = ['record', 'session', 'tx', 'frame', 'shape', 'exclusion'];
const asSuperuser = (sql) => rig.store(`set search_path = deedglass; set session_replication_role = replica; ${sql}`);
await asSuperuser(TABLES.map((name) => `create table public.${name} as table ${name}`).join(';'));
const restore = () =>
  asSuperuser(
    TABLES.map((name) => `delete from ${name}; insert into ${name} overriding system value table public.${name}`).join(
      ';',
    ),
  );
const REHASH = `do $$ declare r record; h bytea := ''; begin for r in select * from record order by seq loop
  h := sha256(h || convert_to(r.entry, 'UTF8')); update record set hash = h where seq = r.seq; end loop; end $$`;

await t.test('a command signs what was appended, and an untouched store verifies', async (t) => {
  const records = await rig.json(['record', 'list']);
  t.same(
    records.map(({ seq, kind, session_id }) => [seq, kind, session_id]),
    [
      [3, 'observe.session_sealed', second.id],
      [2, 'observe.transactions_excluded', session.id],
      [1, 'observe.session_sealed', session.id],
    ],
  );
  t.notMatch(JSON.stringify(records), 'secret');
  t.equal(statSync(headFile).mode & 0o777, 0o600);
  const verdict = await rig.json(['record', 'verify']);
  t.same(verdict.problems, []);
  t.match(verdict, { ok: true, records: 3, head: records[0].hash, signed: { seq: 3 }, sessions: { held: 2 } });
});

await t.test('the formats are those of docs/RECORD.md', async (t) => {
  const sha256 = (...parts) => hash('sha256', Buffer.concat(parts.map((part) => Buffer.from(part))), 'buffer');
  const integer = (value, bytes) => Buffer.from(value.toString(16).padStart(2 * bytes, '0'), 'hex');
  const shape = sha256('["public.other","public.other",["n"],[],false]').toString('hex').slice(0, 16);
  const image = `{I,${shape},"2"}`;
  const digest = sha256(integer(image.length, 4), image);
  const [before, seal] = await rig.store('select * from deedglass.records where seq >= 2 order by seq');
  t.equal(seal.body.changes_digest, sha256(digest, digest, integer(1, 8), integer(1, 8)).toString('hex'));
  const [{ id, xid, committed_at }] = second.transactions;
  const micros = (Date.parse(committed_at) - Date.UTC(2000, 0)) * 1000 + Number(committed_at.slice(-4, -1));
  const commit = sha256(Buffer.from(id.slice(-16), 'hex'), integer(micros, 8), integer(xid, 8));
  t.equal(seal.body.transactions.digest, commit.toString('hex'));
  t.equal(seal.hash, sha256(Buffer.from(before.hash, 'hex'), seal.entry).toString('hex'));

  const head = JSON.parse(readFileSync(headFile, 'utf8'));
  const key = createPublicKey({ key: Buffer.from(head.public_key, 'base64'), format: 'der', type: 'spki' });
  const lines = Buffer.from(`deedglass head 1\n3\n${seal.hash}\n${head.signed_at}\n`);
  t.ok(verifySignature(null, lines, key, Buffer.from(head.signature, 'base64')));
});

await t.test('the list is paged and filtered', async (t) => {
  const seqs = async (query) => {
    const { records, next } = await client.get('/records', query);
    return [records.map(({ seq }) => seq), next];
  };
  t.same(await seqs({ limit: 2 }), [[3, 2], 2]);
  t.same(await seqs({ limit: 2, before: 2 }), [[1], null]);
  t.same(await seqs({ session: session.id, kind: 'observe.session_sealed' }), [[1], null]);
  t.match(await failureOf(seqs({ session: 'obs_none' })), { kind: 'not_found' });
});

await t.test('the record refuses changes', async (t) => {
  for (const sql of [
    "update deedglass.record set kind = ''",
    'delete from deedglass.record',
    'truncate deedglass.record',
  ])
    t.match(await failureOf(rig.store(sql)), { message: /append-only/ });
});

const CHANGE_A_VALUE = `update frame set images[1] = replace(images[1], 'secret', 'sekret') where first_lsn = ${first}`;
const EDITS = [
  ['a value', CHANGE_A_VALUE, /row images of 1 transaction/],
  ['a lost frame', `delete from frame where last_lsn = ${capped} and last_ordinal < 2000`, /row images/],
  ["a frame's bounds", `update frame set first_lsn = first_lsn - 1 where first_lsn = ${first}`, /bounds/],
  ['a lost transaction', `delete from tx where lsn = ${first}`, /not the ones that were sealed/],
  ['a transaction handed to an action', `update tx set action_id = 'act_1' where lsn = ${first}`, /not the ones/],
  ['a writer', `update tx set role = 'alice' where lsn = ${first}`, /not the ones that were sealed/],
  ['a count past the cap', `update tx set counts[3] = 2400 where lsn = ${capped}`, /counts/],
  ['a hidden truncate', 'update tx set truncates = false', /counts of 1 transaction/],
  ['a column name', "update shape set columns[1] = 'x'", /shape \w+ does not match its id/],
  ['an exclusion', `insert into exclusion values ('${session.id}', ${first})`, /left out/],
  ['a lost exclusion', 'delete from exclusion', /left out/],
  ['a flag', "update session set flags = '{}'", /summary does not match/],
  ['a state', "update session set state = 'undone'", /state does not match/],
  ['a window', "update session set closed_at = closed_at + '1 us'", /window does not match/],
  ['a lost session', `delete from session where id = '${second.id}'`, /has been deleted/],
  ['expiry with no record', "update session set frames = 'expired'", /marked expired/],
  ['an entry', "update record set entry = replace(entry, 'local:', 'x') where seq = 2", /Record 2 does not match/],
  ['an entry that is not JSON', "update record set entry = '{' where seq = 1", /Record 1 does not match/],
  ['a lost record', 'delete from record where seq = 2', /missing before record 3/],
  ['a refiled record', 'update record set session_id = null where seq = 2', /Record 2 is filed under/],
];
for (const [name, sql, expected] of EDITS) {
  await t.test(`verify_record() finds ${name}`, async (t) => {
    const connection = await rig.connect('deedglass');
    t.teardown(() => connection.end());
    await connection.query(`begin; set search_path = deedglass; set session_replication_role = replica; ${sql}`);
    const { rows } = await connection.query('select * from verify_record()');
    t.equal(rows[0].ok, false);
    t.match(rows[0].problems.join('\n'), expected);
  });
}

await t.test('a chain that is consistent, but not the signed one', async (t) => {
  const signed = readFileSync(headFile, 'utf8');
  await asSuperuser(`delete from record where seq = 3; delete from session where id = '${second.id}'`);
  t.same(await rig.store('select ok from deedglass.verify_record()'), [{ ok: true }]);
  t.same((await verify()).problems, ['The chain was shortened: record 3 was signed, and is gone.']);
  await restore();

  await asSuperuser(`update record set entry = replace(entry, 'local:', 'x') where seq = 2; ${REHASH};
                     select append_record('note', 'x', null, '{}')`);
  const { code, out, err } = await rig.cli(['record', 'verify']);
  t.equal(code, 1);
  t.match(out, 'The chain was rewritten: record 3 is not the one that was signed.');
  t.match(err, 'head was not signed');
  t.match(await failureOf(signHead(store)), { message: /rewritten/ });
  t.equal(readFileSync(headFile, 'utf8'), signed);
  await restore();
});

await t.test("the store's own check is not taken on trust", async (t) => {
  const [{ original }] = await rig.store(`select pg_get_functiondef('deedglass.frame_problems'::regproc) as original`);
  await asSuperuser(`create or replace function frame_problems(s session, seal jsonb, left_out jsonb) returns setof text
                     language sql as 'select null::text where false'`);
  for (const sql of [
    CHANGE_A_VALUE,
    'delete from exclusion',
    `update shape set columns[1] = 'x' where root = 'public.items'`,
  ]) {
    await asSuperuser(sql);
    t.same((await verify()).problems, [`Session ${session.id}: it is not as it was sealed.`]);
    await restore();
  }
  await asSuperuser(original);
});

await t.test('an edited head file is no head', async (t) => {
  const signed = readFileSync(headFile, 'utf8');
  writeFileSync(headFile, signed.replace('"seq":3', '"seq":2'));
  t.match((await verify()).problems, [/does not hold a head signed with this home's key/]);
  rmSync(headFile);
  t.match(await signHead(store), { seq: 3, public_key: JSON.parse(signed).public_key });
});

await t.test('an export verifies with no database and no home', async (t) => {
  const { out: exported } = await rig.cli(['record', 'export']);
  const { key } = (await verify()).signed;
  await rig.closeRuntime();
  await rig.sandbox.shutdown('fast');
  const file = path.join(rig.sandbox.dir, 'record.jsonl');
  const check = (text, ...args) => {
    writeFileSync(file, text);
    return rig.cli(['record', 'verify', file, ...args], { env: { DEEDGLASS_HOME: path.join(file, 'none') } });
  };
  t.match(await check(exported.replaceAll('\n', '\r\n'), '--key', key), { code: 0, out: key, err: /^$/ });
  t.match(await check(exported, '--key', `sha256:${'0'.repeat(64)}`), { code: 1, out: 'not signed by the key' });
  t.match(await check('hello'), { code: 2, err: 'is not an exported record' });

  const { verifyFile } = await import('../../dist/record/export.js');
  const lines = exported.trimEnd().split('\n');
  for (const [text, expected] of [
    [exported.replace('local:', 'other:'), /Record 1 does not match/],
    [lines.slice(0, -1).join('\n'), /does not end with a signed head/],
    [lines.toSpliced(3, 1).join('\n'), /shortened/],
    [lines.toSpliced(2, 1).join('\n'), /missing before record 3/],
    [exported.replace('"signed_at":"2', '"signed_at":"1'), /neither a record nor/],
    [`${exported}${lines[3]}`, /after the signed head/],
  ]) {
    writeFileSync(file, text);
    t.match(await verifyFile(file), { ok: false, problems: [expected] });
  }
});
