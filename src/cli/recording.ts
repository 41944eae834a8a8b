import { setTimeout as sleep } from 'node:timers/promises';
import { errorMessage } from '../config/errors.js';
import type { Session } from '../store/sessions.js';
import { type Client, sessionPath } from './client.js';
import { coloursFor, printableLines, tell } from './terminal.js';
import { closeWithProgress } from './waiting.js';

const CHECK_EVERY_MS = 1000;

function alarm(text: string): void {
  const { red, bold } = coloursFor(process.stderr);
  tell(red(bold(printableLines(text))));
}

/** Keeps a command recorded: if its session is closed under it, another takes over from that very point. */
export class Recording {
  readonly #closedEarly: string[] = [];
  /** Why the last check failed. */
  #problem: string | undefined;

  constructor(
    private readonly client: Client,
    private id: string,
  ) {}

  /** Whether one session is known to have held the whole run. */
  get isUnbroken(): boolean {
    return this.#closedEarly.length === 0 && this.#problem === undefined;
  }

  async during<T>(command: Promise<T>): Promise<T> {
    const ended = new AbortController();
    const result = command.finally(() => {
      ended.abort();
    });
    while (await sleep(CHECK_EVERY_MS, true, { signal: ended.signal }).catch(() => false)) await this.#check();
    // The close may have been among the command's last acts.
    await this.#check();
    return result;
  }

  /** Closes the current session. Gives every session of the run, in order. */
  async close(): Promise<Session[]> {
    const last = await closeWithProgress(this.client, this.id);
    const earlier = await Promise.all(this.#closedEarly.map((id) => this.client.get<Session>(sessionPath(id))));
    return [...earlier, last];
  }

  async #check(): Promise<void> {
    try {
      for (;;) {
        const { id } = await this.client.post<{ id: string }>(sessionPath(this.id, '/continue'));
        this.#problem = undefined;
        if (id === this.id) return;
        alarm(`Session ${this.id} was closed while the command was running. Recording goes on, with no gap, as ${id}.`);
        this.#closedEarly.push(this.id);
        this.id = id;
      }
    } catch (error) {
      const problem = errorMessage(error);
      if (problem !== this.#problem) alarm(`Cannot make sure that session ${this.id} is still recording. ${problem}`);
      this.#problem = problem;
    }
  }
}
