import { createHash, type Hash } from 'node:crypto';
import type { GrowingBuffer } from './copy-rows.js';

const BLOCK_BYTES = 2 ** 20;

/**
 * A digest of a transaction's images that SQL can recompute in flat memory. The images that start in the same MiB
 * of the transaction are one block, and each block is hashed after the digest so far.
 */
export class ImageDigest {
  #hash: Hash | undefined;
  #total = 0;
  #block = 0;
  /** The images in the buffer that are counted but not hashed yet. Hashing them in one call is much faster. */
  #from = 0;
  #to = 0;

  constructor(private readonly images: GrowingBuffer) {}

  /** Adds the image that ends the buffer. */
  add(start: number): void {
    const block = Math.floor(this.#total / BLOCK_BYTES);
    if (block !== this.#block) {
      this.#block = block;
      this.#hash = createHash('sha256').update(this.#current().digest());
    }
    if (this.#from === this.#to) this.#from = start;
    this.#to = this.images.length;
    this.#total += this.#to - start;
  }

  /** Must be called before any counted image leaves the buffer. */
  catchUp(): void {
    if (this.#to > this.#from)
      (this.#hash ??= createHash('sha256')).update(this.images.bytes.subarray(this.#from, this.#to));
    this.#from = this.#to = 0;
  }

  /** The digest of the images so far, one character for each byte. More can be added afterwards. */
  peek(): string {
    return this.#total === 0 ? '' : this.#current().copy().digest('binary');
  }

  /** The digest of all the images. The next one added starts another transaction. */
  finish(): string {
    const digest = this.#current().digest('binary');
    this.#hash = undefined;
    this.#total = this.#block = 0;
    return digest;
  }

  #current(): Hash {
    this.catchUp();
    return (this.#hash ??= createHash('sha256'));
  }
}
