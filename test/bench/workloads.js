import { eventually } from '../support/rig.js';
import { startServe } from '../support/serve.js';
import { succeed } from './measure.js';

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

/** Starts `deedglass serve`, and waits until it decodes. */
export async function serve(db, options) {
  await db.stopDecoder();
  const daemon = await startServe(db.rig, options);
  await eventually(
    async () => (await db.rig.store('select bool_and(decoder_running) as ok from deedglass.health'))[0].ok,
  );
  return daemon;
}
