import { existsSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import path from 'node:path';
import t from 'tap';
import { createProgram } from '../../dist/cli/program.js';
import { followReadme } from '../support/readme.js';
import { BIN, startRig } from '../support/rig.js';

const ROOT = path.join(import.meta.dirname, '../..');
const pages = ['README.md', ...readdirSync(path.join(ROOT, 'docs')).map((name) => `docs/${name}`)].filter((name) =>
  name.endsWith('.md'),
);
const read = (page) => readFileSync(path.join(ROOT, page), 'utf8');

function verbs(command, words = []) {
  if (command.commands.length === 0) return [{ words, command }];
  return command.commands.flatMap((child) => verbs(child, [...words, child.name()]));
}

await t.test("the README's steps work", async (t) => {
  const rig = await startRig(t);
  symlinkSync(BIN, path.join(rig.home, 'deedglass'));
  const { code, out, before, after } = await followReadme(rig, rig.home, { cwd: rig.sandbox.dir });
  t.equal(code, 0);
  t.match(out, /DELETE 2[^]*- public\.orders id=1[^]*COMMIT/);
  t.same(after, before);
});

await t.test('every verb has an example in its help, and every option is in the manual', async (t) => {
  const manual = pages.map(read).join('\n');
  for (const { words, command } of verbs(createProgram())) {
    let help = '';
    command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
    const undocumented = command.options.map(({ long }) => long).filter((flag) => !manual.includes(flag));
    t.same([help.includes(`\n  deedglass ${words.join(' ')}`), undocumented], [true, []], words.join(' '));
  }
});

await t.test('every link in the manual leads somewhere', async (t) => {
  const targets = pages.flatMap((page) =>
    [...read(page).matchAll(/\]\((?!http)([^)#]+)/g)].map(([, link]) => path.join(ROOT, path.dirname(page), link)),
  );
  t.ok(targets.length > 20);
  t.same(
    targets.filter((target) => !existsSync(target)),
    [],
  );
});
