import { createHash, type Hash, hash } from 'node:crypto';

const BLOCK_BYTES = 2 ** 20;

/**
 * A digest of a transaction's images that SQL can recompute in flat memory: each MiB is hashed after the digest so
 * far. Digests are given as one character for each byte.
 */
export class ImageDigest {
  #hash: Hash | undefined;
  #room = BLOCK_BYTES;

  add(bytes: Buffer): void {
    if (bytes.length === 0) return;
    this.#hash ??= createHash('sha256');
    while (bytes.length > this.#room) {
      this.#hash = createHash('sha256').update(this.#hash.update(bytes.subarray(0, this.#room)).digest());
      bytes = bytes.subarray(this.#room);
      this.#room = BLOCK_BYTES;
    }
    this.#hash.update(bytes);
    this.#room -= bytes.length;
  }

  /** The digest so far. More can be added afterwards. */
  peek(): string {
    return this.#hash?.copy().digest('binary') ?? '';
  }

  /** Adds the last bytes. The next ones start another transaction. */
  finish(bytes: Buffer): string {
    // Most transactions are small, and making a Hash costs more than hashing them.
    if (!this.#hash && bytes.length > 0 && bytes.length <= BLOCK_BYTES) return hash('sha256', bytes, 'binary');
    this.add(bytes);
    const digest = this.#hash?.digest('binary') ?? '';
    this.#hash = undefined;
    this.#room = BLOCK_BYTES;
    return digest;
  }
}
