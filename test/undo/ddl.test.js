import t from 'tap';
import { failureOf, startRig } from '../support/rig.js';
import { runExamples } from './examples.js';

const rig = await startRig(t);

const TREES = `create type kind as enum ('oak', 'elm'); create table tree (id int primary key, height int, note text, kind kind);
  insert into tree values (1, 5, 'old', 'oak'), (2, 6, 'bent', 'elm')`;
const RINGS = `create table ring (id int, year int) partition by list (year); create table ring_1 partition of ring for values in (1);
  create table ring_2 partition of ring for values in (2); insert into ring values (1, 1), (2, 2)`;
const GROW = 'update tree set height = 9';
const publication = (change) => ({
  admin: `do $$ begin execute format('${change}', (select pubname from pg_publication)); end $$`,
});
const inWindow = (flag, during, words, setup = TREES) => ({
  setup,
  during: [setup === TREES ? GROW : 'update ring set id = 7', during].flat(),
  finding: new RegExp(`${flag}: .*${words}`),
  stops: new RegExp(`\\[${flag}\\] .*${words}`),
});

t.test('inside the window', (t) =>
  runExamples(
    t,
    rig,
    {
      'a table is dropped': inWindow('ddl', 'drop table tree', 'was dropped'),
      'a table is created again': inWindow(
        'coverage',
        'drop table tree; create table tree (id int)',
        'was created again',
      ),
      'a table is renamed': inWindow('ddl', 'alter table tree rename to shrub', 'was renamed to'),
      'a table is renamed and renamed back': inWindow(
        'ddl',
        ['alter table tree rename to shrub', 'alter table shrub rename to tree'],
        'renamed back',
      ),
      'a column is added and dropped': inWindow(
        'ddl',
        'alter table tree add age int; alter table tree drop age',
        'had columns added',
      ),
      'a column is renamed for one write': inWindow(
        'ddl',
        `alter table tree rename note to memo; update tree set memo = 'x'; alter table tree rename memo to note`,
        'other columns',
      ),
      'a column is rewritten': inWindow(
        'ddl',
        'alter table tree alter note type text using upper(note)',
        'was rewritten',
      ),
      'an enum label is renamed': inWindow(
        'ddl',
        `alter type kind rename value 'oak' to 'ash'`,
        'a type that was altered',
      ),
      'a partition is dropped': inWindow('ddl', 'drop table ring_1', 'ring_1 was dropped', RINGS),
      'a partition is detached and attached': inWindow(
        'ddl',
        'alter table ring detach partition ring_1; alter table ring attach partition ring_1 for values in (1)',
        'detached',
        RINGS,
      ),
      'a new partition takes rows': inWindow(
        'coverage',
        'create table ring_3 partition of ring default; insert into ring values (3, 3)',
        'is not recorded',
        RINGS,
      ),
      'a table leaves the publication for a time': inWindow(
        'coverage',
        [
          publication('alter publication %I drop table tree'),
          'delete from tree',
          publication('alter publication %I add table tree'),
        ],
        'left the publication',
      ),
      'the replica identity is lowered for one write': inWindow(
        'coverage',
        'alter table tree replica identity default; delete from tree; alter table tree replica identity full',
        'without their old rows',
      ),
      'a partition is truncated': { setup: RINGS, during: 'truncate ring_1', stops: /\[truncate\] \w+\.ring: / },
      'every reason is named': {
        ...inWindow('ddl', ['truncate tree', 'alter table tree drop note'], 'had columns'),
        stops: /\[ddl\][^]*\[truncate\]/,
      },
      'an excluded truncate does not count': {
        setup: TREES,
        during: [{ other: 'truncate tree' }, 'insert into tree values (3)'],
        leaves: { tree: [] },
      },
      'routine maintenance': {
        setup: TREES,
        during: [
          GROW,
          'analyze tree',
          'cluster tree using tree_pkey',
          'reindex table tree',
          'create index on tree (height)',
          'grant select on tree to public',
          `comment on table tree is 'all'`,
          'alter table tree set (fillfactor = 70)',
          'delete from tree where id = 1',
        ],
      },
    },
    { witness: { observe: { baseline: false } } },
  ),
);

const afterwards = (during, later, outcome) => ({ setup: TREES, during, later, ...outcome });

t.test('after the window', (t) =>
  runExamples(t, rig, {
    'the table is dropped': afterwards(GROW, 'drop table tree', {
      stops: /\[ddl\] .* it was dropped after the session/,
    }),
    'a written column is retyped': afterwards(GROW, 'alter table tree alter height type bigint', {
      stops: /\[ddl\] .* column height was dropped, renamed or retyped/,
    }),
    'another column is dropped, and one added': afterwards(GROW, 'alter table tree drop note, add age int default 1', {
      leaves: { tree: ['(1,5,oak,1)', '(2,6,elm,1)'] },
    }),
    'a deleted row has no value for a new column': afterwards(
      'delete from tree',
      'alter table tree add age int not null',
      { stops: /^\[ddl\] tree: .*"age"/ },
    ),
    'a new column of an inserted row was filled in': afterwards(
      'insert into tree values (3)',
      'alter table tree add age int; update tree set age = 1',
      { stops: /written after the session/ },
    ),
    'the table is rewritten': afterwards(
      'delete from tree where id = 1',
      'alter table tree alter height type int using height * 100',
      { stops: /\[ddl\] .* it was rewritten/ },
    ),
    'an enum gains a label': afterwards('delete from tree', `alter type kind add value 'yew'`),
    'enum labels trade names': afterwards(
      'delete from tree',
      `alter type kind rename value 'oak' to 'x'; alter type kind rename value 'elm' to 'oak'; alter type kind rename value 'x' to 'elm'`,
      { stops: /\[ddl\] .* a label or an attribute/ },
    ),
    'a trigger is added': afterwards(
      GROW,
      `create function stunt() returns trigger language plpgsql as $$ begin return null; end $$;
      create trigger stunt before update on tree for each row execute function stunt()`,
      { script: /DISABLE TRIGGER stunt/ },
    ),
  }),
);

t.test('a reset of the schema reads as a catastrophe, and init covers the new tables', async (t) => {
  const database = await rig.watch(t, TREES, { witness: { observe: { baseline: false } } });
  const reset = await database.record(`drop schema public cascade; create schema public; ${TREES}`);
  t.same(reset.flags, ['coverage', 'ddl']);
  t.match((await rig.cli(['observe', 'show', reset.id])).out, /public\.tree was dropped/);
  t.match((await failureOf(database.undo(reset))).message, /\[coverage\][^]*\[ddl\]/);
  t.match((await failureOf(database.start())).hint, /init/);

  await database.init();
  const before = await database.contents();
  const session = await database.record(GROW, 'vacuum full tree');
  t.same(session.flags, []);
  await database.undo(session);
  t.same(await database.contents(), before);

  const muted = await database.record(
    () => database.sql(publication(`alter publication %I set (publish = ''insert'')`).admin, 'postgres'),
    'delete from tree',
    () =>
      database.sql(
        publication(`alter publication %I set (publish = ''insert, update, delete, truncate'')`).admin,
        'postgres',
      ),
  );
  t.same(muted.flags, ['coverage'], 'a publication that was altered and altered back');
  t.match((await failureOf(database.undo(muted))).message, /\[coverage\] the publication was altered/);
});

t.test('a slot that is dropped inside the window', async (t) => {
  const database = await rig.watch(t, TREES);
  const session = await database.record(async () => {
    await database.stopDecoder();
    await database.sql(GROW);
    await database.sql(
      'select pg_drop_replication_slot(slot_name) from pg_replication_slots where database = current_database()',
      'postgres',
    );
    await database.init();
  });
  t.ok(session.flags.includes('coverage'));
  t.match((await failureOf(database.undo(session))).message, /\[coverage\] .*slot/);
});
