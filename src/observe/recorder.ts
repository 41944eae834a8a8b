import { EventEmitter, once } from 'node:events';
import { errorCode } from '../config/errors.js';
import { Decoder, NeedsCare } from '../decoder/decoder.js';
import { Hung, type Link } from '../decoder/link.js';
import { Transport } from '../decoder/transport.js';
import { SettingsChanged, Writer } from '../decoder/writer.js';
import type { Prober } from '../source/probe.js';
import { witnessConnection } from '../source/witness.js';
import type { Connector } from '../store/connectors.js';
import type { Store } from '../store/store.js';
import { abortedBy, Chore, pause } from './chore.js';

const POLL_MS = 250;
const LONGEST_BACKOFF_MS = 5000;
/** How long a batch or a seal that is under way may hold up a stop. */
const GRACE_MS = 2000;
const SLOT_IN_USE = '55006';

type Job = 'decoder' | 'heartbeat' | 'sealing';

interface RecorderEvents {
  /** A position was stored, something was sealed, or something failed. */
  change: [];
  /** Something was added to the record. */
  sealed: [];
  /** It took the connector's lock, or found that another process has it. */
  role: [role: 'decoding' | 'standing by'];
  /** With no error, the job worked. */
  outcome: [job: Job, error: unknown];
}

/**
 * Keeps one connector recorded for as long as it runs: it stands by until it has the connector's lock, then decodes,
 * sends heartbeats and seals, and after any failure it tries again with backoff.
 */
export class Recorder extends EventEmitter<RecorderEvents> {
  /** Why its decoder last failed, until it next stores a position or is asked to try again. */
  failure: unknown;
  #decoder: Decoder | undefined;
  #failures = 0;
  #careful = false;
  /** A heartbeat that failed is soon sent again, because a session may be waiting for it. */
  #owesBeat = false;
  /** Each daemon is given one chance, so that one which is frozen cannot stop the recording again and again. */
  #yieldedTo: number | null = null;
  /** Ends the decoder's current pass. */
  #pass = new AbortController();
  #backoff = new AbortController();
  readonly #stopped = new AbortController();
  readonly #running: Promise<void>;
  readonly #toWatched: Link;
  readonly #toStore: Link;
  readonly #heartbeat = new Chore(() => this.#beat(), this.#report.bind(this, 'heartbeat'));
  readonly #settling = new Chore(() => this.#settle(), this.#report.bind(this, 'sealing'));

  constructor(
    private readonly store: Store,
    private readonly prober: Prober,
    private connector: Connector,
    private readonly isDaemon: boolean,
  ) {
    super();
    this.setMaxListeners(0);
    this.#toWatched = Transport.link(witnessConnection(connector.name));
    this.#toStore = Writer.link(store.connection);
    this.#running = this.#retry(this.#stopped.signal, () => this.#attend());
  }

  /** Changes while this process's decoder is getting anywhere. */
  get pulse(): number {
    return this.#decoder?.pulse ?? 0;
  }

  /** Waits for the next change, or for `ms`: another process may be the one that decodes. */
  async nextChange(ms: number): Promise<void> {
    await once(this, 'change', { signal: AbortSignal.timeout(ms) }).catch(() => undefined);
  }

  /** Cuts a backoff short, so that nobody is told of a failure that has passed. */
  retryNow(): this {
    this.failure = undefined;
    this.#backoff.abort();
    return this;
  }

  async stop(): Promise<void> {
    this.#stopped.abort();
    await this.#running;
    await this.#settling.idle(GRACE_MS);
  }

  #report(job: Job, error?: unknown): void {
    if (!this.#stopped.signal.aborted) this.emit('outcome', job, this.store.explain(error));
  }

  async #retry(signal: AbortSignal, attempt: () => Promise<void>): Promise<void> {
    const backOff = async (error: unknown) => {
      if (signal.aborted || error instanceof SettingsChanged) return;
      this.#careful ||= error instanceof NeedsCare;
      if (error instanceof NeedsCare) return;
      // The last decoder's walsender may need a moment to go.
      if (errorCode(error) !== SLOT_IN_USE || this.#failures > 5) {
        this.failure = this.store.explain(error);
        this.#report('decoder', error);
        this.emit('change');
      }
      const backoff = (this.#backoff = new AbortController());
      const ms = Math.min(25 * 2 ** this.#failures++, LONGEST_BACKOFF_MS);
      await abortedBy(signal, backoff, () => pause(ms, backoff.signal));
    };
    while (!signal.aborted) await attempt().catch(backOff);
  }

  /** The life of one connection to the store. */
  async #attend(): Promise<void> {
    const stopped = this.#stopped.signal;
    const writer = await Writer.connect(this.#toStore, this.connector.id, stopped);
    const over = new AbortController();
    let grace: NodeJS.Timeout | undefined;
    over.signal.addEventListener('abort', () => (grace = setTimeout(() => void writer.close(), GRACE_MS)));
    try {
      await abortedBy(stopped, over, () => abortedBy(writer.lost, over, () => this.#takeTurns(writer, over.signal)));
      writer.lost.throwIfAborted();
    } finally {
      if (writer.lost.reason instanceof Hung) this.store.reconnect();
      clearTimeout(grace);
      await writer.close();
    }
  }

  async #takeTurns(writer: Writer, signal: AbortSignal): Promise<void> {
    let isLeading = false;
    await writer.listen(
      () => {
        if (isLeading) this.retryNow().#heartbeat.request();
      },
      () => {
        this.emit('change');
        this.emit('sealed');
      },
    );
    if (this.isDaemon) await writer.announceDaemon();
    for (let polls = 0; !signal.aborted; polls++) {
      if (await writer.tryLock()) {
        const term = new AbortController();
        isLeading = true;
        await abortedBy(signal, term, () => this.#lead(writer, term)).finally(() => (isLeading = false));
        if (await pause(0, signal)) await writer.unlock();
        await pause(4 * POLL_MS, signal);
      } else if (polls === 0) {
        this.#report('decoder');
        this.emit('role', 'standing by');
      }
      await pause(POLL_MS, signal);
    }
  }

  async #lead(writer: Writer, term: AbortController): Promise<void> {
    this.emit('role', 'decoding');
    // Sessions may have been closed while nobody listened. A command has just sent a fence of its own.
    if (this.isDaemon) this.#heartbeat.request();
    const decoding = this.#retry(term.signal, () => this.#decode(writer, term.signal));
    try {
      await this.#keepBeating(writer, term.signal);
    } finally {
      term.abort();
      await decoding;
    }
  }

  async #decode(writer: Writer, signal: AbortSignal): Promise<void> {
    this.connector = await writer.connector();
    const pass = (this.#pass = new AbortController());
    if (this.connector.removed_at) {
      this.#stopped.abort();
      return;
    }
    if (!this.connector.settings.witness.enabled) {
      await abortedBy(signal, pass, () => pause(1000, pass.signal));
      return;
    }
    const decoder = (this.#decoder = new Decoder(this.store, writer, this.connector, (awaited) => {
      this.failure = undefined;
      this.#failures = 0;
      if (awaited) this.#settling.request();
      this.#report('decoder');
      this.emit('change');
    }));
    const careful = this.#careful;
    this.#careful = false;
    await abortedBy(signal, pass, () =>
      decoder.run(this.#toWatched, careful, pass.signal).catch((error: unknown) => {
        if (error instanceof Hung) this.prober.reconnect();
        if (!pass.signal.aborted) throw error;
      }),
    );
  }

  /** Returns when a daemon is there to take over. Asking for one also shows whether the connection still works. */
  async #keepBeating(writer: Writer, signal: AbortSignal): Promise<void> {
    let beatAt = performance.now();
    const periodMs = () => Math.min(this.connector.settings.decoder.heartbeat * 1000, this.#owesBeat ? 1000 : Infinity);
    const timer = setInterval(() => {
      if (performance.now() - beatAt < periodMs() - 10) return;
      beatAt = performance.now();
      this.#heartbeat.request();
    }, 100);
    try {
      while (await pause(this.isDaemon ? 4 * POLL_MS : POLL_MS, signal)) {
        const daemon = await writer.waitingDaemon();
        if (this.isDaemon || daemon === null || daemon === this.#yieldedTo) continue;
        this.#yieldedTo = daemon;
        return;
      }
    } finally {
      clearInterval(timer);
    }
  }

  async #beat(): Promise<void> {
    if (this.#stopped.signal.aborted) return;
    const { store, connector } = this;
    const pass = this.#pass;
    try {
      if (await store.value(store.sql`SELECT decoder_is_outdated(${connector.id}, ${connector.revision})`))
        pass.abort();
      await this.prober.probe();
      this.#owesBeat = false;
    } catch (error) {
      this.#owesBeat = true;
      throw error;
    } finally {
      this.#settling.request();
    }
  }

  async #settle(): Promise<void> {
    await this.store.sql`SELECT settle_sessions(${this.connector.id})`;
    this.emit('change');
  }
}
