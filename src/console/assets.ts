import { readFile } from 'node:fs/promises';
import { Hono } from 'hono';
import { etag } from 'hono/etag';
import { getMimeType } from 'hono/utils/mime';
import { packagePath } from '../config/package.js';

export const STYLESHEETS = ['base.css', 'components.css', 'controls.css', 'session.css'];

/** The only things served without a key, because the sign-in form needs them. */
export const assets = new Hono();

for (const name of [...STYLESHEETS, 'console.js', 'inter.woff2', 'mark.svg']) {
  assets.get(`/${name}`, etag(), async (c) =>
    c.body(await readFile(packagePath('src', 'console', 'assets', name)), 200, {
      'content-type': getMimeType(name) ?? 'application/octet-stream',
      'cache-control': 'no-cache',
    }),
  );
}
