import type { Command } from 'commander';
import { version } from '../../config/package.js';
import { plural } from '../../config/wording.js';
import { addVerb, type JsonOption } from '../options.js';
import { printResult } from '../terminal.js';

export function addMigrate(parent: Command): void {
  addVerb(parent, 'migrate', 'bring the store up to this version, all or nothing', 'migrate').action(
    async (options: JsonOption) => {
      const [{ migrateStore }, { storeConnection }] = await Promise.all([
        import('../../store/migrate.js'),
        import('../../store/store.js'),
      ]);
      const migrations = await migrateStore(storeConnection());
      await printResult(
        { version, migrations },
        options,
        () => `The store is at ${version}; ${plural(migrations.length, 'migration')} ran.`,
      );
    },
  );
}
