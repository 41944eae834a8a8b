import type { Duplex } from 'node:stream';
import type { Submittable } from 'pg';

// The published types stop at from() and to().
declare module 'pg-copy-streams' {
  export type CopyBothQueryStream = Duplex & Submittable;
  export function both(command: string, options: object): CopyBothQueryStream;
}
