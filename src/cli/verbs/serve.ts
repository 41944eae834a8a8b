import { type Command, InvalidArgumentError, Option } from 'commander';
import type { ListenAddress } from '../../serve/server.js';
import { version } from '../../config/package.js';

const DEFAULT_ADDRESS = '127.0.0.1:7431';

function listenAddress(text: string): ListenAddress {
  const [, bracketed, plain, port] = /^(?:\[([\da-f:.]+)\]|([\w.-]+)):(\d{1,5})$/i.exec(text) ?? [];
  const host = bracketed ?? plain;
  if (host && Number(port) <= 65535) return { host, port: Number(port) };
  throw new InvalidArgumentError(`Write HOST:PORT, such as ${DEFAULT_ADDRESS} or [::1]:7431.`);
}

async function serve({ listen }: { listen: ListenAddress }): Promise<void> {
  const stopping = new AbortController();
  // A second signal finds no handler and ends the process, which loses nothing either.
  const stop = () => {
    process.off('SIGTERM', stop).off('SIGINT', stop);
    stopping.abort();
  };
  process.on('SIGTERM', stop).on('SIGINT', stop);
  const [{ pino }, { startServer }, { Daemon }, { Runtime }, { Store }] = await Promise.all([
    import('pino'),
    import('../../serve/server.js'),
    import('../../serve/daemon.js'),
    import('../../observe/runtime.js'),
    import('../../store/store.js'),
  ]);
  const log = pino(
    {
      base: { pid: process.pid },
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (level) => ({ level }) },
    },
    process.stderr,
  );
  const runtime = new Runtime(new Store(), true);
  try {
    const server = await startServer(runtime, listen);
    log.info({ url: server.url, version }, `listening on ${server.url}`);
    await new Daemon(runtime, log).run(stopping.signal).finally(server.close);
  } finally {
    await runtime.close();
  }
  log.info('stopped');
}

export function addServe(parent: Command): void {
  parent
    .command('serve')
    .description('record every connector, and serve the API, the Console, /healthz and /metrics')
    .addOption(
      new Option('--listen <host:port>', 'where to listen; port 0 takes any free port')
        .argParser(listenAddress)
        .default(listenAddress(DEFAULT_ADDRESS), DEFAULT_ADDRESS),
    )
    .addHelpText('after', '\nIt logs JSON lines to stderr.\n\nExample:\n  deedglass serve --listen 127.0.0.1:8080')
    .action(serve);
}
