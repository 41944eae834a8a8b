import {
  createPrivateKey,
  createPublicKey,
  generateKeyPairSync,
  hash,
  type KeyObject,
  sign,
  verify,
} from 'node:crypto';
import { credentials } from '../config/credentials.js';
import { Failure } from '../config/errors.js';
import type { Position } from './chain.js';

export interface SignedHead extends Position {
  signed_at: string;
  /** Base64 of the key's SPKI form. */
  public_key: string;
  signature: string;
}

function signedText({ seq, hash, signed_at }: Position & { signed_at: string }): Buffer {
  return Buffer.from(`deedglass head 1\n${seq}\n${hash}\n${signed_at}\n`);
}

export function findSigningKey(): KeyObject | undefined {
  const credential = credentials.signingKey();
  const text = credential.find();
  if (!text) return undefined;
  try {
    const key = createPrivateKey({ key: Buffer.from(text, 'base64'), format: 'der', type: 'pkcs8' });
    if (key.asymmetricKeyType === 'ed25519') return key;
  } catch {
    // The parser's message would not say which key is meant.
  }
  throw new Failure(
    'usage',
    `The signing key (${credential.variable} or ${credential.file}) is not an Ed25519 key.`,
    'Restore it from a backup. It is one line: PKCS #8 in base64.',
  );
}

export function createSigningKey(): KeyObject {
  const { privateKey } = generateKeyPairSync('ed25519');
  credentials.signingKey().save(privateKey.export({ format: 'der', type: 'pkcs8' }).toString('base64'));
  return privateKey;
}

export function publicKeyOf(key: KeyObject): string {
  return createPublicKey(key).export({ format: 'der', type: 'spki' }).toString('base64');
}

export function fingerprint(head: SignedHead): string {
  return `sha256:${hash('sha256', Buffer.from(head.public_key, 'base64'))}`;
}

export function signPosition({ seq, hash }: Position, key: KeyObject): SignedHead {
  const head = { seq, hash, signed_at: new Date().toISOString(), public_key: publicKeyOf(key) };
  return { ...head, signature: sign(null, signedText(head), key).toString('base64') };
}

/** The head that `text` holds, if its signature is good under the key that it names. */
export function parseSignedHead(text: string): SignedHead | undefined {
  try {
    const head = JSON.parse(text) as SignedHead;
    const key = createPublicKey({ key: Buffer.from(head.public_key, 'base64'), format: 'der', type: 'spki' });
    const isGood = verify(null, signedText(head), key, Buffer.from(head.signature, 'base64'));
    return isGood && key.asymmetricKeyType === 'ed25519' && Number.isInteger(head.seq) ? head : undefined;
  } catch {
    return undefined;
  }
}
