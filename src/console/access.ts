import type { MiddlewareHandler } from 'hono';
import { deleteCookie, getCookie, setCookie } from 'hono/cookie';
import { timingSafeEqual } from 'hono/utils/buffer';
import { adminActor, bearerKey } from '../api/auth.js';
import { Failure } from '../config/errors.js';
import { type ConsoleContext, type ConsoleEnv, formValue } from './context.js';
import { SIGN_IN_SECONDS } from './sign-ins.js';

export const COOKIE = 'deedglass_sign_in';

const isReading = (c: ConsoleContext) => c.req.method === 'GET' || c.req.method === 'HEAD';

function forgery(): Failure {
  return new Failure(
    'forbidden',
    'This form did not come from the Console, or is from an earlier sign-in.',
    'Nothing was changed. Load the page again and retry.',
  );
}

/** SameSite is not enough: another port of this host counts as the same site, and an agent may serve pages there. */
export const refuseOtherOrigins: MiddlewareHandler<ConsoleEnv> = async (c, next) => {
  const [site, origin] = [c.req.header('sec-fetch-site'), c.req.header('origin')];
  const isForeign = site
    ? site !== 'same-origin'
    : origin && origin.replace(/^https?:\/\//, '') !== new URL(c.req.url).host;
  if (isForeign && !isReading(c)) throw forgery();
  await next();
};

/** Lets in an admin, by the sign-in's cookie or by a Bearer key. */
export const requireSignIn: MiddlewareHandler<ConsoleEnv> = async (c, next) => {
  const bearer = bearerKey(c);
  const signIn = bearer ? undefined : c.var.signIns.find(getCookie(c, COOKIE));
  const actor = await adminActor(c.var.runtime.store, bearer ?? signIn?.key);
  c.set('actor', actor);
  c.set('csrf', signIn?.csrf);
  if (signIn && !isReading(c) && !(await timingSafeEqual(signIn.csrf, await formValue(c, 'csrf')))) throw forgery();
  await next();
};

export async function signIn(c: ConsoleContext, key: string): Promise<void> {
  await adminActor(c.var.runtime.store, key);
  c.var.signIns.end(getCookie(c, COOKIE));
  setCookie(c, COOKIE, c.var.signIns.start(key), {
    httpOnly: true,
    sameSite: 'Strict',
    maxAge: SIGN_IN_SECONDS,
    // The browser's own view of the address, which is right behind a proxy too.
    secure: (c.req.header('origin') ?? c.req.url).startsWith('https:'),
  });
}

export function signOut(c: ConsoleContext): void {
  c.var.signIns.end(deleteCookie(c, COOKIE));
}
