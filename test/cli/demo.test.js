import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { promisify } from 'node:util';
import t from 'tap';
import { BIN } from '../support/rig.js';

t.setTimeout(300_000);

await t.test('the demo catches the agent, undoes it and cleans up', async (t) => {
  const { stdout } = await promisify(execFile)(process.execPath, [BIN, 'demo']);
  t.match(
    stdout,
    /Deedglass caught this: one transaction changed 300 rows[^]*Left out 1 transaction[^]*Every row is back/,
  );
  t.notOk(existsSync(/Settings: +(\S+)/.exec(stdout)[1]));
});
