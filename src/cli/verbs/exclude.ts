import { type Command, Option } from 'commander';
import { Failure } from '../../config/errors.js';
import { plural } from '../../config/wording.js';
import type { Exclusions } from '../../store/sessions.js';
import { sessionPath, withClient } from '../client.js';
import { addVerb, collect, type JsonOption } from '../options.js';
import { printResult } from '../terminal.js';

interface Options extends JsonOption {
  allExcept?: boolean;
  allExceptCaught?: boolean;
  exceptRole?: string[];
  exceptApp?: string[];
}

export function describeExclusions(verb: string, { changed, included, excluded, unknown }: Exclusions): string {
  const unstamped = unknown === undefined ? '' : `, ${unknown} of them from an unknown writer`;
  return `${verb} ${plural(changed, 'transaction')}${unstamped}. The undo now reverses ${included} and leaves out ${excluded}.`;
}

function writerOption(flags: string, description: string): Option {
  return new Option(flags, `${description} (repeatable)`)
    .argParser(collect)
    .conflicts(['allExcept', 'allExceptCaught']);
}

export function addExclude(parent: Command): void {
  addVerb(
    parent,
    'exclude <session> [transactions...]',
    "leave transactions out of a sealed session's undo",
    'observe exclude last dtx_01k…',
    'observe exclude last --all-except-caught',
    'observe exclude last --except-role agent',
  )
    .option('--all-except', 'leave out all but the named transactions')
    .addOption(new Option('--all-except-caught', 'leave out all but the caught transactions').conflicts('allExcept'))
    .addOption(writerOption('--except-role <role>', 'leave out all but what this role wrote'))
    .addOption(writerOption('--except-app <name>', 'leave out all but what gave this application name'))
    .action(async (id: string, transactions: string[], options: Options) => {
      const { exceptRole: roles, exceptApp: applications } = options;
      const byWriter = roles ?? applications;
      if (transactions.length > 0 === Boolean(options.allExceptCaught ?? byWriter)) {
        throw new Failure(
          'usage',
          'Either name transactions, or give --all-except-caught, --except-role or --except-app.',
          `"deedglass observe show ${id}" lists them.`,
        );
      }
      const named = options.allExcept ? { all_except: transactions } : { transactions };
      const body = options.allExceptCaught ? { all_except_caught: true } : named;
      const result = await withClient((client) =>
        byWriter
          ? client.post<Exclusions>(sessionPath(id, '/exclude-other-writers'), { roles, applications })
          : client.post<Exclusions>(sessionPath(id, '/exclude'), body),
      );
      await printResult(result, options, () => describeExclusions('Left out', result));
    });
}
