import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { errorMessage, Failure } from '../config/errors.js';
import { finishInterruptedActions } from '../gate/settle.js';
import { applyConnectorFile, type Connector, listConnectors } from '../store/connectors.js';
import type { Runtime } from './runtime.js';

const POLL_MS = 500;
const GATE_POLL_MS = 2000;

/** Keeps every connector of the store recorded, as connectors and their files come, change and go. */
export class Daemon {
  readonly #recording = new Map<number, string>();
  /** What is wrong with each subject, so that a lasting problem is logged once. */
  readonly #problems = new Map<string, string>();

  constructor(
    private readonly runtime: Runtime,
    private readonly log: Logger,
  ) {}

  async run(signal: AbortSignal): Promise<void> {
    await Promise.all([
      this.#repeat('store', POLL_MS, signal, () => this.#reconcile()),
      this.#repeat('gate', GATE_POLL_MS, signal, () => finishInterruptedActions(this.runtime)),
    ]);
  }

  async #repeat(subject: string, periodMs: number, signal: AbortSignal, work: () => Promise<void>): Promise<void> {
    while (!signal.aborted) {
      await this.#attempt(subject, undefined, work);
      await sleep(periodMs, undefined, { signal }).catch(() => undefined);
    }
  }

  async #reconcile(): Promise<void> {
    const { store } = this.runtime;
    await store.requireCurrent();
    const connectors = await listConnectors(store);
    for (const [id, name] of this.#recording) {
      if (connectors.some((connector) => connector.id === id)) continue;
      this.#recording.delete(id);
      await this.runtime.release(id);
      this.log.info({ connector: name }, 'connector removed');
    }
    for (const connector of connectors) {
      await this.#attempt('connector file', connector.name, () => applyConnectorFile(store, connector));
      if (!this.#recording.has(connector.id))
        await this.#attempt('decoder', connector.name, () => this.#record(connector));
    }
  }

  async #record(connector: Connector): Promise<void> {
    const { id, name } = connector;
    const recorder = await this.runtime.recorder(connector);
    this.#recording.set(id, name);
    recorder.on('leading', () => {
      this.log.info({ connector: name }, 'decoding');
    });
    recorder.on('failure', (error) => {
      this.#failed('decoder', name, error);
    });
  }

  async #attempt(subject: string, connector: string | undefined, work: () => Promise<void>): Promise<void> {
    try {
      await work();
      if (this.#problems.delete(`${subject} ${connector}`)) this.log.info({ connector }, `${subject} recovered`);
    } catch (error) {
      this.#failed(subject, connector, error);
    }
  }

  /** The message and the hint alone: a driver's error also carries the query's parameters and the failing row. */
  #failed(subject: string, connector: string | undefined, thrown: unknown): void {
    const error = this.runtime.store.explain(thrown);
    const [key, problem] = [`${subject} ${connector}`, errorMessage(error)];
    if (this.#problems.get(key) === problem) return;
    this.#problems.set(key, problem);
    this.log.error({ connector, problem, fix: error instanceof Failure ? error.hint : undefined }, `${subject} failed`);
  }
}
