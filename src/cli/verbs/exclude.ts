import { type Command, Option } from 'commander';
import { Failure } from '../../config/errors.js';
import { plural } from '../../config/wording.js';
import type { Exclusions } from '../../store/sessions.js';
import { sessionPath, withClient } from '../client.js';
import { addVerb, type JsonOption } from '../options.js';
import { printResult } from '../terminal.js';

interface Options extends JsonOption {
  allExcept?: boolean;
  allExceptCaught?: boolean;
}

export function describeExclusions(verb: string, { changed, included, excluded }: Exclusions): string {
  return `${verb} ${plural(changed, 'transaction')}. The undo now reverses ${included} and leaves out ${excluded}.`;
}

export function addExclude(parent: Command): void {
  addVerb(
    parent,
    'exclude <session> [transactions...]',
    "leave transactions out of a sealed session's undo",
    'observe exclude last dtx_01k…',
    'observe exclude last --all-except-caught',
  )
    .option('--all-except', 'leave out all but the named transactions')
    .addOption(new Option('--all-except-caught', 'leave out all but the caught transactions').conflicts('allExcept'))
    .action(async (id: string, transactions: string[], options: Options) => {
      if (transactions.length > 0 === Boolean(options.allExceptCaught)) {
        throw new Failure(
          'usage',
          'Name transactions, or give --all-except-caught.',
          `"deedglass observe show ${id}" lists them.`,
        );
      }
      const named = options.allExcept ? { all_except: transactions } : { transactions };
      const body = options.allExceptCaught ? { all_except_caught: true } : named;
      const result = await withClient((client) => client.post<Exclusions>(sessionPath(id, '/exclude'), body));
      await printResult(result, options, () => describeExclusions('Left out', result));
    });
}
