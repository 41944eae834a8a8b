import { createHmac } from 'node:crypto';
import t from 'tap';
import { credentials } from '../../dist/config/credentials.js';
import { startRig } from '../support/rig.js';

const rig = await startRig(t);
const SENSITIVE = ['renamed', 'swapped', 'grown', 'derived', 'parts', 'parent'].map((table) => `public.${table}.ssn`);
const db = await rig.watch(
  t,
  `create table renamed (id int, ssn text);
   create table swapped (id int, ssn text, note text);
   create table grown (id int, ssn text);
   create table derived (id int, ssn text, copy text generated always as (ssn || '!') stored);
   create table parts (id int, ssn text) partition by list (id);
   create table part (ssn text, id int);
   alter table parts attach partition part default;
   create table parent (id int, ssn text);
   create table child (note text) inherits (parent);
   create table later (id int, ssn text)`,
  { witness: { sensitive_columns: SENSITIVE } },
);
const hmac = (value) =>
  `hmac:${createHmac('sha256', credentials.digestKey(db.name).read()).update(value).digest('hex')}`;

async function newRows(...steps) {
  const { id } = await db.record(...steps);
  const rows = await rig.store(
    'select new_values from deedglass.session_changes where session_id = $1 order by change_order',
    [id],
  );
  return rows.map((row) => row.new_values);
}

t.test('a sensitive value is stored as its keyed digest, in partitions and children too', async (t) => {
  t.same(
    await newRows(`insert into parts values (1, 'hush-1'), (2, null); insert into child values (3, 'hush-2', 'plain');
                   update parent set ssn = 'hush-3'`),
    [
      { id: '1', ssn: hmac('hush-1') },
      { id: '2', ssn: null },
      { id: '3', ssn: hmac('hush-2'), note: 'plain' },
      { id: '3', ssn: hmac('hush-3'), note: 'plain' },
    ],
  );
});

t.test('no change of columns brings it out', async (t) => {
  const [renamed, swapped, grown, derived, added, plain] = await newRows(
    "alter table renamed rename ssn to code; insert into renamed values (1, 'hush-4')",
    `alter table swapped rename ssn to x; alter table swapped rename note to ssn; alter table swapped rename x to note;
     insert into swapped values (1, 'hush-5', 'a')`,
    "alter table grown add extra text; insert into grown values (1, 'hush-6', 'hush-7')",
    "insert into derived values (1, 'hush-8')",
    "alter table derived add more text generated always as (ssn || '?') stored; insert into derived values (2, 'hush-9')",
    'alter table derived alter copy drop expression; update derived set id = 3 where id = 1',
  );
  t.equal(renamed.code, hmac('hush-4'));
  t.equal(swapped.note, hmac('hush-5'));
  t.same(grown, { id: '1', ssn: hmac('hush-6'), extra: hmac('hush-7') });
  t.same(derived, { id: '1', ssn: hmac('hush-8') });
  t.notMatch(JSON.stringify([added, plain]), 'hush');
});

t.test('a column made sensitive while the decoder runs is digested from the next command', async (t) => {
  const rows = await newRows("insert into later values (1, 'public knowledge')");
  db.configure({ witness: { sensitive_columns: [...SENSITIVE, 'public.later.ssn'] } });
  await rig.client();
  await db.sql("insert into later values (2, 'hush-10')");
  rows.push(...(await newRows("insert into later values (3, 'hush-11')")));
  t.same(rows, [
    { id: '1', ssn: 'public knowledge' },
    { id: '3', ssn: hmac('hush-11') },
  ]);
});

t.test('a dump of the store holds neither a secret nor the key', { skip: !rig.sandbox.binDir }, async (t) => {
  const { out } = await rig.program('pg_dump', [rig.sandbox.url('deedglass')]).done;
  t.ok(out.includes('public knowledge') && out.includes(hmac('hush-10')), 'frames can be read in it');
  t.notOk(out.includes('hush'));
  t.notOk(out.includes(credentials.digestKey(db.name).read()));
});
