import { setTimeout as sleep } from 'node:timers/promises';
import type { Transaction } from '../../store/sessions.js';
import { print } from '../terminal.js';
import { fingerprints, type Fingerprints, type Stage } from './stage.js';

/** A customer's transaction that commits while the agent is at work. Returns the tables as it alone leaves them. */
async function runAgentBesideCustomer(stage: Stage): Promise<{ wanted: Fingerprints; customerXid: number }> {
  const customer = await stage.shop.reserve();
  try {
    await customer`BEGIN`;
    await customer`UPDATE orders SET ship_to = '4 Orchard Lane' WHERE id = 42`;
    const [own] = await customer<{ xid: string }[]>`SELECT pg_current_xact_id()::xid::text AS xid`;
    const wanted = await fingerprints(customer);
    const agent = stage.show(...stage.agent('agent.js', 'tidy up'));
    const agentIsWaiting = async () => (await customer`SELECT FROM pg_locks WHERE NOT granted`).length > 0;
    while (!(await agentIsWaiting())) await Promise.race([agent, sleep(20)]);
    await customer`COMMIT`;
    await agent;
    return { wanted, customerXid: Number(own?.xid) };
  } finally {
    customer.release();
  }
}

export async function playCarelessAgent(stage: Stage): Promise<void> {
  stage.scene(
    'An agent is asked to cancel one order and remove the test accounts. A customer changes an address meanwhile.',
  );
  const { wanted, customerXid } = await runAgentBesideCustomer(stage);
  const damaged = await fingerprints(stage.shop);

  stage.scene('See what Postgres really committed.');
  await stage.show(['observe', 'show', 'last']);

  stage.scene("The new address was the customer's doing, so leave that transaction out.");
  const session = JSON.parse(await stage.capture(['observe', 'show', 'last', '--json'])) as {
    transactions: Transaction[];
  };
  const customers = session.transactions.filter(({ xid }) => xid === customerXid).map(({ id }) => id);
  await stage.show(['observe', 'exclude', 'last', ...customers]);

  stage.scene("Print the undo, read it, and run it as the tables' owner.");
  await stage.restore('undo');

  stage.scene('Compare the tables.');
  await stage.compare(wanted, damaged);
  print(stage.colours.green("Every row is back, and order 42 has kept the customer's new address."));
}
