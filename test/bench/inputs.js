// Damage of many kinds and sizes, and a table of how long each step takes on each.
import { duration, ratio, report, withRig } from './measure.js';
import { orders, updateOrders } from './workloads.js';

const each = (count, statement) => Array.from({ length: count }, (_, n) => statement(n)).join(';');
const loop = (count, statement) =>
  `do $$ begin set synchronous_commit = off; for n in 1..${count} loop ${statement}; commit; end loop; end $$`;
const manyTransactions = (count) => ({
  setup: orders(count),
  damage: loop(count, "update orders set status = 'void' where id = n"),
});

const INPUTS = {
  '10 rows': { setup: orders(1000), damage: "update orders set status = 'void' where id <= 10" },
  '100,000 rows': { setup: orders(1e5), damage: updateOrders(1e5, 10) },
  '1M rows': { setup: orders(1e6), damage: updateOrders(1e6, 100), tenTimes: '100,000 rows' },
  '100,000 transactions': manyTransactions(1e5),
  '1M transactions': { ...manyTransactions(1e6), tenTimes: '100,000 transactions' },
  '100,000 updates of 100 rows': { setup: orders(100), damage: loop(1000, 'update orders set total = n') },
  '10,000 rows of 200 columns': {
    setup: `create table wide as select g as id, ${each(200, (n) => `g + ${n} as c${n}`).replaceAll(';', ',')}
            from generate_series(1, 10000) g; alter table wide add primary key (id)`,
    damage: 'update wide set c7 = 0, c150 = 0 where id <= 5000; delete from wide where id > 5000',
  },
  '2,000 values of 64 KB': {
    setup: `create table docs as select g as id, 'draft' as state, (select string_agg(md5(g || '.' || n), '') from generate_series(1, 2000) n) as body
            from generate_series(1, 2000) g; alter table docs add primary key (id)`,
    damage: "update docs set state = 'gone' where id <= 1000; delete from docs where id > 1000",
  },
  '100,000 keyless rows': {
    setup: `${orders(1e5)}; alter table orders drop constraint orders_pkey`,
    damage: updateOrders(1e5, 1),
  },
  '100,000 cascaded deletes': {
    setup: `${orders(2e4)}; create table lines as select g as id, 1 + g % 20000 as order_id from generate_series(1, 80000) g;
            alter table lines add primary key (id), add foreign key (order_id) references orders on delete cascade; create index on lines (order_id)`,
    damage: 'delete from orders',
  },
  '1,000 tables': {
    setup: each(
      1000,
      (n) =>
        `create table t${n} (id int primary key, n int); insert into t${n} select g, 0 from generate_series(1, 10) g`,
    ),
    damage: each(1000, (n) => `update t${n} set n = 1`),
  },
  '1,000 partitions': {
    setup: `create table events (id int primary key, n int) partition by range (id);
            ${each(1000, (n) => `create table events${n} partition of events for values from (${n * 10}) to (${n * 10 + 10})`)};
            insert into events select g, 0 from generate_series(0, 9999) g`,
    damage: 'update events set n = 1',
  },
  '100,000 rows, wal2json': { setup: orders(1e5), damage: updateOrders(1e5, 10), request: { plugin: 'wal2json' } },
  '100,000 rows, a sensitive column': {
    setup: orders(1e5),
    damage: updateOrders(1e5, 10),
    witness: { sensitive_columns: ['public.orders.note'] },
  },
  '100,000 transactions, attributed': { ...manyTransactions(1e5), witness: { attribution: true } },
  '100,000 rows truncated, baseline': {
    setup: orders(1e5),
    damage: 'truncate orders',
    witness: { observe: { baseline: true } },
  },
};

const CHECKSUM = `
  select sum((xpath('//sum/text()', query_to_xml(format('select sum(hashtext(t::text)) from only %s t', oid::regclass), false, true, '')))[1]::text::numeric) as sum
  from pg_class where relnamespace = 'public'::regnamespace and relkind = 'r'`;

/** Returns a check that the tables again hold what they hold now. */
export async function rememberRows(db) {
  const [before] = await db.sql(CHECKSUM);
  return async () => {
    if ((await db.sql(CHECKSUM))[0].sum !== before.sum) throw new Error('The rows were not restored.');
  };
}

/** `measure` gives each step's seconds by name. BENCH_INPUT, a regular expression, picks other inputs than `pattern`. */
export async function tabulate(measure, pattern = '') {
  const row = (name, cells) => report(name, ...cells.map((cell) => cell.padStart(8)));
  const measured = {};
  for (const [name, input] of Object.entries(INPUTS)) {
    if (!name.match(process.env.BENCH_INPUT ?? pattern)) continue;
    const times = await withRig((rig) => measure(rig, input));
    if (Object.keys(measured).length === 0) row('', Object.keys(times));
    measured[name] = Object.values(times);
    row(name, measured[name].map(duration));
    const tenth = measured[input.tenTimes];
    if (tenth)
      row(
        '  against a tenth of the size',
        measured[name].map((seconds, step) => ratio(seconds, tenth[step])),
      );
  }
}
