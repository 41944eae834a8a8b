import { EventEmitter, once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { errorCode } from '../config/errors.js';
import { Decoder } from '../decoder/decoder.js';
import { SettingsChanged, Writer } from '../decoder/writer.js';
import type { Prober } from '../source/probe.js';
import { type Connector, connectorById } from '../store/connectors.js';
import type { Store } from '../store/store.js';
import { Chore } from './chore.js';

const STANDBY_POLL_MS = 250;
const SLOT_IN_USE = '55006';

interface RecorderEvents {
  /** A position was stored, sessions were settled, or something failed. */
  change: [];
  /** It took the connector's lock. */
  leading: [];
  failure: [error: unknown];
}

/**
 * Keeps one connector recorded for as long as it runs: it stands by until it has the connector's lock, then decodes,
 * sends heartbeats and seals, and after any failure it tries again with backoff.
 */
export class Recorder extends EventEmitter<RecorderEvents> {
  /** Why it last failed, until it next stores a position. */
  failure: unknown;
  #decoder: Decoder | undefined;
  #failures = 0;
  #restart = new AbortController();
  readonly #stopped = new AbortController();
  readonly #running: Promise<void>;
  readonly #heartbeat = new Chore(() => this.#beat(), this.#report.bind(this));
  readonly #settling = new Chore(() => this.#settle(), this.#report.bind(this));

  constructor(
    private readonly store: Store,
    private readonly prober: Prober,
    private connector: Connector,
  ) {
    super();
    this.setMaxListeners(0);
    this.#running = this.#retry(this.#stopped.signal, () => this.#lead());
  }

  /** Changes while this process's decoder is getting anywhere. */
  get pulse(): number {
    return this.#decoder?.pulse ?? 0;
  }

  /** Waits for the next change, or for `ms`: another process may be the one that decodes. */
  async nextChange(ms: number): Promise<void> {
    await once(this, 'change', { signal: AbortSignal.timeout(ms) }).catch(() => undefined);
  }

  async stop(): Promise<void> {
    this.#stopped.abort();
    await this.#running;
  }

  #report(error: unknown): void {
    if (this.#stopped.signal.aborted) return;
    this.emit('failure', this.store.explain(error));
  }

  async #retry(signal: AbortSignal, attempt: () => Promise<void>): Promise<void> {
    while (!signal.aborted) {
      try {
        await attempt();
      } catch (error) {
        if (error instanceof SettingsChanged) continue;
        // The last decoder's walsender may need a moment to go.
        if (errorCode(error) !== SLOT_IN_USE || this.#failures > 5) {
          this.failure = this.store.explain(error);
          this.#report(error);
          this.emit('change');
        }
        await sleep(Math.min(25 * 2 ** this.#failures++, 5000), undefined, { signal }).catch(() => undefined);
      }
    }
  }

  async #lead(): Promise<void> {
    const writer = await Writer.connect(this.store.connection);
    const signal = AbortSignal.any([this.#stopped.signal, writer.lost]);
    try {
      while (!(await writer.tryLock(this.connector.id))) await sleep(STANDBY_POLL_MS, undefined, { signal });
      this.emit('leading');
      const listener = await this.store.sql.listen('deedglass_wake', (id) => {
        if (Number(id) === this.connector.id) this.#heartbeat.request();
      });
      const beating = this.#keepBeating(signal);
      await this.#retry(signal, () => this.#decode(writer, signal));
      await Promise.all([beating, listener.unlisten().catch(() => undefined)]);
      writer.lost.throwIfAborted();
    } finally {
      await this.#settling.idle();
      await writer.close();
    }
  }

  async #decode(writer: Writer, signal: AbortSignal): Promise<void> {
    this.#restart = new AbortController();
    this.connector = await connectorById(this.store, this.connector.id);
    if (this.connector.removed_at) {
      this.#stopped.abort();
      return;
    }
    if (!this.connector.settings.witness.enabled) {
      await sleep(1000, undefined, { signal }).catch(() => undefined);
      return;
    }
    this.#decoder = new Decoder(this.store, writer, this.connector, (awaited) => {
      this.failure = undefined;
      this.#failures = 0;
      if (awaited) this.#settling.request();
      this.emit('change');
    });
    await this.#decoder.run(AbortSignal.any([signal, this.#restart.signal]));
  }

  async #keepBeating(signal: AbortSignal): Promise<void> {
    let beatAt = Date.now();
    while (!signal.aborted) {
      const periodMs = this.connector.settings.decoder.heartbeat * 1000;
      await sleep(Math.min(periodMs, 1000), undefined, { signal }).catch(() => undefined);
      if (Date.now() - beatAt < periodMs - 10) continue;
      beatAt = Date.now();
      this.#heartbeat.request();
    }
  }

  async #beat(): Promise<void> {
    if (this.#stopped.signal.aborted) return;
    try {
      const { revision } = await connectorById(this.store, this.connector.id);
      if (revision !== this.connector.revision) this.#restart.abort();
      await this.prober.probe();
    } finally {
      this.#settling.request();
    }
  }

  async #settle(): Promise<void> {
    await this.store.sql`SELECT settle_sessions(${this.connector.id})`;
    this.emit('change');
  }
}
