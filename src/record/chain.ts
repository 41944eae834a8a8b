import { createHash } from 'node:crypto';

/** A record as it is hashed and exported. */
export interface Link {
  seq: number;
  hash: string;
  entry: string;
}

export type Position = Pick<Link, 'seq' | 'hash'>;

export const CHAIN_START: Position = { seq: 0, hash: '' };

export function chainHash(previousHex: string, content: Buffer | string): string {
  return createHash('sha256').update(previousHex, 'hex').update(content).digest('hex');
}

/** Why `link` cannot follow `previous`, if it cannot. */
export function linkProblem(previous: Position, link: Link): string | undefined {
  if (link.seq !== previous.seq + 1) return `Records are missing before record ${link.seq}.`;
  if (link.hash !== chainHash(previous.hash, link.entry)) return `Record ${link.seq} does not match its hash.`;
  return undefined;
}

/** Why a chain is not the one that was signed, given its hash at the signed head's place. */
export function headProblem(signed: Position, hashThere: string | undefined): string | undefined {
  if (hashThere === signed.hash) return undefined;
  return hashThere === undefined
    ? `The chain was shortened: record ${signed.seq} was signed, and is gone.`
    : `The chain was rewritten: record ${signed.seq} is not the one that was signed.`;
}
