// Random schemas and random writers for the property test. Values come from small ranges, so that writers meet.
import fc from 'fast-check';

const sometimes = (arbitrary, otherwise = null) =>
  fc.oneof({ weight: 2, arbitrary: fc.constant(otherwise) }, { weight: 1, arbitrary });
const flag = sometimes(fc.constant(true), false);
const action = fc.constantFrom('cascade', 'cascade', 'set null', 'set default', 'no action', 'restrict');
const reference = fc.record({ onDelete: action, onUpdate: action, deferred: flag });

export const features = fc.record({
  layout: fc.constantFrom('plain', 'plain', 'plain', 'partitioned', 'inherited'),
  identity: fc.constantFrom(null, null, null, null, 'id', 'serial'),
  unique: fc.constantFrom(null, 'plain', 'plain', 'deferrable', 'expression', 'partial', 'exclusion', 'generated'),
  childKey: fc.constantFrom(['id'], ['id'], ['id', 'owner'], null),
  childRefersTo: fc.constantFrom('id', 'id', 'u'),
  childReference: reference,
  selfReference: sometimes(reference),
  cycle: sometimes(reference),
  unwatched: sometimes(reference),
  trigger: flag,
  rule: flag,
  rowSecurity: flag,
});

const UNIQUE = {
  plain: (table) => `alter table ${table} add unique (u)`,
  deferrable: (table) => `alter table ${table} add unique (u) deferrable`,
  expression: (table) => `create unique index on ${table} ((u + 1))`,
  partial: (table) => `create unique index on ${table} (u) where a > 0`,
  exclusion: (table) =>
    `alter table ${table} add exclude using gist (int4range(u, u + 1) with &&) where (u is not null)`,
  generated: (table) => `alter table ${table} add unique (g)`,
};

/** The SQL that creates a schema, and what the model has to know of it. */
export function buildSchema(name, chosen) {
  const { layout, childKey } = chosen;
  const [parent, child, bag, heir] = ['parent', 'child', 'bag', 'heir'].map((table) => `${name}.${table}`);
  const outside = `unwatched.${name}`;
  const unique = layout === 'partitioned' ? null : chosen.unique;
  const identity = layout === 'plain' ? chosen.identity : null;
  const always = 'generated always as identity (start 20)';
  const tables = { [parent]: { key: ['id'], unique }, [child]: { key: childKey }, [bag]: { key: null } };
  const sql = [
    `create schema ${name}`,
    `create table ${parent} (
       id int ${identity === 'id' ? always : ''} primary key, u int, a int, b text, boss int default 1, favourite int,
       serial int ${identity === 'serial' ? always : ''}, revision int default 0, g int generated always as (u * 2) stored
     ) ${layout === 'partitioned' ? 'partition by range (id)' : ''}`,
    `create table ${child} (id int, owner int default 1, c int ${childKey ? `, primary key (${childKey})` : ''})`,
    `create table ${bag} (x int, y text)`,
  ];
  if (layout === 'partitioned') {
    sql.push(`create table ${parent}_low partition of ${parent} for values from (minvalue) to (3)`);
    sql.push(`create table ${parent}_high partition of ${parent} default`);
  } else if (layout === 'inherited') {
    sql.push(`create table ${heir} (primary key (id)) inherits (${parent})`);
    tables[heir] = { key: ['id'] };
  }
  if (unique) sql.push(UNIQUE[unique](parent));
  for (const table of Object.keys(tables)) {
    sql.push(`create trigger audit after insert or update or delete on ${table}
              for each row execute function unwatched.audit('${table}')`);
  }

  const references = [];
  const refer = (from, column, to, referenced, how) => {
    references.push({ from, column, to, referenced, ...how });
    sql.push(`alter table ${from} add foreign key (${column}) references ${to} (${referenced})
              on delete ${how.onDelete} on update ${how.onUpdate} ${how.deferred ? 'initially deferred' : ''}`);
  };
  refer(child, 'owner', parent, unique === 'plain' ? chosen.childRefersTo : 'id', chosen.childReference);
  if (chosen.selfReference && layout !== 'partitioned') refer(parent, 'boss', parent, 'id', chosen.selfReference);
  if (chosen.cycle && childKey?.length === 1) refer(parent, 'favourite', child, 'id', chosen.cycle);
  const watched = Object.keys(tables);
  if (chosen.unwatched) {
    sql.push(`create table ${outside} (owner int default 1)`);
    tables[outside] = { key: null };
    refer(outside, 'owner', parent, 'id', chosen.unwatched);
  }
  if (chosen.trigger)
    sql.push(`create trigger revise before update of a on ${parent} for each row execute function unwatched.revise()`);
  if (chosen.rule)
    sql.push(`create rule note as on delete to ${bag} do also insert into unwatched.log (table_name) values ('rule')`);
  if (chosen.rowSecurity) {
    sql.push(`alter table ${bag} enable row level security, force row level security`);
    sql.push(`create policy some_rows on ${bag} using (x = 1)`);
  }

  const seed = [
    ...Object.keys(tables).map((table) => `delete from ${table}`),
    `insert into ${parent} (id, u, a, b, boss, favourite, serial) overriding system value values
       (1, 1, 0, 'p', null, null, 1), (2, 2, 1, 'q', 1, 1, 2), (3, 3, 1, null, 1, null, 3), (4, 4, 2, 'p', 3, 4, 4)`,
    `insert into ${child} values (1, 1, 0), (2, 2, 0), (3, 2, 1), (4, 3, 1)`,
    `insert into ${bag} values (1, 'p'), (1, 'p'), (2, null), (3, 'q')`,
    heir in tables ? `insert into ${heir} (id, u, a) values (1, 1, 0), (2, 2, 1)` : '',
    outside in tables ? `insert into ${outside} values (4)` : '',
  ];
  const names = { parent, child, bag, outside: outside in tables ? outside : null, identity };
  return { name, tables, watched, references, names, sql: sql.join(';\n'), seed: seed.join(';\n') };
}

/** The audit trigger gives the model its own record of every change. */
export const SHARED_SQL = `
  create schema unwatched;
  create table unwatched.log (n bigserial, xid bigint default txid_current(), table_name text, old jsonb, new jsonb);
  create function unwatched.audit() returns trigger language plpgsql as $$ begin
    insert into unwatched.log (table_name, old, new) values (tg_argv[0], to_jsonb(old) - 'g', to_jsonb(new) - 'g');
    return null;
  end $$;
  create function unwatched.revise() returns trigger language plpgsql as $$ begin
    new.revision := old.revision + 1;
    return new;
  end $$`;

const swap = (table, column, i, j) =>
  [
    [i, 99],
    [j, i],
    [99, j],
  ]
    .map(([from, to]) => `update ${table} set ${column} = ${to} where ${column} = ${from}`)
    .join('; ');
const shift = (table, column, from) =>
  [6, 5, 4, 3, 2, 1]
    .filter((value) => value >= from)
    .map((value) => `update ${table} set ${column} = ${value + 1} where ${column} = ${value}`)
    .join('; ');
const newParent = (t, id, u, v) =>
  `insert into ${t.parent} (id, u, a) overriding system value values (${id}, ${u}, ${v})`;
const oneOf = (table, condition) => `ctid = (select min(ctid) from ${table} where ${condition})`;

const WRITES = [
  (t, i, j, v) => newParent(t, i + 2, j + 2, v),
  (t, i) => `delete from ${t.parent} where id = ${i}`,
  (t, i, j, v) => `delete from ${t.parent} where id = ${i}; ${newParent(t, i, j, v)}`,
  (t, i, j, v) => `update ${t.parent} set a = ${v} where id = ${i}`,
  (t, i, j, v) => `update ${t.parent} set b = ${['null', `''`, `'q'`][v]} where id <= ${i}`,
  (t, i, j) => `update ${t.parent} set id = ${t.identity === 'id' ? 'default' : j + 2} where id = ${i}`,
  (t, i, j, v) => `update ${t.parent} set id = 9 where id = ${i}; ${newParent(t, i, j + 4, v)}`,
  (t, i, j) => swap(t.parent, 'id', i, j),
  (t, i) => shift(t.parent, 'id', i),
  (t, i, j) => `update ${t.parent} set u = ${j + 2} where id = ${i}`,
  (t, i, j) => swap(t.parent, 'u', i, j),
  (t, i) => shift(t.parent, 'u', i),
  (t, i, j) => `update ${t.parent} set u = ${i + j} - u where u in (${i}, ${j})`,
  (t, i, j) => `update ${t.parent} set boss = ${j}, favourite = ${j} where id = ${i}`,
  (t, i) => `update ${t.parent} set serial = default where id = ${i}`,
  (t, i, j, v) => `insert into ${t.child} values (${i + 2}, ${j}, ${v})`,
  (t, i) => `delete from ${t.child} where id = ${i}`,
  (t, i, j) => `update ${t.child} set owner = ${j} where id = ${i}`,
  (t, i, j, v) => `update ${t.child} set c = ${v} where id >= ${i}`,
  (t, i, j) => swap(t.child, 'id', i, j),
  (t, i, j, v) => `insert into ${t.bag} select ${v + 1}, 'p' from generate_series(1, 1 + ${i} % 2)`,
  (t, i, j, v) => `delete from ${t.bag} where ${oneOf(t.bag, `x = ${v + 1}`)}`,
  (t, i, j, v) => `update ${t.bag} set x = ${1 + (i % 3)} where x = ${v + 1}`,
  (t, i, j, v) => `update ${t.bag} set y = 'q' where ${oneOf(t.bag, `x = ${v + 1}`)}`,
  (t, i) => (t.outside ? `insert into ${t.outside} values (${i + 1})` : `delete from ${t.child} where owner = ${i}`),
];

const small = fc.constantFrom(1, 2, 3, 4, 5);
const write = fc.tuple(fc.constantFrom(...WRITES.keys()), small, small, fc.constantFrom(0, 1, 2));
const transaction = fc.array(write, { minLength: 1, maxLength: 2 });

export const sequences = fc.record({
  during: fc.array(fc.record({ isAgent: sometimes(fc.constant(false), true), transaction }), {
    minLength: 2,
    maxLength: 10,
  }),
  later: fc.array(transaction, { maxLength: 2 }),
  skipsConflicts: flag,
  checksFirst: flag,
});

export const transactionSql = (schema, writes) =>
  writes.map(([kind, ...values]) => WRITES[kind](schema.names, ...values)).join('; ');
