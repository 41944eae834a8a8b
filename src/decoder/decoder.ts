import { credentials } from '../config/credentials.js';
import { errorCode, errorMessage } from '../config/errors.js';
import { witnessConnection } from '../source/witness.js';
import type { Connector } from '../store/connectors.js';
import type { Store } from '../store/store.js';
import { Batcher } from './batcher.js';
import { parseLsn } from '../source/lsn.js';
import { Markers } from './markers.js';
import { createParser } from './plugins.js';
import { Transport } from './transport.js';
import type { Writer } from './writer.js';

const BATCH_BYTES = 4 * 2 ** 20;
/** While there is a backlog, the position is stored this often. Once caught up, it is stored at once. */
const BACKLOG_CUT_MS = 200;

/** Errors that the server would raise again at the same place in the log, for ever. */
const DEAD_ENDS: Record<string, string> = {
  '42704': 'the publication or the replication slot was dropped',
  '22021': 'the log holds text that is not valid UTF-8',
  '22P05': 'the log holds text that has no UTF-8 form',
  '54000': 'the log holds a row that is too large for Postgres to send',
};

/** One pass from the slot to the store: from the stored position until something goes wrong or it is stopped. */
export class Decoder {
  #transport: Transport | undefined;
  #position = 0n;
  #storing: Promise<void> | undefined;
  #failure: { error: unknown } | undefined;
  #cutAt = 0;
  #hasOpenBatch = false;
  #caughtUp = false;
  readonly #batcher: Batcher;

  constructor(
    private readonly store: Store,
    private readonly writer: Writer,
    private readonly connector: Connector,
    /** Called after each stored position, with whether a session is waiting for it. */
    private readonly onStored: (awaited: boolean) => void,
  ) {
    const digestKey = Buffer.from(credentials.digestKey(connector.name).read());
    const { decoder, witness } = connector.settings;
    this.#batcher = new Batcher(connector.id, decoder.max_images_per_tx, digestKey, witness.attribution !== false);
  }

  get pulse(): number {
    return this.#transport?.pulse ?? 0;
  }

  /** Returns only when `signal` stops it. */
  async run(signal: AbortSignal): Promise<void> {
    const { connector } = this;
    const patienceMs = Math.max(6000 * connector.settings.decoder.heartbeat, 10_000);
    const transport = await Transport.connect(witnessConnection(connector.name), connector.slot, patienceMs);
    this.#transport = transport;
    const stop = () => {
      transport.close();
    };
    const timer = setInterval(() => {
      this.#cutIfDue();
    }, BACKLOG_CUT_MS);
    signal.addEventListener('abort', stop);
    try {
      signal.throwIfAborted();
      await this.#stream(transport);
    } catch (error) {
      if (!signal.aborted) throw await this.#explain(error);
    } finally {
      signal.removeEventListener('abort', stop);
      clearInterval(timer);
      this.#failure ??= { error: undefined };
      await this.#storing;
      stop();
      await this.writer.rollBack();
    }
  }

  async #stream(transport: Transport): Promise<never> {
    const { store, connector } = this;
    const { systemId, timeline, serverLsn, slotLsn } = await transport.identify();
    this.#position = parseLsn(
      await store.value(store.sql`
        SELECT resume_decoder(${connector.id}, ${systemId}, ${timeline}, ${serverLsn}, ${slotLsn})::text`),
    );
    const parser = await createParser(store, connector, this.#batcher);
    const markers = await Markers.load(store);
    return transport.stream(this.#position, parser.options, {
      notice: parser.notice,
      message: (payload) => {
        if (this.#failure) throw this.#failure.error;
        parser.parse(payload);
        if (this.#batcher.marker) return markers.resolve(connector.id, this.#batcher);
        const isFull = this.#batcher.bytes >= BATCH_BYTES || (this.#hasOpenBatch && this.#batcher.canCommit);
        return isFull ? this.#cutWhenFree() : undefined;
      },
      drained: (caughtUp) => {
        this.#caughtUp = caughtUp;
        this.#cutIfDue();
      },
    });
  }

  #cutIfDue(): void {
    const isDue = this.#caughtUp || Date.now() - this.#cutAt >= BACKLOG_CUT_MS;
    if (isDue && this.#batcher.canCommit && !this.#storing) this.#cut();
  }

  /** The backpressure: one batch is being stored while the next one fills, and no more. */
  async #cutWhenFree(): Promise<void> {
    while (this.#storing) await this.#storing;
    if (this.#batcher.bytes > 0 || this.#batcher.canCommit) this.#cut();
  }

  #cut(): void {
    if (this.#failure) return;
    const batch = this.#batcher.cut();
    const { position } = batch;
    this.#cutAt = Date.now();
    this.#hasOpenBatch = position === undefined;
    this.#storing = this.writer.store(this.connector, this.#position, batch).then(
      (awaited) => {
        this.#storing = undefined;
        if (position === undefined) return;
        this.#position = position;
        this.#transport?.confirm(position);
        this.onStored(awaited);
        this.#cutIfDue();
      },
      (error: unknown) => {
        this.#storing = undefined;
        this.#failure = { error };
        this.#transport?.close();
      },
    );
  }

  /** At a dead end, stores what came before it and opens a gap, so that nobody tries the same place again. */
  async #explain(error: unknown): Promise<unknown> {
    if (this.#failure) return this.#failure.error;
    const cause = DEAD_ENDS[errorCode(error) ?? ''];
    if (!cause) return error;
    await this.#cutWhenFree();
    await this.#storing;
    await this.store.sql`SELECT open_gap(${this.connector.id}, ${cause})`;
    return new Error(`${cause} (${errorMessage(error)})`, { cause: error });
  }
}
