import type { Command } from 'commander';
import type { Session } from '../../store/sessions.js';
import { withClient } from '../client.js';
import { addNewSessionOptions, addVerb, type NewSessionOptions } from '../options.js';
import { renderSession } from '../render-session.js';
import { printResult, withProgress } from '../terminal.js';

interface Options extends NewSessionOptions {
  from: string;
  to?: string;
}

export function addPast(parent: Command): void {
  const verb = addVerb(
    parent,
    'past',
    'seal a session over a time when none was open',
    'observe past --from 2h',
    'observe past --from 2027-01-02T10:00Z --to 2027-01-02T10:30Z',
  );
  addNewSessionOptions(verb)
    .requiredOption('--from <time>', "an ISO time (in this machine's zone unless it has one), or 2h for two hours ago")
    .option('--to <time>', 'the end of the range, written likewise (default: now)')
    .action(async (options: Options) => {
      const { inLocalZone } = await import('../../config/times.js');
      const { connector, label, from, to } = options;
      const request = { connector, label, from: inLocalZone(from), to: to && inLocalZone(to) };
      const session = await withClient((client) =>
        withProgress(
          'Waiting for the decoder to pass the range',
          client.post<Session>('/observe/sessions/past', request),
        ),
      );
      await printResult(session, options, renderSession);
    });
}
