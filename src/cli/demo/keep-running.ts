import type { ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { Failure } from '../../config/errors.js';
import { packagePath } from '../../config/package.js';
import { print } from '../terminal.js';
import type { Stage } from './stage.js';

/** The first line of its log has the address. The rest is read and dropped. */
function addressOf(server: ChildProcess): Promise<string> {
  return new Promise((resolve, reject) => {
    server.stderr?.on('data', (log: Buffer) => {
      const [address] = /http:[^"\s]+/.exec(log.toString()) ?? [];
      if (address) resolve(address);
    });
    server.on('exit', () => {
      reject(new Failure('failed', 'The demo\'s "deedglass serve" did not start.'));
    });
  });
}

/** Leaves a server running, with a session that is still to be undone and two admins to do it. */
export async function keepRunning(stage: Stage): Promise<void> {
  const [run] = stage.agent('agent.js', 'tidy up again');
  await stage.capture(run);
  const keys: string[] = [];
  for (const name of ['alice', 'bob']) {
    const created = await stage.capture(['keys', 'create', '--name', name, '--role', 'admin', '--json']);
    keys.push(`Key of ${name}:`.padEnd(15) + (JSON.parse(created) as { key: string }).key);
  }
  const server = stage.start(['serve', '--listen', '127.0.0.1:0'], 'captured', { DEEDGLASS_UNDO_URL: stage.shopUrl });
  const ended = once(server, 'exit');
  try {
    const address = await addressOf(server);
    stage.scene(
      'The careless agent has run again. Ask for its undo as alice, and countersign as bob. Ctrl-C removes everything.',
    );
    print(
      [
        `Console:       ${address}`,
        ...keys,
        `Command line:  DEEDGLASS_HOME='${stage.home}' '${packagePath('bin', 'deedglass.js')}' observe list`,
        `The shop:      psql '${stage.shopUrl}'`,
        `The store:     psql '${stage.sandbox.url('deedglass')}' -c 'TABLE deedglass.sessions'`,
      ].join('\n'),
    );
    await Promise.race([once(process, 'SIGINT'), once(process, 'SIGTERM'), ended]);
  } finally {
    server.kill();
    await ended;
  }
}
