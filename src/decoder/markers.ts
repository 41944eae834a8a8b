import { createHmac, randomBytes } from 'node:crypto';
import type { Store } from '../store/store.js';
import type { Batcher } from './batcher.js';

/** The prefix of the logical message with which the Gate's transaction begins. */
export const MARKER_PREFIX = 'deedglass.gate';
const NONCE_LENGTH = 64;
export const MARKER_LENGTH = NONCE_LENGTH + 64;

/** A marker is a nonce, signed for one xid. The signature only spares the ledger forged ones: the ledger decides. */
export class Markers {
  private constructor(
    private readonly store: Store,
    private readonly key: Buffer,
  ) {}

  static async load(store: Store): Promise<Markers> {
    return new Markers(store, await store.value(store.sql`SELECT key FROM marker_key`));
  }

  create(xid: number): string {
    return this.#sign(randomBytes(NONCE_LENGTH / 2).toString('hex'), xid);
  }

  /** Tells the batcher which action, if any, its marker belongs to. The stream must wait for a returned promise. */
  resolve(connectorId: number, batcher: Batcher): Promise<void> | undefined {
    const { store } = this;
    const { content = '', xid = 0 } = batcher.marker ?? {};
    batcher.marker = undefined;
    if (content !== this.#sign(content.slice(0, NONCE_LENGTH), xid)) return undefined;
    return store
      .value<string | null>(store.sql`SELECT claim_transaction(${connectorId}, ${xid}, ${Buffer.from(content)})`)
      .then((action) => {
        if (action) batcher.claim(action);
      });
  }

  #sign(nonce: string, xid: number): string {
    return nonce + createHmac('sha256', this.key).update(`${xid} ${nonce}`).digest('hex');
  }
}
