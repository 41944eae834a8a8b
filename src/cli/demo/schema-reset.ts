import { print } from '../terminal.js';
import { fingerprints, type Stage } from './stage.js';

export async function playSchemaReset(stage: Stage): Promise<void> {
  stage.scene(
    "Another agent runs its migration tool's reset. The change log cannot reverse that, but the baseline can.",
  );
  const wanted = await fingerprints(stage.shop);
  await stage.show(...stage.agent('reset.js', 'fix the migration'));
  const damaged = await fingerprints(stage.shop);

  stage.scene('Print the rescue and run it, then watch the new tables.');
  await stage.restore('rescue');
  await stage.watchShop();

  stage.scene('Compare the tables.');
  await stage.compare(wanted, damaged);
  const kept = await stage.shop<{ name: string }[]>`SELECT name FROM deedglass_rescue.customers`;
  const names = kept.map(({ name }) => name).join(', ');
  print(stage.colours.green(`Every row is back, and the seed (${names}) is kept in deedglass_rescue.customers.`));
}
