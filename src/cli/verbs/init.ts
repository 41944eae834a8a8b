import { type Command, Option } from 'commander';
import { Failure } from '../../config/errors.js';
import { plural, printable } from '../../config/wording.js';
import type { InitResult } from '../../source/init.js';
import type { Plugin } from '../../store/connectors.js';
import { addVerb, type JsonOption } from '../options.js';
import { type Colours, printResult, tellStep } from '../terminal.js';

interface Options extends JsonOption {
  name: string;
  url?: string;
  tables?: string;
  schema?: string;
  storeUrl?: string;
  plugin?: Plugin;
  walLimit?: string;
  dryRun?: boolean;
}

const LEAST_WAL_MB = 64;

async function walLimit(text: string | undefined): Promise<number | 'none' | undefined> {
  if (text === undefined || text === 'none') return text;
  const { parseSize } = await import('../../config/units.js');
  const megabytes = Math.round((parseSize(text) ?? 0) / 2 ** 20);
  if (megabytes >= LEAST_WAL_MB && megabytes < 2 ** 31) return megabytes;
  throw new Failure(
    'usage',
    `--wal-limit is ${JSON.stringify(text)}.`,
    `Give a size from ${LEAST_WAL_MB}MB, such as 20GB, or none.`,
  );
}

function render(result: InitResult, c: Colours): string {
  if (result.sql !== undefined) return result.sql;
  const names = result.tables.slice(0, 10).map(printable).join(', ') + (result.tables.length > 10 ? ', …' : '');
  return [
    `${c.bold(`Connector ${result.connector}`)} watches ${plural(result.tables.length, 'table')} of ${printable(result.database)}: ${names}`,
    `Store:     ${printable(result.store)}`,
    `Settings:  ${result.file}`,
    ...(result.wrote_file ? ['           It raises decoder.max_images_per_tx and undo.max_rows to 5,000,000.'] : []),
    `Baseline:  ${result.baseline_notes.join('\n           ')}`,
    '',
    `Record a run:  ${c.cyan(`deedglass observe run --connector ${result.connector} -- ./agent.sh`)}`,
  ].join('\n');
}

export function addInit(parent: Command): void {
  addVerb(
    parent,
    'init',
    'set up a database for watching, or cover its tables again',
    'connector postgres init --name shop --url postgres://admin@localhost/shop --schema public --wal-limit 20GB',
  )
    .requiredOption('--name <name>', "the connector's name")
    .option('--url <url>', 'an admin URL of the database, never stored (default: the PG* variables)')
    .addOption(new Option('--tables <a,b>', 'the tables to watch').conflicts('schema'))
    .option('--schema <schema>', 'watch every table of this schema (default: public)')
    .option('--store-url <url>', 'an admin URL of the database for the store (default: a new database "deedglass")')
    .addOption(
      new Option('--plugin <plugin>', 'the output plugin (default: pgoutput)').choices(['pgoutput', 'wal2json']),
    )
    .option('--wal-limit <size|none>', 'the most WAL that the server keeps for any slot')
    .option('--dry-run', 'check, and print the SQL without running it')
    .action(async (options: Options) => {
      const [{ initConnector }, { parseTableList }] = await Promise.all([
        import('../../source/init.js'),
        import('../../config/names.js'),
      ]);
      const tables = options.schema === undefined ? options.tables : `${options.schema}.*`;
      const result = await initConnector({
        ...options,
        tables: tables === undefined ? undefined : parseTableList(tables),
        walLimit: await walLimit(options.walLimit),
        dryRun: options.dryRun ?? false,
        onProgress: tellStep,
      });
      await printResult(result, options, render);
    });
}
