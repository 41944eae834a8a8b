import t from 'tap';
import { startRig } from '../support/rig.js';
import { runExamples } from './examples.js';

const rig = await startRig(t);
const [{ version, citext }] = await rig.sql(
  'postgres',
  `select current_setting('server_version_num')::int as version,
  exists (select from pg_available_extensions where name = 'citext') as citext`,
);

/** Each value is once overwritten, once deleted and once inserted. */
const roundTrip = (types, columns) => {
  const names = columns.map((_, i) => `c${i}`);
  const values = columns.map(([, value]) => value).join(', ');
  return {
    setup: `${types}; create table sample (id int primary key, ${columns.map(([type], i) => `c${i} ${type}`)});
      insert into sample values (1, ${values}), (2, ${values}); create table keyless as table sample`,
    during: ['sample', 'keyless'].map(
      (table) => `update ${table} set ${names.map((name) => `${name} = null`)} where id = 1;
      delete from ${table} where id = 2; insert into ${table} values (3, ${values})`,
    ),
  };
};

const LOUD = `create function loud() returns trigger language plpgsql as $$ begin insert into bell values (tg_name); return null; end $$;
  create table bell (rung_by text)`;

t.test('values', (t) =>
  runExamples(
    t,
    rig,
    {
      numbers: roundTrip('', [
        ['numeric', `'1234567890123456789012345.1000'`],
        ['numeric', `'NaN'`],
        ['bigint', `'-9223372036854775808'`],
        ['float8', `0.1::float8 + 0.2`],
        ['float8', `'-0'`],
        ['real', `'1e-45'`],
        ['float8', `'-Infinity'`],
        ['money', '12.34'],
      ]),
      times: roundTrip('', [
        ['timestamptz', `'2031-03-04 05:06:07.000008+09'`],
        ['timestamp', `'infinity'`],
        ['date', `'0044-03-15 BC'`],
        ['date', `'2031-02-03'`],
        ['interval', `interval '-1 day' + interval '2 hours'`],
        ['timetz', `'23:59:59.5-03:30'`],
      ]),
      documents: roundTrip('', [
        ['json', `'{"b": 1,  "b": 1.50}'`],
        ['jsonb', `'null'`],
        ['bytea', `'\\x00ff5c27'`],
        ['tsvector', `'tide:1A pool:2'`],
        ['text[]', `array['NULL', null, '', 'a,"b']`],
        ['int[]', `'[0:1][2:3]={{1,2},{3,4}}'`],
        ['xml', `'loose <b>text</b>'`],
      ]),
      'shapes and fixed widths': roundTrip('', [
        ['point', `'(0.1,2)'`],
        ['polygon', `'((0,0),(1,1),(2,0))'`],
        ['tstzrange', `'[2031-01-01 00:00+02,)'`],
        ['int4multirange', `'{[1,3),[5,9)}'`],
        ['inet', `'192.0.2.1'`],
        ['char(5)', `'ab'`],
        ['bit(3)', `'101'`],
        ['"char"', `'x'`],
        ['boolean', 'false'],
        ['regclass', `'pg_class'`],
      ]),
      'user-defined types': roundTrip(
        `create type tide as enum ('ebb', 'it''s high'); create type buoy as (name text, tides tide[]);
       create domain depth as numeric(5, 1) check (value > 0); create type fathoms as range (subtype = float8)`,
        [
          ['tide', `'it''s high'`],
          ['buoy', `row('a "b"', '{ebb}')`],
          ['buoy', 'row(null, null)'],
          ['depth[]', `'{1.5}'`],
          ['fathoms', `'(0.1,0.3]'`],
        ],
      ),
      'text of any kind': roundTrip('', [
        ['text', `E'\\'); $undo$ \\\\ \\n\\\\. \\r\\t\\x1b[0m :name %s'`],
        ['text', `U&'\\202e\\+01F980'`],
        ['text', `''`],
        ['text', `'NULL'`],
        ['text', `(select string_agg(md5(g::text), '') from generate_series(1, 9000) g)`],
      ]),
      'odd names': {
        setup: `create table "Tide ""Log"" %s $undo$" ("select" int primary key, "a.b %1$s" text, "new\nline" text, ${'w'.repeat(63)} int, problems int, n int, t int, s int);
        insert into "Tide ""Log"" %s $undo$" values (1, 'a', 'b', 1, 1, 1, 1, 1), (2, 'c', 'd', 2, 2, 2, 2, 2)`,
        during: `update "Tide ""Log"" %s $undo$" set "select" = 3, "a.b %1$s" = 'x', "new\nline" = 'y', ${'w'.repeat(63)} = 0, problems = 0 where t = 1;
        delete from "Tide ""Log"" %s $undo$" where s = 2`,
        foreseen: [],
      },
      'changes that = cannot see': {
        setup: `create table gauge (id int primary key, level numeric, span interval); insert into gauge values (1, 2.0, '24 hours')`,
        during: `update gauge set level = 2.000, span = '1 day'`,
      },
      'a large value beside the changed one, and a dropped column': {
        setup: `create table chart (id int primary key, gone int, scan text, title text); alter table chart drop gone;
        insert into chart select g, (select string_agg(md5(h::text), '') from generate_series(1, 500) h), 'old' from generate_series(1, 2) g`,
        during: [`update chart set title = 'new'`, 'delete from chart where id = 2'],
      },
    },
    {
      prepare: `do $$ begin execute format('alter database %I set datestyle = ''SQL, DMY''; alter database %1$I set timezone = ''Asia/Kathmandu'';
      alter database %1$I set intervalstyle = sql_standard; alter database %1$I set extra_float_digits = -3', current_database()); end $$`,
    },
  ),
);

t.test('keys, constraints and what fires', (t) =>
  runExamples(
    t,
    rig,
    {
      'every foreign key action': {
        setup: `create table port (id int primary key); insert into port values (0), (1), (2);
        ${['cascade', 'set null', 'set default']
          .map(
            (
              action,
              i,
            ) => `create table berth${i} (id int primary key, port int default 0 references port on delete ${action} on update ${action});
          insert into berth${i} values (1, 1), (2, 2);`,
          )
          .join('')}`,
        during: ['delete from port where id = 1', 'update port set id = 7 where id = 2'],
        foreseen: [],
        lacks: /EXCLUSIVE on e/,
      },
      'rows that refer to each other and to themselves': {
        setup: `create table ship (id int primary key, master int not null, escort int references ship);
        create table master (id int primary key, ship int not null references ship on delete cascade);
        insert into ship values (1, 1, 1); insert into master values (1, 1); alter table ship add foreign key (master) references master on delete cascade`,
        during: 'delete from master',
        foreseen: [],
      },
      'keys that only trade places': {
        setup: `create table lane (id int primary key, name text); insert into lane values (1, 'north'), (2, 'south')`,
        during: 'update lane set id = id + 10; update lane set id = 13 - id',
      },
      'a deferrable key that is shifted in one statement': {
        setup: `create table queue (place int primary key deferrable, name text); insert into queue values (1, 'a'), (2, 'b'), (3, 'c')`,
        during: 'update queue set place = place + 1',
      },
      'a composite key that is changed, reused and upserted': {
        setup: `create table stock (hold text, item int, count int, primary key (hold, item)); insert into stock values ('1', 11, 1), ('11', 1, 2)`,
        during: [
          `update stock set item = 5 where hold = '1'`,
          `insert into stock values ('1', 11, 8), ('11', 1, 9) on conflict (hold, item) do update set count = 0`,
        ],
      },
      'a swap under an expression index, with a child': {
        setup: `create table pilot (id int primary key, call text); create unique index on pilot (lower(call));
        create table trip (pilot int references pilot on delete cascade); insert into pilot values (1, 'Ann'), (2, 'Bo'); insert into trip values (1)`,
        during: `update pilot set call = 'x' where id = 1; update pilot set call = 'ANN' where id = 2; update pilot set call = 'BO' where id = 1`,
        script: /step by step/,
      },
      'identity and generated columns': {
        setup: `create table crate (id int generated always as identity primary key, kg int, lb numeric generated always as (kg * 2.2) stored);
        insert into crate (kg) values (1), (2), (3)`,
        during: [
          'update crate set id = default, kg = 9 where id = 1',
          'delete from crate where id = 2',
          'insert into crate (kg) values (4)',
        ],
      },
      'row, statement and deferred triggers, and rules': {
        setup: `${LOUD}; create table dock (id int primary key, name text); create table crane (dock int references dock on delete cascade);
        insert into dock values (1, 'a'), (2, 'b');
        create trigger each_row after insert or update or delete on dock for each row execute function loud(); alter table dock enable always trigger each_row;
        create trigger whole after update on dock referencing new table as fresh execute function loud();
        create constraint trigger at_commit after insert on dock initially deferred for each row execute function loud();
        create trigger by_cascade before delete on crane execute function loud();
        create rule echo as on update to dock do also insert into bell values ('rule')`,
        during: [
          `update dock set name = 'z' where id = 1`,
          'delete from dock where id = 2',
          `insert into dock values (3, 'c')`,
        ],
        script: /ENABLE ALWAYS TRIGGER each_row/,
      },
      'a trigger that would not fire is left on': {
        setup: `${LOUD}; create table tug (id int primary key, name text, fuel int); insert into tug values (1, 'a', 1);
        create trigger renamed after update of name or delete on tug for each row execute function loud()`,
        during: 'update tug set fuel = 0',
        lacks: /ALTER TABLE/,
      },
      'forced row security': {
        setup: `create table cabin (id int primary key, deck int); insert into cabin values (1, 1), (2, 2);
        alter table cabin enable row level security, force row level security; create policy upper_deck on cabin using (deck = 1)`,
        during: { admin: 'update cabin set deck = 3' },
        script: /ACCESS EXCLUSIVE on \S+cabin \(blocks reads and writes\), to silence forced row security/,
      },
      'partitions with triggers and another column order': {
        setup: `${LOUD}; create table haul (id int, year int, kg int, primary key (id, year)) partition by list (year);
        create table haul_1 partition of haul for values in (1);
        create table haul_2 (kg int, gone int, year int not null, id int not null); alter table haul_2 drop gone;
        alter table haul attach partition haul_2 for values in (2); insert into haul values (1, 1, 10), (2, 2, 20), (3, 2, 30);
        create trigger cloned after insert or update or delete on haul for each row execute function loud()`,
        during: [
          'update haul set year = 2 where id = 1',
          'update haul set kg = 0 where id = 2',
          'delete from haul where id = 3',
        ],
      },
      'an heir that shares its parent’s keys': {
        setup: `create table boat (id int primary key, name text); create table yacht (masts int) inherits (boat);
        insert into boat values (1, 'a'), (2, 'b'); insert into yacht values (1, 'a', 2), (2, 'b', 3)`,
        during: [`update only boat set name = 'z' where id = 1`, 'delete from boat where id = 2'],
      },
      'keyless copies beside their original and another writer’s': {
        setup: `create table ping (buoy int); insert into ping values (1), (2), (2)`,
        during: ['insert into ping values (1)', { other: 'insert into ping values (1)' }],
        leaves: { ping: ['(1)', '(1)', '(2)', '(2)'] },
      },
      'keyless copies that were added, and an older one that was deleted': {
        setup: "create table tick (gate text); insert into tick values ('a')",
        during: ["insert into tick values ('a'), ('a')", "delete from tick where ctid = '(0,1)'"],
      },
      'a keyless copy beside an original that was updated to itself': {
        setup: "create table tick (gate text); insert into tick values ('a')",
        during: ['update tick set gate = gate', "insert into tick values ('a')"],
      },
      'keyless rows that were only deleted': {
        setup: `create table ping (buoy int); insert into ping values (1), (2), (2)`,
        during: 'delete from ping where buoy = 2',
      },
      'a CHECK constraint that needs the search path': {
        setup: `create function least_crew() returns int language sql return 2;
        create function is_manned(crew int) returns boolean language plpgsql as $$ begin return crew >= least_crew(); end $$;
        create table watch (id int primary key, crew int check (is_manned(crew))); insert into watch values (1, 2)`,
        during: 'update watch set crew = 5',
      },
      'work that was rolled back, or that cancels out': {
        setup: 'create table net (id int primary key); create table catch (kg int); insert into catch values (1)',
        during: [
          'begin; insert into net values (1); savepoint s; insert into net values (2); rollback to s; commit',
          'delete from net',
          'update catch set kg = 2',
          'update catch set kg = 1',
        ],
        script: /no row needs to change/,
        isIdle: true,
      },
      ...(version >= 150000 && {
        MERGE: {
          setup: 'create table fare (id int primary key, price int); insert into fare values (1, 1), (2, 2)',
          during: `merge into fare using generate_series(1, 3) g on id = g when matched and g = 1 then delete
          when matched then update set price = 0 when not matched then insert values (g, g)`,
        },
      }),
      ...(citext && {
        'a key whose type ignores case': {
          setup: `create table flag (code citext primary key, name text); create table vessel (id int primary key, flag citext references flag on delete cascade);
          insert into flag values ('NO', 'a'), ('SE', 'b'); insert into vessel values (1, 'no')`,
          during: [
            `update flag set code = 'se' where code = 'SE'`,
            `delete from flag where code = 'no'`,
            `insert into flag values ('No', 'c')`,
          ],
        },
      }),
    },
    { prepare: citext ? 'create extension citext' : '' },
  ),
);
