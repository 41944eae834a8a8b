// Installs the package as a stranger would, outside the checkout, from a tarball or from a git URL (the argument `git`). Then runs the
// demo and the README's steps, as a user who is not root. Run it with each Node version that should work.
import { execFileSync } from 'node:child_process';
import { chmodSync, existsSync, mkdirSync, readdirSync } from 'node:fs';
import path from 'node:path';
import t from 'tap';
import { followReadme } from './readme.js';
import { startRig } from './rig.js';

const ROOT = path.join(import.meta.dirname, '../..');
const rig = await startRig(t);
const { dir } = rig.sandbox;
const run = (program, args, cwd) =>
  execFileSync(program, args, { cwd, encoding: 'utf8', stdio: ['ignore', 'pipe', 'inherit'] });
const nobody = (flag) => Number(run('id', [flag, 'nobody']));
const stranger = process.getuid() === 0 ? { uid: nobody('-u'), gid: nobody('-g') } : {};

const [packed] = JSON.parse(run('npm', ['pack', '--json', '--pack-destination', dir], ROOT));
const sources = { tarball: path.join(dir, packed.filename), git: `git+file://${ROOT}` };

await t.test('the package holds only what runs', async (t) => {
  const needed =
    /^(bin\/|dist\/.*\.js$|(migrations|sql)\/.*\.sql$|demo\/|src\/console\/assets\/|package\.json$|README\.md$)/;
  const hasSource = (file) =>
    ['.ts', '.tsx'].some((type) => existsSync(path.join(ROOT, file.replace(/^dist(.*)\.js$/, `src$1${type}`))));
  t.same(
    packed.files.map((file) => file.path).filter((file) => !needed.test(file) || !hasSource(file)),
    [],
  );
});

for (const name of process.argv.length > 2 ? process.argv.slice(2) : ['tarball']) {
  const source = sources[name];
  await t.test(`installed from ${name}, on Node ${process.version}`, async (t) => {
    const folder = path.join(dir, name);
    mkdirSync(folder);
    chmodSync(folder, 0o777);
    run('npm', ['install', '--prefix', folder, '--no-audit', '--no-fund', '--loglevel', 'error', source], folder);
    t.notOk(readdirSync(path.join(folder, 'node_modules')).includes('typescript'));
    const bin = path.join(folder, 'node_modules/.bin');
    const options = { ...stranger, cwd: folder, env: { HOME: folder, DEEDGLASS_HOME: '', XDG_CONFIG_HOME: '' } };
    const demo = await rig.spawn(process.execPath, [path.join(bin, 'deedglass'), 'demo'], options).done;
    t.match(demo, { code: 0, out: /Every row is back/, err: /^$/ });

    const own = await startRig(t);
    const { code, err, before, after } = await followReadme(own, bin, options);
    t.equal(code, 0, "the README's steps work", { err });
    t.same(after, before);
  });
}
