import type { Logger } from 'pino';
import { errorMessage, Failure } from '../config/errors.js';

/** Logs a problem when it begins and when it ends, however often the job is retried in between. */
export class ProblemLog {
  readonly #problems = new Map<string, Set<string>>();

  constructor(private readonly log: Logger) {}

  /** With no error, the job worked. */
  note(job: string, connector: string | undefined, error?: unknown): void {
    const key = JSON.stringify([job, connector]);
    if (error === undefined) {
      if (this.#problems.delete(key)) this.log.info({ connector }, `${job} recovered`);
      return;
    }
    // The message and the hint alone: a driver's error also carries the query's parameters and the failing row.
    const problem = errorMessage(error);
    const known = this.#problems.get(key) ?? new Set();
    const gist = problem.replace(/\d+/g, '');
    if (known.has(gist)) return;
    this.#problems.set(key, known.add(gist));
    this.log.error({ connector, problem, fix: error instanceof Failure ? error.hint : undefined }, `${job} failed`);
  }
}
