// The Console on a real socket, and Chromium to look at it.
import { existsSync } from 'node:fs';
import path from 'node:path';
import { chromium } from 'playwright-core';
import { startServer } from '../../dist/serve/server.js';
import { createKey } from '../../dist/store/keys.js';

/** Serves the rig's store, and makes keys for the admins ana and ben and the agent bot. */
export async function serve(t, rig) {
  const runtime = await rig.runtime();
  const server = await startServer(runtime, { host: '127.0.0.1', port: 0 });
  t.teardown(server.close);
  const key = async (name, role = 'admin') => (await createKey(runtime.store, 'test', { name, role })).key;
  return { url: server.url, key, ana: await key('ana'), ben: await key('ben'), bot: await key('bot', 'agent') };
}

export function launchChromium() {
  const executablePath = ['chromium', 'chromium-browser', 'google-chrome']
    .flatMap((name) => process.env.PATH.split(path.delimiter).map((folder) => path.join(folder, name)))
    .find((file) => existsSync(file));
  if (!executablePath)
    throw new Error('Chromium is not on the PATH. Install it, for example with "apt-get install chromium".');
  return chromium.launch({ executablePath });
}

/** A signed-in tab. Whatever a page must never do is collected in `page.faults`. */
export async function signIn(browser, url, key, options = {}) {
  const page = await (await browser.newContext({ baseURL: url, ...options })).newPage();
  page.setDefaultTimeout(30_000);
  page.faults = [];
  await page.route(
    (address) => address.origin !== url,
    (route) => {
      page.faults.push(`request to ${route.request().url()}`);
      return route.abort();
    },
  );
  page.on('pageerror', (error) => page.faults.push(error.message));
  page.on('dialog', (dialog) => (page.faults.push(`dialog ${dialog.message()}`), dialog.dismiss()));
  page.on('console', (message) => /Content.Security.Policy/i.test(message.text()) && page.faults.push(message.text()));
  await page.goto('/');
  await page.getByLabel('Admin key').fill(key);
  await page.keyboard.press('Enter');
  await page.getByRole('heading', { name: 'Overview' }).waitFor();
  return page;
}
