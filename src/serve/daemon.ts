import { statSync } from 'node:fs';
import type { Logger } from 'pino';
import { credentials } from '../config/credentials.js';
import { Failure } from '../config/errors.js';
import { connectorFilePath } from '../config/home.js';
import { finishInterruptedActions } from '../gate/settle.js';
import { Chore, pause } from '../observe/chore.js';
import { housekeep } from '../observe/housekeeping.js';
import type { Runtime } from '../observe/runtime.js';
import { signHead } from '../record/head.js';
import { applyConnectorFile, type Connector, listConnectors } from '../store/connectors.js';
import { ProblemLog } from './problem-log.js';

const POLL_MS = 500;
const GATE_MS = 2000;
const HOUSEKEEPING_MS = 10_000;

/** What the daemon has done about one connector. */
interface Post {
  name: string;
  /** The witness URL that its recorder was started with, if one runs. */
  url?: string;
  /** Its file as the last poll saw it, and as it was last put in force or refused. */
  seenFile?: string;
  handledFile?: string;
}

/** Keeps every connector of the store recorded, as connectors and their files come, change and go. */
export class Daemon {
  readonly #posts = new Map<number, Post>();
  readonly #problems: ProblemLog;
  readonly #fatal = new AbortController();
  #isStopping = false;
  /** Whether the store answered the last poll, and is of this version. Nothing else is tried while it is not. */
  #storeIsFit = false;
  readonly #signing = this.#chore('signing', () => signHead(this.runtime.store));

  constructor(
    private readonly runtime: Runtime,
    private readonly log: Logger,
  ) {
    this.#problems = new ProblemLog(log);
  }

  /** Runs until `signal` aborts, or until the store turns out to be of another version. */
  async run(signal: AbortSignal): Promise<void> {
    const polling = new Chore(
      () => this.#reconcile(),
      (error) => {
        this.#storeIsFit = error === undefined;
        this.#note('store', undefined, error);
      },
    );
    const periodic = [
      { everyMs: GATE_MS, dueAt: 0, chore: this.#chore('gate', () => finishInterruptedActions(this.runtime)) },
      { everyMs: HOUSEKEEPING_MS, dueAt: 0, chore: this.#chore('housekeeping', () => housekeep(this.runtime, signal)) },
    ];
    try {
      do {
        this.#fatal.signal.throwIfAborted();
        polling.request();
        for (const task of periodic.filter(({ dueAt }) => this.#storeIsFit && dueAt <= performance.now())) {
          task.dueAt = performance.now() + task.everyMs;
          task.chore.request();
        }
      } while (await pause(POLL_MS, signal));
      await this.#signing.idle(1000);
    } finally {
      this.#isStopping = true;
    }
  }

  #chore(job: string, work: () => Promise<unknown>): Chore {
    return new Chore(work, (error) => {
      this.#note(job, undefined, error);
    });
  }

  #note(job: string, connector: string | undefined, error?: unknown): void {
    if (!this.#isStopping) this.#problems.note(job, connector, this.runtime.store.explain(error));
  }

  async #reconcile(): Promise<void> {
    const { store } = this.runtime;
    await store.requireCurrent().catch((error: unknown) => {
      if (error instanceof Failure) this.#fatal.abort(error);
      throw error;
    });
    // One whose first init is still running has no role or slot yet.
    const connectors = (await listConnectors(store)).filter((connector) => connector.initialised_tables !== null);
    for (const [id, { name }] of this.#posts) {
      if (connectors.some((connector) => connector.id === id)) continue;
      this.#posts.delete(id);
      await this.runtime.release(id);
      this.log.info({ connector: name }, 'connector removed');
    }
    for (const connector of connectors) {
      const { id, name } = connector;
      const post = this.#posts.get(id) ?? { name };
      this.#posts.set(id, post);
      await this.#followFile(connector, post).catch(this.#note.bind(this, 'connector file', name));
      await this.#record(connector, post).catch(this.#note.bind(this, 'decoder', name));
    }
  }

  /** Only an edit is acted on, so that two daemons with different copies of a file do not take turns for ever. */
  async #followFile(connector: Connector, post: Post): Promise<void> {
    const stats = statSync(connectorFilePath(connector.name), { throwIfNoEntry: false });
    const file = [stats?.ino, stats?.size, stats?.ctimeMs].join(' ');
    // An editor may be half-way through writing it, and half a file can be valid.
    const isSettled = file === (post.seenFile ?? file);
    post.seenFile = file;
    if (!isSettled || post.handledFile === file || post.handledFile === `${file} ${connector.revision}`) return;
    await applyConnectorFile(this.runtime.store, connector).catch((error: unknown) => {
      // A refused file is tried again after init, which may add the column that it names.
      const refusal = this.runtime.store.explain(error);
      if (refusal instanceof Failure && refusal.kind === 'usage') post.handledFile = `${file} ${connector.revision}`;
      throw error;
    });
    if (post.handledFile) this.log.info({ connector: connector.name }, 'connector file applied');
    post.handledFile = file;
    this.#note('connector file', connector.name);
  }

  async #record(connector: Connector, post: Post): Promise<void> {
    const { id, name } = connector;
    const url = credentials.witnessUrl(name).read();
    if (url === post.url) return;
    if (post.url) await this.runtime.release(id);
    post.url = undefined;
    if (this.#isStopping) return;
    const recorder = await this.runtime.recorder(connector);
    post.url = url;
    recorder.on('role', (role) => {
      this.log.info({ connector: name }, role);
    });
    recorder.on('sealed', () => {
      this.#signing.request();
    });
    recorder.on('outcome', (job, error) => {
      this.#note(job, name, error);
    });
  }
}
