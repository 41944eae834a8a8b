import type { Context, MiddlewareHandler } from 'hono';
import { Failure } from '../config/errors.js';
import { authenticate, keyActor } from '../store/keys.js';
import type { Store } from '../store/store.js';
import { type ApiEnv, localActor } from './context.js';

/** The actor behind an admin key. Throws for any other key, and for none. */
export async function adminActor(store: Store, key: string | undefined): Promise<string> {
  const holder = key ? await authenticate(store, key) : undefined;
  if (holder?.role === 'admin') return keyActor(holder);
  if (holder) throw new Failure('forbidden', `${holder.name} is an agent key, and this needs an admin key.`);
  throw new Failure(
    'unauthorized',
    key ? 'The key is unknown or revoked.' : 'This needs an admin key.',
    'Set DEEDGLASS_API_KEY, or send "Authorization: Bearer KEY". "deedglass keys create" makes a key.',
  );
}

export function bearerKey(c: Context): string | undefined {
  return /^Bearer +(.+)$/i.exec(c.req.header('authorization') ?? '')?.[1];
}

/** With `localAdmin`, a request that brings no key at all acts as this process's user. */
export function requireAdmin(localAdmin: boolean): MiddlewareHandler<ApiEnv> {
  return async (c, next) => {
    const header = c.req.header('authorization');
    const key = bearerKey(c);
    c.set('actor', localAdmin && header === undefined ? localActor() : await adminActor(c.var.runtime.store, key));
    c.header('cache-control', 'no-store');
    await next();
  };
}
