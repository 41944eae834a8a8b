import { credentials } from '../config/credentials.js';
import { errorCode, errorMessage, Failure } from '../config/errors.js';
import type { Connector } from '../store/connectors.js';
import type { Store } from '../store/store.js';
import { Batcher } from './batcher.js';
import { parseLsn } from '../source/lsn.js';
import type { Link } from './link.js';
import { Markers } from './markers.js';
import { createParser } from './plugins.js';
import { type StreamReader, Transport } from './transport.js';
import type { Writer } from './writer.js';

const BATCH_BYTES = 4 * 2 ** 20;
/** How often the position is stored with a backlog, and with a busy application. Otherwise it is stored at once. */
const BACKLOG_CUT_MS = 200;
const BUSY_CUT_MS = 20;
/** In one batch. */
const BUSY_TRANSACTIONS = 4;

const TOO_LARGE = 'the log holds a row that is too large for Postgres to send';
const NO_SLOT = 'the replication slot was dropped, or replaced by one of another kind';

/** Errors that would be raised again at the same place in the log, for ever. */
const DEAD_ENDS: Record<string, string> = {
  '42704': 'the publication or the replication slot was dropped',
  '22021': 'the log holds text that is not valid UTF-8',
  '22P05': 'the log holds text that has no UTF-8 form',
  '54000': TOO_LARGE,
  ERR_OUT_OF_RANGE: 'the log holds a row that is too large for Deedglass to read',
};

function deadEnd(error: unknown): string | undefined {
  // Printing one value as more than 1 GB of text fails with no code of its own.
  if (errorMessage(error).startsWith('invalid memory alloc request size')) return TOO_LARGE;
  return DEAD_ENDS[errorCode(error) ?? ''];
}

/** A dead end took the transactions just before it down with their batch. A careful pass saves them. */
export class NeedsCare extends Error {}

/** One pass from the slot to the store: from the stored position until something goes wrong or it is stopped. */
export class Decoder {
  #transport: Transport | undefined;
  #position = 0n;
  #storing: Promise<void> | undefined;
  #failure: { error: unknown } | undefined;
  #cutAt = 0;
  #nextCut: NodeJS.Timeout | undefined;
  #isBusy = false;
  #hasOpenBatch = false;
  #caughtUp = false;
  /** Up to here, each transaction is stored by itself. */
  #carefulUntil = -1n;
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
  async run(link: Link, careful: boolean, signal: AbortSignal): Promise<void> {
    const transport = await Transport.connect(link, this.connector, signal);
    this.#transport = transport;
    const stop = () => {
      transport.close();
    };
    signal.addEventListener('abort', stop);
    try {
      signal.throwIfAborted();
      await this.#stream(transport, careful);
    } catch (error) {
      if (!signal.aborted) throw await this.#explain(error);
    } finally {
      signal.removeEventListener('abort', stop);
      this.#failure ??= { error: undefined };
      await this.#storing;
      clearTimeout(this.#nextCut);
      stop();
      await this.writer.rollBack();
    }
  }

  async #stream(transport: Transport, careful: boolean): Promise<never> {
    const { writer, connector } = this;
    const facts = await transport.identify();
    this.#position = await writer.resume(facts);
    if (careful) this.#carefulUntil = parseLsn(facts.serverLsn);
    const parser = createParser(connector, await writer.watchedTables(), this.#batcher);
    const markers = await Markers.load(this.store);
    // A slot that was moved while the store answered would start later, and say nothing.
    const { slotLsn } = await transport.identify();
    if (slotLsn !== facts.slotLsn) throw new Failure('unavailable', 'The replication slot is being changed.');
    if (slotLsn === null) throw await this.#giveUp(NO_SLOT);
    const reader: StreamReader = {
      notice: parser.notice,
      message: (payload) => {
        if (this.#failure) throw this.#failure.error;
        parser.parse(payload);
        if (this.#batcher.marker) return markers.resolve(connector.id, this.#batcher);
        const isUrgent = this.#hasOpenBatch || this.#position <= this.#carefulUntil;
        const isFull = this.#batcher.bytes >= BATCH_BYTES || (isUrgent && this.#batcher.canCommit);
        return isFull ? this.#cutWhenFree() : undefined;
      },
      drained: (caughtUp) => {
        this.#caughtUp = caughtUp;
        this.#cutIfDue();
      },
    };
    return transport.stream(this.#position, parser.options, reader);
  }

  #cutIfDue(): void {
    if (!this.#batcher.canCommit || this.#storing) return;
    const caughtUpMs = this.#isBusy ? BUSY_CUT_MS : 0;
    const waitMs = this.#cutAt + (this.#caughtUp ? caughtUpMs : BACKLOG_CUT_MS) - performance.now();
    clearTimeout(this.#nextCut);
    if (waitMs > 0) this.#nextCut = setTimeout(this.#cutIfDue.bind(this), waitMs);
    else this.#cut();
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
    this.#cutAt = performance.now();
    this.#isBusy = batch.transactionCount >= BUSY_TRANSACTIONS;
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

  async #explain(error: unknown): Promise<unknown> {
    const cause = deadEnd(error);
    while (cause && this.#storing) await this.#storing;
    if (this.#failure) return this.#failure.error;
    if (!cause) return error;
    return this.#position <= this.#carefulUntil ? this.#giveUp(cause) : new NeedsCare();
  }

  /** Opens a gap, so that nobody tries the same place again. */
  async #giveUp(cause: string): Promise<Failure> {
    const { name } = this.connector;
    await this.writer.rollBack();
    await this.writer.giveUp(this.#position, cause);
    const fix = `Run "deedglass connector postgres init --name ${name} --url URL".`;
    return new Failure('state', `${name} cannot record: ${cause}.`, fix);
  }
}
