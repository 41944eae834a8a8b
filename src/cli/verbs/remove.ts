import type { Command } from 'commander';
import { localActor } from '../../api/context.js';
import { Failure } from '../../config/errors.js';
import { addVerb, type JsonOption } from '../options.js';
import { confirm, printResult, tellStep } from '../terminal.js';

interface Options extends JsonOption {
  name: string;
  url?: string;
  yes?: boolean;
  forget?: boolean;
}

async function askFirst(name: string): Promise<void> {
  const consequence = `Removing ${name} ends its recording and drops its slot, publication and role.`;
  if (!process.stdin.isTTY) throw new Failure('usage', consequence, 'Add --yes to go ahead.');
  await confirm(`${consequence} Go ahead?`, 'Nothing was removed.');
}

export function addRemove(parent: Command): void {
  addVerb(
    parent,
    'remove',
    'take a connector off its database, and keep its records',
    'connector postgres remove --name shop --url postgres://admin@localhost/shop --yes',
  )
    .requiredOption('--name <name>', "the connector's name")
    .option('--url <url>', 'an admin URL of the database (default: the PG* variables)')
    .option('--forget', 'the database is gone: change nothing on its server')
    .option('--yes', 'do not ask')
    .action(async ({ name, url, yes, forget = false, json }: Options) => {
      const { Runtime } = await import('../../observe/runtime.js');
      const { removeConnector } = await import('../../observe/removal.js');
      const { findConnector } = await import('../../store/connectors.js');
      await Runtime.use(async (runtime) => {
        const connector = await findConnector(runtime.store, name);
        if (!yes) await askFirst(name);
        await removeConnector(runtime, connector, { url, forget, actor: localActor(), onProgress: tellStep });
      });
      await printResult(
        { connector: name, removed: true },
        { json },
        () => `Connector ${name} is removed. Its sessions, records and file are kept.`,
      );
    });
}
