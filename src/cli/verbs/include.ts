import type { Command } from 'commander';
import type { Exclusions } from '../../store/sessions.js';
import { sessionPath, withClient } from '../client.js';
import { addVerb, type JsonOption } from '../options.js';
import { printResult } from '../terminal.js';
import { describeExclusions } from './exclude.js';

export function addInclude(parent: Command): void {
  addVerb(
    parent,
    'include <session> <transactions...>',
    'put excluded transactions back',
    'observe include last dtx_01k…',
  ).action(async (id: string, transactions: string[], options: JsonOption) => {
    const result = await withClient((client) => client.post<Exclusions>(sessionPath(id, '/include'), { transactions }));
    await printResult(result, options, () => describeExclusions('Put back', result));
  });
}
