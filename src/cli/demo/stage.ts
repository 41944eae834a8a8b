import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import path from 'node:path';
import { text } from 'node:stream/consumers';
import type { ReservedSql, Sql } from 'postgres';
import { openPool, parseConnection } from '../../config/connection.js';
import { Failure } from '../../config/errors.js';
import { packagePath } from '../../config/package.js';
import type { Sandbox } from '../../sandbox/index.js';
import { table } from '../layout.js';
import { coloursFor, print } from '../terminal.js';

const TABLES = ['customers', 'orders', 'order_events'];

export type Fingerprints = Map<string, { rows: number; digest: string }>;

export async function fingerprints(sql: Sql | ReservedSql): Promise<Fingerprints> {
  const found: Fingerprints = new Map();
  for (const name of TABLES) {
    const [row] = await sql<{ rows: number; digest: string }[]>`
      SELECT count(*)::int AS rows, left(md5(coalesce(string_agg(t::text, ',' ORDER BY id), '')), 8) AS digest FROM ${sql(name)} t`;
    if (row) found.set(name, row);
  }
  return found;
}

/** The demo's shop, and the real command line pointed at it. */
export class Stage {
  readonly colours = coloursFor(process.stdout);
  readonly shopUrl: string;
  readonly home: string;
  /** As the role that owns the shop's tables. */
  readonly shop: Sql;
  #scenes = 0;

  constructor(readonly sandbox: Sandbox) {
    this.shopUrl = sandbox.url('shop', 'shop');
    this.home = path.join(sandbox.dir, 'home');
    this.shop = openPool(parseConnection(this.shopUrl, 'The sandbox'), {}, 2);
  }

  scene(title: string): void {
    print(`\n${this.colours.bold(this.colours.blue(`${++this.#scenes}. ${title}`))}`);
  }

  #command(line: string): void {
    print(this.colours.cyan(`$ ${line}`));
  }

  /** Starts `deedglass` with the demo's home and none of the user's own settings. */
  start(args: string[], output: 'shown' | 'captured', env: NodeJS.ProcessEnv = {}): ChildProcess {
    const inherited = Object.entries(process.env).filter(([name]) => !/^(DEEDGLASS_|PG)/.test(name));
    return spawn(process.execPath, [packagePath('bin', 'deedglass.js'), ...args], {
      stdio: output === 'shown' ? ['ignore', 1, 1] : ['ignore', 'pipe', 'pipe'],
      env: {
        ...Object.fromEntries(inherited),
        PATH: [this.sandbox.binDir, process.env.PATH].filter(Boolean).join(path.delimiter),
        DEEDGLASS_HOME: this.home,
        DATABASE_URL: this.shopUrl,
        ...env,
      },
    });
  }

  /** Runs it where the user sees it. `shownAs` stands for arguments that hold a password or a long path. */
  async show(args: string[], shownAs = args.join(' ')): Promise<void> {
    this.#command(`deedglass ${shownAs}`);
    await this.#finish(this.start(args, 'shown'), args);
  }

  capture(args: string[]): Promise<string> {
    return this.#finish(this.start(args, 'captured'), args);
  }

  /** The words that run one of the demo's agents in a session, and how they are shown. */
  agent(file: string, label: string): [args: string[], shownAs: string] {
    return [
      ['observe', 'run', '--label', label, '--', process.execPath, packagePath('demo', file)],
      `observe run --label "${label}" -- node demo/${file}`,
    ];
  }

  /** Has Deedglass watch the shop's tables as they now are. */
  watchShop(): Promise<void> {
    const init = ['connector', 'postgres', 'init', '--name', 'shop', '--url'];
    return this.show([...init, this.sandbox.url('shop')], `${init.join(' ')} postgres://…/shop`);
  }

  /** Prints the newest session's undo or rescue, shows its header and runs it. */
  async restore(way: 'undo' | 'rescue'): Promise<void> {
    const args = ['observe', 'show', 'last', `--${way}-sql`];
    this.#command(`deedglass ${args.join(' ')} > ${way}.sql`);
    const script = await this.capture(args);
    print(this.colours.dim(script.slice(0, script.indexOf('\n\n'))));
    this.#command(`psql -v ON_ERROR_STOP=1 -f ${way}.sql`);
    await this.runScript(script);
  }

  /** Through the driver, because the sandbox's server may have no psql beside it. */
  async runScript(script: string): Promise<void> {
    const owner = await this.shop.reserve();
    try {
      await owner.unsafe(script).simple();
    } finally {
      owner.release();
    }
  }

  /** Prints the tables at three moments, and fails unless the last equals the first. */
  async compare(wanted: Fingerprints, damaged: Fingerprints): Promise<void> {
    const restored = await fingerprints(this.shop);
    const rows = TABLES.map((name) => [
      name,
      ...[wanted, damaged, restored].map(
        (at) => `${String(at.get(name)?.rows ?? 0).padStart(3)} rows ${at.get(name)?.digest ?? ''}`,
      ),
    ]);
    print((await table(this.colours, ['table', 'without the agent', 'after the agent', 'now'], rows)).join('\n'));
    if (rows.some((row) => row[1] !== row[3])) throw new Failure('failed', 'The tables are not as they were.');
  }

  async #finish(child: ChildProcess, args: string[]): Promise<string> {
    const [out, err] = [child.stdout, child.stderr].map(async (stream) => (stream ? text(stream) : ''));
    const [code] = (await once(child, 'close')) as [number | null];
    if (code === 0) return out ?? '';
    throw new Failure('failed', `The demo's "deedglass ${args.slice(0, 2).join(' ')}" failed.`, await err);
  }
}
