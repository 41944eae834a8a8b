import { setTimeout as sleep } from 'node:timers/promises';

/** Sleeps for `ms`, or until `signal` aborts. Returns whether it slept to the end. */
export function pause(ms: number, signal: AbortSignal): Promise<boolean> {
  return sleep(ms, true, { signal }).catch(() => false);
}

/** While `work` runs, `parent` aborts `child`. On Node 20, AbortSignal.any would keep each child for as long as the parent. */
export async function abortedBy<T>(parent: AbortSignal, child: AbortController, work: () => Promise<T>): Promise<T> {
  const abort = () => {
    child.abort();
  };
  if (parent.aborted) abort();
  parent.addEventListener('abort', abort);
  return work().finally(() => {
    parent.removeEventListener('abort', abort);
  });
}

/** Background work that never overlaps itself. Requests made while it runs get one more run between them. */
export class Chore {
  #running: Promise<void> | undefined;
  #requested = false;

  constructor(
    private readonly work: () => Promise<unknown>,
    /** Called after each run, with its error if it failed. */
    private readonly onOutcome: (error?: unknown) => void,
  ) {}

  request(): void {
    this.#requested = true;
    this.#running ??= this.#drain();
  }

  /** Waits for the run in hand, but no longer than `ms`: its server may never answer. */
  async idle(ms: number): Promise<void> {
    if (!this.#running) return;
    const done = new AbortController();
    void this.#running.then(() => {
      done.abort();
    });
    await pause(ms, done.signal);
  }

  async #drain(): Promise<void> {
    while (this.#requested) {
      this.#requested = false;
      await this.work().then(() => {
        this.onOutcome();
      }, this.onOutcome);
    }
    this.#running = undefined;
  }
}
