import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import t from 'tap';
import { credentials } from '../../dist/config/credentials.js';
import { connectorFilePath } from '../../dist/config/home.js';

t.test('the home is DEEDGLASS_HOME, else under XDG_CONFIG_HOME, else under ~/.config', async (t) => {
  const fileWith = (env) => (Object.assign(process.env, env), connectorFilePath('pg-demo'));
  t.equal(fileWith({ DEEDGLASS_HOME: '/a', XDG_CONFIG_HOME: '/b', HOME: '/c' }), '/a/connectors/pg-demo.yaml');
  t.equal(fileWith({ DEEDGLASS_HOME: '' }), '/b/deedglass/connectors/pg-demo.yaml');
  t.equal(fileWith({ XDG_CONFIG_HOME: '' }), '/c/.config/deedglass/connectors/pg-demo.yaml');
});

t.test('a variable replaces each credential, unless it is empty', async (t) => {
  const home = (process.env.DEEDGLASS_HOME = mkdtempSync(path.join(tmpdir(), 'deedglass-')));
  t.teardown(() => rmSync(home, { recursive: true }));
  for (const [variable, credential] of Object.entries({
    DEEDGLASS_STORE_URL: credentials.storeUrl(),
    DEEDGLASS_SIGNING_KEY: credentials.signingKey(),
    DEEDGLASS_WITNESS_URL_PG_DEMO: credentials.witnessUrl('pg-demo'),
    DEEDGLASS_DIGEST_KEY_PG_DEMO: credentials.digestKey('pg-demo'),
  })) {
    const readWith = (value) => ((process.env[variable] = value), credential.read());
    t.throws(() => readWith(''), { kind: 'usage', hint: variable });
    credential.save('saved');
    t.same([readWith(''), readWith('given')], ['saved', 'given'], variable);
  }
});
