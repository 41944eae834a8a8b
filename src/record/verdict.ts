import { CHAIN_START, type Link, linkProblem, type Position } from './chain.js';
import { fingerprint, type SignedHead } from './signature.js';

const MAX_PROBLEMS = 100;

export interface Verdict {
  ok: boolean;
  records: number;
  /** The newest record's hash. */
  head: string | null;
  signed: { seq: number; signed_at: string; key: string } | null;
  /** Null for a file, which holds no frames. */
  sessions: { held: number; expired: number; purged: number } | null;
  /** The first 100. */
  problems: string[];
}

/** Follows a chain, and collects what is wrong with it. */
export class Audit {
  last: Position = CHAIN_START;
  #records = 0;
  readonly #problems = new Set<string>();

  report(problem: string | undefined): void {
    if (problem && this.#problems.size < MAX_PROBLEMS) this.#problems.add(problem);
  }

  follow(link: Link): void {
    this.report(linkProblem(this.last, link));
    this.last = link;
    this.#records++;
  }

  verdict(signed: SignedHead | undefined, sessions: Verdict['sessions']): Verdict {
    return {
      ok: this.#problems.size === 0,
      records: this.#records,
      head: this.last.hash || null,
      signed: signed ? { seq: signed.seq, signed_at: signed.signed_at, key: fingerprint(signed) } : null,
      sessions,
      problems: [...this.#problems],
    };
  }
}

/** Fails a verdict that was not signed by the key with this fingerprint. */
export function pinKey(verdict: Verdict, key: string | undefined): Verdict {
  if (key === undefined || verdict.signed?.key === key) return verdict;
  return { ...verdict, ok: false, problems: [`The record is not signed by the key ${key}.`, ...verdict.problems] };
}
