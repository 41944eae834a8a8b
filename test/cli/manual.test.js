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

function helpOf(command) {
  let help = '';
  command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
  return help;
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
    const undocumented = command.options.map(({ long }) => long).filter((flag) => !manual.includes(flag));
    t.same([helpOf(command).includes(`\n  deedglass ${words.join(' ')}`), undocumented], [true, []], words.join(' '));
  }
});

await t.test("every command in the manual and in the help names a verb and that verb's options", async (t) => {
  const all = verbs(createProgram());
  const examples = [...pages.map(read), ...all.map(({ command }) => helpOf(command))].flatMap((text) =>
    [...text.matchAll(/(?:^ *|`)deedglass (?!head 1`)([a-z][^`#|>\n]*)/gm)].map(([, line]) => line.split(' -- ')[0]),
  );
  const isValid = (line) => {
    const verb = all.find(({ words }) => `${line} `.startsWith(`${words.join(' ')} `));
    return (
      verb && (line.match(/--[a-z-]+/g) ?? []).every((flag) => verb.command.options.some(({ long }) => long === flag))
    );
  };
  t.ok(examples.length > 60);
  t.same(
    examples.filter((line) => !isValid(line)),
    [],
  );
});

await t.test('serve listens on loopback unless told otherwise', async (t) => {
  const { command } = verbs(createProgram()).find(({ words }) => words[0] === 'serve');
  t.same(command.opts().listen, { host: '127.0.0.1', port: 7431 });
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
