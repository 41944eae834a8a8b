import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { eventually, ROOMY } from '../support/rig.js';
import { startServe } from '../support/serve.js';
import { succeed, time } from './measure.js';

export const TEAM_OF_ONE = { ...ROOMY, undo: { ...ROOMY.undo, self_countersign: true } };

export const orders = (rows) => `
  create table orders (
    id bigint primary key, customer_id int not null, status text not null, total numeric(10, 2) not null,
    currency char(3) not null, note text, created_at timestamptz not null, updated_at timestamptz not null);
  insert into orders
  select g, g % 50000, 'paid', g % 9973 / 7.0, 'EUR', 'order note ' || g, '2026-01-01'::timestamptz + g * interval '1 s', now()
  from generate_series(1, ${rows}) g;
  analyze orders`;

/** Updates every order, in `transactions` equal parts. */
export const updateOrders = (rows, transactions) => `
  do $$ begin for part in 0..${transactions - 1} loop
    update orders set status = 'cancelled', updated_at = now() where id between part * ${rows / transactions} + 1 and (part + 1) * ${rows / transactions};
    commit;
  end loop; end $$`;

export function pgbench(db, ...args) {
  const env = { PGOPTIONS: '-c synchronous_commit=off' };
  return succeed(db.rig.program('pgbench', [...args, db.rig.sandbox.url(db.name, 'app')], { env }));
}

/** Runs a write, and gives the seconds from its acknowledgement until a query of the store finds it. */
export async function timeUntilQueryable(writer, store, write) {
  const { rows } = await writer.query(`${write} returning txid_current() as xid`);
  const newest = { name: 'newest', text: 'select xid from deedglass.tx order by connector_id desc, lsn desc limit 1' };
  return time(async () => {
    while ((await store.query(newest)).rows[0].xid !== rows[0].xid) await sleep(1);
  });
}

/** Starts `deedglass serve`, and waits until it decodes. `daemon.call` asks it as an admin. */
export async function serve(db, options) {
  const { key } = await db.rig.json(['keys', 'create', '--name', randomUUID(), '--role', 'admin']);
  await db.stopDecoder();
  const daemon = await startServe(db.rig, options);
  await eventually(
    async () => (await db.rig.store('select bool_and(decoder_running) as ok from deedglass.health'))[0].ok,
  );
  daemon.call = async (method, path, body) => {
    const headers = { authorization: `Bearer ${key}`, 'content-type': 'application/json' };
    const response = await fetch(daemon.url + path, { method, headers, body: JSON.stringify(body) });
    if (!response.ok) throw new Error(`${path}: ${await response.text()}`);
    return path.startsWith('/v1') ? response.json() : response.text();
  };
  return daemon;
}
