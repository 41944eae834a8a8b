// Follows the README's own-database steps with whichever `deedglass` is in `binFolder`.
import { readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';

const README = path.join(import.meta.dirname, '../../README.md');

/** Gives the shell's result, and the tables before and after. `options` go to spawn. */
export async function followReadme(rig, binFolder, { env, ...options }) {
  const steps = /## On your own database[^]*?```sh\n([^]*?)```/.exec(readFileSync(README, 'utf8'))[1];
  const db = await rig.database(
    "create table orders (id int primary key, status text); insert into orders values (1, 'paid'), (2, 'paid')",
  );
  const before = await db.contents();
  writeFileSync(path.join(options.cwd, 'agent.sh'), `#!/bin/sh\npsql "$OWNER_URL" -c 'delete from orders'\n`, {
    mode: 0o755,
  });
  const PATH = [binFolder, rig.sandbox.binDir, path.dirname(process.execPath), process.env.PATH].join(path.delimiter);
  const urls = { ADMIN_URL: db.url, OWNER_URL: rig.sandbox.url(db.name, 'app') };
  const result = await rig.spawn('sh', ['-ec', steps], { ...options, env: { PATH, ...urls, ...env } }).done;
  return { ...result, before, after: await db.contents() };
}
