import assert from 'node:assert';
import { Socket } from 'node:net';
import type pg from 'pg';
import {
  type Connection,
  describeConnection,
  explainConnectionError,
  openClient,
  openPool,
  type SessionSettings,
} from '../config/connection.js';
import { Failure } from '../config/errors.js';

const TICK_MS = 500;
/** Counted in ticks, so that time in which this process was busy or suspended is not held against the server. */
const SILENT_TICKS = 10;

/** The server is not answering, and is not working on an answer either. */
export class Hung extends Failure {}

/** A pid can be reused, so a backend is known by its start as well. */
const BACKEND = "concat(pid, ' ', extract(epoch FROM backend_start))";

export function socketOf(client: pg.Client): Socket {
  const { stream } = client.connection;
  assert(stream instanceof Socket);
  return stream;
}

/** A long-lived connection to one server, which is opened again after each failure. */
export class Link {
  #backend = '';

  constructor(
    private readonly connection: Connection,
    private readonly settings: SessionSettings,
    private readonly extra: { replication?: 'database' } = {},
  ) {}

  /** Ends the last connection's backend: its server may not know that it was lost, and keep its lock or its slot. */
  async open(signal: AbortSignal): Promise<pg.Client> {
    const stream = () => new Socket({ signal: opening.signal });
    const opening = new AbortController();
    const giveUp = () => {
      opening.abort();
    };
    const timer = setTimeout(giveUp, 30_000);
    signal.throwIfAborted();
    signal.addEventListener('abort', giveUp);
    try {
      const client = await openClient(this.connection, this.settings, { ...this.extra, stream });
      const { rows } = await client.query<{ backend: string }>(`
        SELECT ${BACKEND} AS backend,
          (SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE ${BACKEND} = ${client.escapeLiteral(this.#backend)})
        FROM pg_stat_activity WHERE pid = pg_backend_pid()`);
      this.#backend = rows[0]?.backend ?? '';
      return client;
    } catch (error) {
      giveUp();
      throw explainConnectionError(error, this.connection);
    } finally {
      clearTimeout(timer);
      signal.removeEventListener('abort', giveUp);
    }
  }

  /**
   * Destroys the socket once it hangs. `progress` changes while bytes move, and is undefined while no answer is due.
   * Silence alone proves nothing: a server may wait for a lock, or sort through a huge transaction, for any time.
   */
  watch(socket: Socket, progress: () => number | undefined): void {
    let last: number | undefined;
    let silentTicks = 0;
    const timer = setInterval(() => {
      const now = progress();
      silentTicks = now !== undefined && now === last ? silentTicks + 1 : 0;
      last = now;
      if (silentTicks !== SILENT_TICKS) return;
      void this.#isWorking(socket).then((isWorking) => {
        silentTicks = 0;
        if (isWorking || progress() !== now) return;
        const problem = `The connection to ${describeConnection(this.connection)} has stopped answering.`;
        socket.destroy(new Hung('unavailable', problem, 'Check the server, and the network between here and there.'));
      });
    }, TICK_MS);
    socket.once('close', () => {
      clearInterval(timer);
    });
  }

  /** Asks over a new connection. */
  async #isWorking(socket: Socket): Promise<boolean> {
    const sql = openPool(this.connection, {});
    const end = () => void sql.end({ timeout: 0 });
    const timer = setTimeout(end, SILENT_TICKS * TICK_MS);
    socket.once('close', end);
    const working = await sql
      .unsafe(
        `SELECT 1 FROM pg_stat_activity WHERE ${BACKEND} = $1 AND coalesce(wait_event_type, '') NOT IN ('Client', 'Activity')`,
        [this.#backend],
      )
      .catch(() => []);
    clearTimeout(timer);
    socket.off('close', end);
    end();
    return working.length > 0;
  }
}
