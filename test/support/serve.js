// `deedglass serve` as a process of its own, and a load whose every change can be counted in the database.
import { setTimeout as sleep } from 'node:timers/promises';
import { eventually } from './rig.js';

/** Resolves once it listens. `serve.lines()` is its log so far, and `serve.logged(msg)` waits for a line. */
export async function startServe(rig, options) {
  const serve = rig.background(['serve', '--listen', '127.0.0.1:0'], options);
  serve.lines = (msg) =>
    serve.output.err
      .split('\n')
      .slice(0, -1)
      .map((line) => {
        if (!line.startsWith('{')) throw new Error(`Not a log line:\n${serve.output.err}`);
        return JSON.parse(line);
      })
      .filter((line) => msg === undefined || line.msg === msg);
  serve.logged = (msg, connector) =>
    eventually(() => serve.lines(msg).find((line) => connector === undefined || line.connector === connector));
  serve.stop = (signal = 'SIGTERM') => (serve.kill(signal), serve.done);
  serve.url = (await eventually(() => serve.lines()[0])).url;
  return serve;
}

export const LEDGER = `
  create table ledger (id bigserial primary key, xid bigint not null default txid_current(), filler text);
  create table counter (id int primary key, n bigint not null);
  insert into counter select g, 0 from generate_series(1, 50) g`;

const TRANSACTION = `\\set id random(1, 50)
  begin; insert into ledger default values; update counter set n = n + 1 where id = :id; commit;`;

/** One transaction of about `megabytes` in the store's batches. */
export const bigInsert = (megabytes) =>
  `insert into ledger (filler) select repeat(md5(g::text), 32) from generate_series(1, ${megabytes * 1000}) g`;

/** Runs pgbench, and runs it again when a restart ends it, until the returned function is called. */
export function startLoad(rig, database) {
  let pgbench;
  let isStopping = false;
  const running = (async () => {
    while (!isStopping) {
      const args = ['-n', '-c2', '-R150', '-T3600', '-f-', rig.sandbox.url(database.name, 'app')];
      pgbench = rig.program('pgbench', args, { input: TRANSACTION });
      await pgbench.done;
      await sleep(50, undefined, { ref: false });
    }
  })();
  return async () => {
    isStopping = true;
    pgbench.kill('SIGKILL');
    await running;
    const writers = `select from pg_stat_activity where application_name = 'pgbench' and datname = current_database()`;
    await eventually(async () => (await database.sql(writers)).length === 0);
  };
}

/** Drives a connector as psql would, so that this process never decodes. `store` runs a query on the store. */
export function remoteControl(database, store) {
  const value = async (query, values) => Object.values((await store(query, values))[0] ?? {})[0];
  const ofConnector = (column) => value(`select ${column} from deedglass.health where connector = $1`, [database.name]);
  return {
    value,
    health: ofConnector,
    /** Waits until the decoder has stored everything that is committed now. It needs heartbeats or a load. */
    async caughtUp() {
      const [{ lsn }] = await database.sql('select pg_current_wal_insert_lsn() as lsn', 'postgres');
      const query = `select lsn >= $2 from deedglass.progress join deedglass.connector on id = connector_id where name = $1`;
      await eventually(() => value(query, [database.name, lsn]), 180);
    },
    async open() {
      await eventually(() => ofConnector('decoder_running'));
      return value('select deedglass.open_session($1, null)', [database.name]);
    },
    async seal(id) {
      await store('select deedglass.close_session($1)', [id]);
      const query = `select * from deedglass.sessions where id = $1 and state = 'sealed'`;
      return eventually(async () => (await store(query, [id]))[0], 180);
    },
  };
}

const TOTALS = `
  select count(distinct xid)::int as transactions, count(*)::int as inserts, coalesce(sum(id), 0)::text as ids,
         (select sum(n)::int from counter) as updates from ledger`;

/** Records `faults` under load, and checks the counts, the seal and every stored row against the database's own. */
export async function recordsExactly(t, database, control, faults) {
  await database.sql('truncate ledger; update counter set n = 0');
  await control.caughtUp();
  const id = await control.open();
  const stopLoad = startLoad(database.rig, database);
  try {
    await eventually(async () => (await database.sql('select from ledger limit 1')).length > 0);
    await faults();
    await control.caughtUp();
  } finally {
    await stopLoad();
  }
  const { flags, counts, transactions } = await control.seal(id);
  const [own] = await database.sql(TOTALS);
  const rows = await control.value(
    `select json_build_object('transactions', count(distinct transaction_id), 'ids', sum(id)::text, 'inserts', count(id),
                              'updates', count(*) - count(id))
     from (select transaction_id, case operation when 'insert' then (new_values ->> 'id')::bigint end as id
           from deedglass.session_changes where session_id = $1) changes`,
    [id],
  );
  t.same(rows, own, `the store holds each of ${own.transactions} transactions and ${own.inserts} rows once`);
  t.same(
    [flags, Number(transactions), counts['public.ledger'].insert, counts['public.counter'].update],
    [[], own.transactions, own.inserts, own.updates],
    'and the seal is clean and has the same counts',
  );
}
