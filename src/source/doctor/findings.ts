import { errorMessage, Failure } from '../../config/errors.js';
import type { Problem } from '../steps.js';

/** A problem loses changes or harms the application now. A warning will, if it is left. A note is good to know. */
export type Level = 'ok' | 'note' | 'warning' | 'problem';

export interface Finding {
  level: Level;
  /** Null for this machine and the store. */
  connector: string | null;
  check: string;
  message: string;
  fix: string | null;
}

/** Collects findings, of one connector or of none. */
export class Checklist {
  readonly findings: Finding[] = [];

  constructor(private readonly connector: string | null) {}

  add(level: Level, check: string, message: string, fix: string | null = null): void {
    const isKnown = this.findings.some((finding) => finding.message === message);
    if (!isKnown) this.findings.push({ level, connector: this.connector, check, message, fix });
  }

  /** Adds each problem or, with none, the good news. */
  expectNone(check: string, problems: Problem[], otherwise: string): void {
    for (const { problem, fix } of problems) this.add('problem', check, problem, fix);
    if (problems.length === 0) this.add('ok', check, otherwise);
  }

  /** A check that cannot be made is a problem too, and the others go on. */
  async attempt<T>(check: string, work: () => T | Promise<T>): Promise<T | undefined> {
    try {
      return await work();
    } catch (error) {
      const fix = error instanceof Failure ? error.hint : undefined;
      this.add('problem', check, errorMessage(error), fix ?? 'Put that right, and run "deedglass doctor" again.');
      return undefined;
    }
  }
}

export function initAgain(name: string): string {
  return `Run "deedglass connector postgres init --name ${name} --url URL".`;
}
