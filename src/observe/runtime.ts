import type { BaselineProgress } from '../baseline/frames.js';
import { Prober } from '../source/probe.js';
import { applyConnectorFile, type Connector, listConnectors } from '../store/connectors.js';
import { Store } from '../store/store.js';
import { signOrWarn } from './housekeeping.js';
import type { Recorder } from './recorder.js';

/** What one process has open: the store, and a prober and a recorder for each connector that it has needed. */
export class Runtime {
  /** The baselines that this process is copying. */
  readonly copying = new Set<BaselineProgress>();
  readonly #probers = new Map<number, Prober>();
  readonly #recorders = new Map<number, Promise<Recorder>>();

  /** A daemon's recorders take over from those of a command. Whoever makes a Runtime must close it. */
  constructor(
    readonly store: Store,
    readonly isDaemon = false,
  ) {}

  /** Opens the store for `work`, then signs the record's head and closes everything. */
  static async use<T>(work: (runtime: Runtime) => Promise<T>): Promise<T> {
    const runtime = new Runtime(new Store());
    try {
      await runtime.store.requireCurrent();
      return await work(runtime).finally(() => signOrWarn(runtime.store));
    } catch (error) {
      throw runtime.store.explain(error);
    } finally {
      await runtime.close();
    }
  }

  /** Stops the connector's recorder and prober, if this process has them. */
  async release(connectorId: number): Promise<void> {
    const [recorder, prober] = [this.#recorders.get(connectorId), this.#probers.get(connectorId)];
    this.#recorders.delete(connectorId);
    this.#probers.delete(connectorId);
    await (await recorder)?.stop();
    await prober?.close();
  }

  /** Puts every edited connector file in force. */
  async applyConnectorFiles(): Promise<void> {
    for (const connector of await listConnectors(this.store)) await applyConnectorFile(this.store, connector);
  }

  prober(connector: Connector): Prober {
    let prober = this.#probers.get(connector.id);
    if (!prober) this.#probers.set(connector.id, (prober = new Prober(this.store, connector)));
    return prober;
  }

  /** Starts the connector's recorder, which runs until this closes. It stands by while another process decodes. */
  recorder(connector: Connector): Promise<Recorder> {
    let recorder = this.#recorders.get(connector.id);
    if (!recorder) {
      const prober = this.prober(connector);
      recorder = import('./recorder.js').then(
        ({ Recorder }) => new Recorder(this.store, prober, connector, this.isDaemon),
      );
      this.#recorders.set(connector.id, recorder);
    }
    return recorder.then((running) => running.retryNow());
  }

  async close(): Promise<void> {
    // A recorder that waits for a silent store ends when the store's connections do.
    const timer = setTimeout(() => void this.store.close(), 3000);
    await Promise.all([...this.#probers.keys()].map((id) => this.release(id)));
    clearTimeout(timer);
    await this.store.close();
  }
}
