import { existsSync } from 'node:fs';
import pg from 'pg';
import t from 'tap';
import { startSandbox } from '../../dist/sandbox/index.js';

async function query(url, sql) {
  const client = new pg.Client(url);
  await client.connect();
  try {
    return (await client.query(sql)).rows;
  } finally {
    await client.end();
  }
}

const sandbox = await startSandbox({ settings: { cluster_name: String.raw`it's a\b`, max_wal_senders: '7' } });
const url = sandbox.url('postgres');
const show = async (name) => (await query(url, `show ${name}`))[0][name];

t.test('it is ready for logical decoding, with the settings asked for', async (t) => {
  t.equal(await show('wal_level'), 'logical');
  t.equal(await show('server_encoding'), 'UTF8');
  t.not(await show('max_slot_wal_keep_size'), '-1');
  t.equal(await show('max_wal_senders'), '7');
  t.equal(await show('cluster_name'), String.raw`it's a\b`);
  t.equal(Math.floor((await show('server_version_num')) / 10000), sandbox.major);
});

t.test('it lets in only those who have the password', async (t) => {
  await t.rejects(query(url.replace(sandbox.password, 'wrong'), 'select'), { code: '28P01' });
  t.strictSame(await query(url, 'select distinct auth_method from pg_hba_file_rules'), [
    { auth_method: 'scram-sha-256' },
  ]);
  await query(url, `create role "a@b" login password '${sandbox.password}'`);
  t.strictSame(await query(sandbox.url('postgres', 'a@b'), 'select user'), [{ user: 'a@b' }]);
});

for (const mode of ['fast', 'immediate']) {
  t.test(`its data survives a ${mode} shutdown`, { skip: !sandbox.binDir && 'needs local binaries' }, async (t) => {
    await query(url, `create table ${mode} as select 1 as n`);
    await sandbox.shutdown(mode);
    await t.rejects(query(url, 'select'), { code: 'ECONNREFUSED' });
    await sandbox.start();
    t.strictSame(await query(url, `table ${mode}`), [{ n: 1 }]);
  });
}

t.test('stop leaves nothing, and can be repeated', async (t) => {
  await sandbox.stop();
  t.notOk(existsSync(sandbox.dir));
  await t.rejects(query(url, 'select'), { code: 'ECONNREFUSED' });
  await t.resolves(sandbox.stop());
});
