import type { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import type pg from 'pg';
import { both, type CopyBothQueryStream } from 'pg-copy-streams';
import type { Connection } from '../config/connection.js';
import { Failure } from '../config/errors.js';
import { countsAsStandby, PINNED_SETTINGS, STANDBY_PROBLEM } from '../source/witness.js';
import { formatLsn } from '../source/lsn.js';
import type { Connector } from '../store/connectors.js';
import { Link, socketOf } from './link.js';
import { NoticeTap } from './notices.js';

const DATA = 'w'.charCodeAt(0);
const STATUS = 'r'.charCodeAt(0);
const DATA_HEADER_BYTES = 25;
const STATUS_EVERY_MS = 500;
/**
 * Waking us for each message costs the server a quarter of its speed. So in a burst, a read that found little is
 * followed by a pause.
 */
const BURST_MESSAGES = 200;
const LITTLE_BYTES = 48 * 1024;
const PAUSE_MS = 3;

export interface ServerFacts {
  systemId: string;
  timeline: number;
  serverLsn: string;
  /** Null if the slot is missing, or is one of another database or plugin. */
  slotLsn: string | null;
}

export interface StreamReader {
  /** Takes one message of the output plugin. Returning a promise holds back the next. */
  message(payload: Buffer): Promise<void> | undefined;
  /** Everything that has arrived so far has been handed over. `caughtUp`: the server has nothing more either. */
  drained(caughtUp: boolean): void;
  /** Takes the server's debug notices, each in its place among the messages. */
  notice?: (text: string) => void;
}

/** A replication connection to one slot. */
export class Transport {
  /** Grows while the server is sending, or is reading WAL that it has nothing to send from. */
  get pulse(): number {
    // One huge message is progress too, and a keepalive is not.
    return this.#steps + Math.floor(this.#socket.bytesRead / 2 ** 20);
  }

  #steps = 0;
  #stream: CopyBothQueryStream | undefined;
  #received = 0n;
  #heardAt = Date.now();
  #awaitsAnswer = false;
  readonly #socket: Socket;

  private constructor(
    private readonly client: pg.Client,
    private readonly connector: Pick<Connector, 'slot' | 'plugin'>,
  ) {
    this.#socket = socketOf(client);
  }

  static link(witness: Connection): Link {
    return new Link(witness, PINNED_SETTINGS, { replication: 'database' });
  }

  static async connect(link: Link, connector: Connector, signal: AbortSignal): Promise<Transport> {
    const transport = new Transport(await link.open(signal), connector);
    link.watch(transport.#socket, () => (transport.#awaitsAnswer ? transport.#socket.bytesRead : undefined));
    return transport;
  }

  async identify(): Promise<ServerFacts> {
    const { client, connector } = this;
    this.#awaitsAnswer = true;
    const system = await client.query<{ systemid: string; timeline: string; xlogpos: string }>('IDENTIFY_SYSTEM');
    const { rows } = await client.query<{ slot_lsn: string | null; standbys: string }>(`
      SELECT current_setting('synchronous_standby_names') AS standbys, (
        SELECT confirmed_flush_lsn FROM pg_replication_slots WHERE slot_name = ${client.escapeLiteral(connector.slot)}
          AND plugin = ${client.escapeLiteral(connector.plugin)} AND database = current_database()) AS slot_lsn`);
    this.#awaitsAnswer = false;
    if (countsAsStandby(rows[0]?.standbys ?? ''))
      throw new Failure('failed', STANDBY_PROBLEM.problem, STANDBY_PROBLEM.fix);
    const { systemid = '', timeline, xlogpos = '' } = system.rows[0] ?? {};
    return { systemId: systemid, timeline: Number(timeline), serverLsn: xlogpos, slotLsn: rows[0]?.slot_lsn ?? null };
  }

  /** Streams until the connection ends, which is always an error. */
  async stream(from: bigint, options: Record<string, string>, reader: StreamReader): Promise<never> {
    const { client } = this;
    const list = Object.entries(options).map(([name, value]) => `"${name}" '${value.replaceAll("'", "''")}'`);
    const command = `START_REPLICATION SLOT ${this.connector.slot} LOGICAL ${formatLsn(from)} (${list.join(', ')})`;
    const settings = { alignOnCopyDataFrame: true, readableObjectMode: true, readableHighWaterMark: 256 };
    const notices = reader.notice && new NoticeTap(reader.notice);
    this.#awaitsAnswer = true;
    if (notices) await client.query('SET client_min_messages = debug1');
    const stream = (this.#stream = client.query(both(command, settings)));
    if (notices) this.#socket.on('data', notices.feed);
    // The stream only emits a server's error, and a closed socket reaches the client alone. Ending the stream,
    // where destroying it would not, hands over the messages that came before the error.
    stream.on('error', () => stream.push(null));
    client.on('end', () => stream.destroy());
    this.#keepTalking();
    // A Unix socket's buffer is too small to bridge a pause.
    const mayPause = this.#socket.remotePort !== undefined;
    let [inARow, bytesRead] = [0, 0];
    for await (const first of stream) {
      let caughtUp = false;
      for (let frame = first as Buffer | null; frame; frame = stream.read() as Buffer | null) {
        notices?.nextFrame();
        caughtUp = frame[0] !== DATA;
        inARow = caughtUp ? 0 : inARow + 1;
        if (caughtUp) {
          this.#keepalive(frame);
          continue;
        }
        this.#steps++;
        const busy = reader.message(frame.subarray(DATA_HEADER_BYTES));
        if (busy) await this.#holdBack(busy);
      }
      this.#heardAt = Date.now();
      reader.drained(caughtUp);
      const foundLittle = this.#socket.bytesRead - bytesRead < LITTLE_BYTES;
      bytesRead = this.#socket.bytesRead;
      if (mayPause && foundLittle && inARow > BURST_MESSAGES) await sleep(PAUSE_MS);
    }
    throw new Failure('unavailable', 'The watched server ended the replication stream.');
  }

  /** Lets the server forget everything before `lsn`, which must be stored already. */
  confirm(lsn: bigint): void {
    this.#sendStatus(lsn, false);
  }

  close(): void {
    this.#stream?.destroy();
    this.#socket.destroySoon();
  }

  async #holdBack(busy: Promise<void>): Promise<void> {
    this.#awaitsAnswer = false;
    await busy;
    this.#awaitsAnswer = true;
  }

  #keepalive(frame: Buffer): void {
    const sent = frame.readBigUInt64BE(1);
    if (sent > this.#received) this.#steps++;
    this.#received = sent;
    if (frame[17] === 1) this.#sendStatus(0n, false);
  }

  /**
   * With no flush position the server takes the received one as our answer, which lets it shut down, and keeps the
   * slot where it is. So nothing has to be stored, and no WAL made, just to say that we are idle.
   */
  #sendStatus(flushed: bigint, wantsReply: boolean): void {
    if (!this.#stream || this.#stream.destroyed || !this.#socket.writable) return;
    const status = Buffer.alloc(34);
    status[0] = STATUS;
    status.writeBigUInt64BE(flushed > this.#received ? flushed : this.#received, 1);
    status.writeBigUInt64BE(flushed, 9);
    status[33] = Number(wantsReply);
    this.#stream.write(status);
  }

  /** On a timer of its own, so that a stalled store cannot get us timed out, and an idle server has to answer. */
  #keepTalking(): void {
    const timer = setInterval(() => {
      this.#sendStatus(0n, this.#awaitsAnswer && Date.now() - this.#heardAt > 1000);
    }, STATUS_EVERY_MS);
    this.#stream?.once('close', () => {
      clearInterval(timer);
    });
  }
}
