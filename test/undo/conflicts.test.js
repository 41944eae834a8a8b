import t from 'tap';
import { startRig } from '../support/rig.js';
import { runExamples } from './examples.js';

const rig = await startRig(t);

const HIVES = `create table hive (id int primary key, queen text unique, frames int);
  insert into hive values (1, 'Ada', 10), (2, 'Bea', 10), (3, 'Cleo', 10)`;
const VISITS = `${HIVES}; create table visit (id int primary key, hive int references hive on delete cascade on update cascade, note text);
  insert into visit values (1, 1, 'calm'), (2, 2, 'busy')`;
const PEGS = `create table peg (id int primary key, colour text, size int); insert into peg values (1, 'red', 0), (2, 'red', 0), (3, 'blue', 0)`;
const moves = (...pairs) => pairs.map(([from, to]) => `update peg set id = ${to} where id = ${from}`).join('; ');
const SECRETS = `create table keeper (id int primary key, name text, pin text); insert into keeper values (1, 'a', '8841'), (2, 'b', null)`;

t.test('conflicts', (t) =>
  runExamples(
    t,
    rig,
    {
      'other columns are kept': {
        setup: HIVES,
        during: [
          'update hive set frames = 0',
          { other: `update hive set queen = 'Di' where id = 1` },
          'update hive set frames = 1',
        ],
        later: `update hive set queen = 'Eve' where id = 2`,
        leaves: { hive: ['(1,Di,10)', '(2,Eve,10)', '(3,Cleo,10)'] },
        foreseen: [],
      },
      'the first ten are named, with the total': {
        setup:
          'create table jar (id int primary key, grams int); insert into jar select g, 1 from generate_series(1, 12) g',
        during: 'update jar set grams = 2',
        later: 'update jar set grams = 3',
        stops:
          /^(\[conflict\] \w+\.jar: key \(id\)=\(\d+\): column grams has changed\.\n){10}12 in all\. Nothing was changed\.$/,
      },
      'a column that another writer changed in between': {
        setup: HIVES,
        during: [
          'update hive set frames = 2 where id = 1',
          { other: 'update hive set frames = 5 where id = 1' },
          'update hive set frames = 6 where id = 1',
        ],
        stops: /\[conflict\] \w+\.hive: key \(id\)=\(1\): column frames was changed in between/,
        foreseen: ['hive: key (id)=(1): column frames was changed in between'],
      },
      'an inserted row that was edited to an equal value': {
        setup: 'create table weight (id int primary key, kg numeric)',
        during: 'insert into weight values (1, 4.0)',
        later: 'update weight set kg = 4.00',
        stops: /column kg has changed/,
      },
      'a key that was taken': {
        setup: HIVES,
        during: 'delete from hive where id = 3',
        later: `insert into hive values (3, 'New', 1)`,
        stops: /key \(id\)=\(3\): the key is taken/,
        foreseen: ['hive: key (id)=(3): the key is taken'],
      },
      'a unique value that was taken': {
        setup: HIVES,
        during: 'delete from hive where id = 3',
        later: `insert into hive values (4, 'Cleo', 1)`,
        stops: /^\[conflict\] hive: .*hive_queen_key/,
        foreseen: ['hive: key (id)=(3): another row has its value of (queen)'],
      },
      'constraints and cascades are counted together': {
        setup: `${VISITS}; insert into hive select g, 'q' || g from generate_series(11, 22) g`,
        during: ['delete from visit where id = 1', 'delete from hive where id > 10', 'insert into hive values (4)'],
        later: `insert into hive select g + 20, 'q' || g from generate_series(11, 22) g;
          delete from hive where id = 1; insert into visit values (3, 4)`,
        stops:
          /^\[conflict\] .*\n(\[conflict\] \w+\.\w+: key \(id\)=.*\n){10}At least 14 in all\. Nothing was changed\.$/,
      },
      'rows that the owner cannot see still stop it': {
        setup: `${VISITS}; alter table visit enable row level security, force row level security;
          create policy anyone on visit using (true)`,
        during: 'insert into hive values (4)',
        later: 'insert into visit values (3, 4)',
        stops: /^\[conflict\] \w+\.visit: a foreign key would .*\nAt least 1 in all\. Nothing was changed\.$/,
      },
      'a parent that is gone': {
        setup: VISITS,
        during: ['delete from visit where id = 1', 'update hive set frames = 1 where id = 3'],
        later: 'delete from hive where id = 1',
        stops: /^\[conflict\] visit: .*visit_hive_fkey/,
        foreseen: ['visit: key (id)=(1): the row of hive that it refers to is gone'],
      },
      'a cascade into a later row': {
        setup: VISITS,
        during: 'insert into hive values (4)',
        later: 'insert into visit values (3, 4)',
        stops: /^\[conflict\] \w+\.visit: a foreign key would change rows that are not part of the undo/,
        foreseen: ['hive: key (id)=(4): a row of visit that is not part of the undo refers to it'],
      },
      'a cascade into a table that is not watched': {
        schema: 'yard',
        setup: `${HIVES}; create table elsewhere.yard_label (hive int references hive on delete set null)`,
        during: 'insert into hive values (4); insert into elsewhere.yard_label values (4)',
        stops: /^\[conflict\] elsewhere.yard_label/,
      },
      'a later child of a row whose key would pass to another': {
        setup: VISITS,
        during: 'update hive set id = 9 where id = 3; insert into hive values (3)',
        later: 'insert into visit values (3, 3)',
        stops: /key \(id\)=\(3\): a row of \w+\.visit that is not part of the undo refers to it/,
      },
      'a sensitive column that is not written': {
        schema: 'quiet',
        setup: SECRETS,
        during: [
          `update keeper set name = 'z'`,
          'delete from keeper where id = 2',
          `insert into keeper values (3, 'c', '1207')`,
        ],
        lacks: /8841|1207/,
      },
      'a sensitive column that would be written': {
        schema: 'lost',
        setup: SECRETS,
        during: 'delete from keeper',
        stops: /\[sensitive\] lost.keeper: key \(id\)=\(1\) needs column pin/,
      },
      'an inserted sensitive value that was changed later': {
        schema: 'edited',
        setup: SECRETS,
        during: `insert into keeper values (3, 'c', '1207')`,
        later: `update keeper set pin = '0' where id = 3`,
        stops: /\(3\): it was written after the session/,
      },
      'an inserted sensitive value that another writer changed': {
        schema: 'shared',
        setup: SECRETS,
        during: [`insert into keeper values (3, 'c', '1207')`, { other: `update keeper set pin = '0' where id = 3` }],
        stops: /\(3\): it holds a digested value/,
      },
    },
    { witness: { sensitive_columns: ['quiet', 'lost', 'edited', 'shared'].map((schema) => `${schema}.keeper.pin`) } },
  ),
);

t.test('skipping conflicts', (t) =>
  runExamples(t, rig, {
    'with none, all is restored': { setup: VISITS, during: 'delete from hive', left: [] },
    'those in the log and those since': {
      setup: HIVES,
      during: [
        'update hive set frames = 2',
        { other: 'update hive set frames = 5 where id = 1' },
        'update hive set frames = 6',
      ],
      later: 'update hive set frames = 7 where id = 2',
      left: ['(1): column frames was changed in between', '(2): column frames has changed'],
      leaves: { hive: ['(1,Ada,6)', '(2,Bea,7)', '(3,Cleo,10)'] },
    },
    'a child does not return under a stranger’s key': {
      setup: VISITS,
      during: 'delete from hive',
      later: `insert into hive values (1, 'New', 1)`,
      left: ['hive: key (id)=(1): the key is taken', 'visit: key (id)=(1): it depends on a row that is left'],
      leaves: { hive: ['(1,New,1)', '(2,Bea,10)', '(3,Cleo,10)'], visit: ['(2,2,busy)'] },
    },
    'a parent stays for its child, and its other child goes': {
      setup: VISITS,
      during: 'insert into hive values (4); insert into visit values (3, 4), (4, 4)',
      later: `update visit set note = 'kept' where id = 3`,
      left: ['hive: key (id)=(4): it depends', 'visit: key (id)=(3): column note has changed'],
      leaves: {
        hive: ['(1,Ada,10)', '(2,Bea,10)', '(3,Cleo,10)', '(4,,)'],
        visit: ['(1,1,calm)', '(2,2,busy)', '(3,4,kept)'],
      },
    },
    'a unique value stays with a row that is left': {
      setup: HIVES,
      during: [
        `update hive set queen = 'Old' where id = 1`,
        `update hive set queen = 'Ada', frames = 0 where id = 2`,
        'delete from hive where id = 3',
      ],
      later: 'update hive set frames = 1 where id = 2',
      left: ['(1): it depends', '(2): column frames has changed'],
      leaves: { hive: ['(1,Old,10)', '(2,Ada,1)', '(3,Cleo,10)'] },
    },
    'constraints and cascades single out their rows among many': {
      setup: `create table comb (id int primary key, tag text); create unique index on comb (lower(tag));
        create table cell (comb int references comb on delete cascade); insert into comb select g, 't' || g from generate_series(1, 2) g`,
      during: ['delete from comb', `insert into comb select g, 'n' || g from generate_series(3, 3000) g`],
      later: `insert into cell values (1500); insert into comb values (0, 'T2')`,
      left: ['(1500): a foreign key would change rows', '(2): duplicate key value'],
      leaves: { comb: ['(0,T2)', '(1,t1)', '(1500,n1500)'], cell: ['(1500)'] },
    },
    'a row that returns is not taken for the copy that had its key': {
      setup: PEGS,
      during: `${moves([3, 9])}; insert into peg values (3, 'blue', 0)`,
      left: [],
    },
    'nor where the line of keys ends in a deleted row': {
      setup: PEGS,
      during: `delete from peg where id = 3; ${moves([2, 3])}; insert into peg values (2, 'red', 0)`,
      left: [],
    },
    'nor where only the start of the line is undone': {
      setup: PEGS,
      during: `${moves([3, 9], [2, 3])}; insert into peg values (2, 'red', 0); update peg set size = 1 where id = 9`,
      later: 'update peg set size = 2 where id = 9',
      left: ['(9): column size has changed'],
      leaves: { peg: ['(1,red,0)', '(2,red,0)', '(9,blue,2)'] },
    },
    'a key that is still held shows that its row is not back': {
      setup: PEGS,
      during: `${moves([3, 9])}; insert into peg values (3, 'blue', 0)`,
      later: 'update peg set size = size',
      left: [],
    },
    'so does one old row in a ring of keys': {
      setup: PEGS,
      during: moves([1, 9], [2, 1], [3, 2], [9, 3]),
      later: 'update peg set size = size where id < 3',
      left: [],
    },
    'a ring whose rows were all written since is left': {
      setup: PEGS,
      during: moves([2, 9], [3, 2], [9, 3]),
      later: 'update peg set size = 1 where id > 1',
      left: ['(2): it traded keys, and may be back already', '(3): it depends'],
      leaves: { peg: ['(1,red,0)', '(2,blue,1)', '(3,red,1)'] },
    },
    'a child that was moved since does not get another parent': {
      setup: VISITS,
      during: 'update hive set id = 9 where id = 3; insert into hive values (3); insert into visit values (3, 1)',
      later: 'update visit set hive = 3 where id = 3',
      left: [
        'hive: key (id)=(3): a row of visit that is not',
        'hive: key (id)=(9): it depends',
        'column hive has changed',
      ],
      leaves: {
        hive: ['(1,Ada,10)', '(2,Bea,10)', '(3,,)', '(9,Cleo,10)'],
        visit: ['(1,1,calm)', '(2,2,busy)', '(3,3,)'],
      },
    },
    'a row that fits once another is back is undone in the first run': {
      setup: `create table stall (id int primary key, days int4range, note text, exclude using gist (days with &&));
        insert into stall values (1, '[1,3)'), (2, '[5,6)'), (3, '[8,9)')`,
      during: [
        `delete from stall where id = 3; update stall set days = '[20,21)' where id = 1`,
        `update stall set days = '[2,4)' where id = 2; update stall set note = 'moved' where id = 1`,
      ],
      later: `insert into stall values (4, '[8,10)')`,
      left: ['(3): conflicting key value'],
      leaves: { stall: ['(1,"[1,3)",)', '(2,"[5,6)",)', '(4,"[8,10)",)'] },
    },
    'a keyless copy that is left is not taken for the one that went': {
      setup: `create table drone (tag text unique); insert into drone values ('a'); create table wing (drone text references drone (tag));
        insert into wing values ('a')`,
      during: ['insert into wing values (null)', 'update wing set drone = null where drone is not null'],
      later: 'delete from drone',
      left: ['wing: a row: insert or update on table'],
      leaves: { drone: [], wing: ['()'] },
    },
    'keyless rows are not duplicated': {
      setup:
        "create table sting (arm text, count int); insert into sting values ('l', 1), ('r', 1), ('x', 1), ('x', 1)",
      during: [`delete from sting where arm = 'x'`, 'update sting set count = 2', 'update sting set count = 3'],
      later: `update sting set count = 4 where arm = 'l'`,
      left: ['sting: a row: it has changed or is gone'],
      leaves: { sting: ['(l,4)', '(r,1)', '(x,1)', '(x,1)'] },
    },
  }),
);
