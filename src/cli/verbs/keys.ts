import { type Command, Option } from 'commander';
import { localActor } from '../../api/context.js';
import { Failure } from '../../config/errors.js';
import type { KeyHolder, KeyInfo, NewKey } from '../../store/keys.js';
import { apiKey, pathPart, withClient } from '../client.js';
import { shortTime, table } from '../layout.js';
import { addVerb, type JsonOption } from '../options.js';
import { type Colours, printResult, tell } from '../terminal.js';

async function create(holder: KeyHolder): Promise<NewKey> {
  if (process.env.DEEDGLASS_URL) {
    throw new Failure(
      'usage',
      'A server does not make keys, because one admin could then countersign as two.',
      "Run this where the store's credentials are, without DEEDGLASS_URL.",
    );
  }
  const [{ Runtime }, { createKey }, { adminActor }] = await Promise.all([
    import('../../observe/runtime.js'),
    import('../../store/keys.js'),
    import('../../api/auth.js'),
  ]);
  const key = apiKey();
  return Runtime.use(async ({ store }) => createKey(store, key ? await adminActor(store, key) : localActor(), holder));
}

async function render(keys: KeyInfo[], c: Colours): Promise<string> {
  if (keys.length === 0) return 'No keys.';
  const rows = keys.map(({ name, role, created_at, created_by, revoked_at }) => [
    name,
    role,
    shortTime(created_at),
    created_by,
    revoked_at ? shortTime(revoked_at) : '',
  ]);
  return (await table(c, ['name', 'role', 'created', 'by', 'revoked'], rows)).join('\n');
}

export function addKeys(parent: Command): void {
  const keys = parent.command('keys').description('make, list and revoke the keys of admins and agents');

  addVerb(keys, 'create', 'make a key and print it, once', 'keys create --name alice --role admin')
    .requiredOption('--name <name>', 'who holds it, as the record will name them')
    .addOption(new Option('--role <role>', 'what it may do').choices(['admin', 'agent']).makeOptionMandatory())
    .action(async ({ name, role, json }: KeyHolder & JsonOption) => {
      await printResult(await create({ name, role }), { json }, ({ key }) => key);
      if (!json) tell(`That is the ${role} key of ${name}. Only its hash is kept, so it cannot be shown again.`);
    });

  addVerb(keys, 'list', 'list the keys, revoked ones too', 'keys list').action(async (options: JsonOption) => {
    const found = await withClient((client) => client.get<{ keys: KeyInfo[] }>('/keys'));
    await printResult(found.keys, options, render);
  });

  addVerb(keys, 'revoke [name]', 'stop a key from working, at once', 'keys revoke alice')
    .option('--name <name>', 'the same as the argument')
    .action(async (argument: string | undefined, { name = argument, json }: JsonOption & { name?: string }) => {
      if (name === undefined) throw new Failure('usage', 'Name the key.', '"deedglass keys list" shows the names.');
      const revoked = await withClient((client) => client.post<KeyInfo>(`/keys/${pathPart(name)}/revoke`));
      await printResult(revoked, { json }, () => `The key of ${revoked.name} is revoked.`);
    });
}
