import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import t from 'tap';
import { BIN, eventually } from '../support/rig.js';

t.setTimeout(300_000);

await t.test('the demo undoes an agent, rescues a reset, serves the Console and cleans up', async (t) => {
  const demo = spawn(process.execPath, [BIN, 'demo', '--keep'], { stdio: ['ignore', 'pipe', 'inherit'] });
  t.teardown(() => demo.kill());
  let out = '';
  demo.stdout.setEncoding('utf8').on('data', (chunk) => (out += chunk));
  await eventually(() => out.includes('The store:') || demo.exitCode !== null, 280);
  t.match(
    out,
    /Deedglass caught this: one transaction changed 300 rows[^]*Left out 1 transaction[^]*Every row is back/,
  );
  t.match(out, /--rescue-sql[^]*Every row is back, and the seed/);

  const [, address, key] = /Console: +(\S+)\nKey of alice: +(\S+)/.exec(out);
  t.match(await (await fetch(address, { headers: { authorization: `Bearer ${key}` } })).text(), 'tidy up again');
  demo.kill('SIGINT');
  await once(demo, 'exit');
  t.notOk(existsSync(/Settings: +(\S+)/.exec(out)[1]));
});
