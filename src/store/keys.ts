import { hash, randomBytes } from 'node:crypto';
import type { Store } from './store.js';

export const ROLES = ['admin', 'agent'] as const;
export type Role = (typeof ROLES)[number];

export interface KeyHolder {
  name: string;
  role: Role;
}

export interface KeyInfo extends KeyHolder {
  created_by: string;
  created_at: string;
  revoked_at: string | null;
}

/** The only time that the key itself is seen. */
export interface NewKey extends KeyInfo {
  key: string;
}

function keyHash(key: string): Buffer {
  return hash('sha256', key, 'buffer');
}

/** How the record names the holder of a key. */
export function keyActor({ name }: KeyHolder): string {
  return `key:${name}`;
}

/** Who holds the key, unless it is unknown or revoked. */
export async function authenticate(store: Store, key: string): Promise<KeyHolder | undefined> {
  const [holder] = await store.sql<KeyHolder[]>`
    SELECT name, role FROM api_key WHERE hash = ${keyHash(key)} AND revoked_at IS NULL`;
  return holder;
}

export async function createKey(store: Store, actor: string, { name, role }: KeyHolder): Promise<NewKey> {
  const key = `dgk_${randomBytes(32).toString('hex')}`;
  const info = await store.value<KeyInfo>(store.sql`SELECT create_key(${name}, ${role}, ${keyHash(key)}, ${actor})`);
  return { ...info, key };
}

export function listKeys(store: Store): Promise<KeyInfo[]> {
  return store.values(store.sql`SELECT key_json(k) FROM api_key k ORDER BY revoked_at IS NOT NULL, name, created_at`);
}

export function revokeKey(store: Store, actor: string, name: string): Promise<KeyInfo> {
  return store.value(store.sql`SELECT revoke_key(${name}, ${actor})`);
}
