import { packagePath } from '../../config/package.js';
import { print } from '../terminal.js';
import { fingerprints, type Stage } from './stage.js';

export async function playSchemaReset(stage: Stage): Promise<void> {
  stage.scene(
    "Another agent runs its migration tool's reset. The change log cannot reverse that, but the baseline can.",
  );
  const wanted = await fingerprints(stage.shop);
  await stage.show(
    ['observe', 'run', '--label', 'fix the migration', '--', process.execPath, packagePath('demo', 'reset.js')],
    'observe run --label "fix the migration" -- node demo/reset.js',
  );
  const damaged = await fingerprints(stage.shop);

  stage.scene('Print the rescue and run it, then watch the new tables.');
  stage.command('deedglass observe show last --rescue-sql > rescue.sql');
  const script = await stage.capture(['observe', 'show', 'last', '--rescue-sql']);
  print(stage.colours.dim(script.slice(0, script.indexOf('\n\n'))));
  stage.command('psql -v ON_ERROR_STOP=1 -f rescue.sql');
  await stage.runScript(script);
  const init = ['connector', 'postgres', 'init', '--name', 'shop', '--url'];
  stage.command(`deedglass ${init.join(' ')} postgres://…/shop`);
  await stage.capture([...init, stage.sandbox.url('shop')]);
  await stage.compare(wanted, damaged);
  const kept = await stage.shop<{ name: string }[]>`SELECT name FROM deedglass_rescue.customers`;
  const names = kept.map(({ name }) => name).join(', ');
  print(stage.colours.green(`Every row is back, and the seed (${names}) is kept in deedglass_rescue.customers.`));
}
