import { execFileSync, spawnSync } from 'node:child_process';
import { chmodSync, chownSync, mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import path from 'node:path';
import t from 'tap';
import { eventually, startRig } from '../support/rig.js';

const rig = await startRig(t);
const { sandbox } = rig;
const [{ data_directory: data }] = await rig.sql('postgres', 'show data_directory');
const serverUser = { uid: statSync(data).uid, gid: statSync(data).gid };
const sockets = path.join(sandbox.dir, 'sockets');
mkdirSync(sockets);
chownSync(sockets, serverUser.uid, serverUser.gid);

function makeCertificates() {
  const openssl = (line) => execFileSync('openssl', line.split(' '), { cwd: sandbox.dir, stdio: 'pipe' });
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2';
  for (const ca of ['ca', 'other-ca']) openssl(`${request} -subj /CN=${ca} -keyout ${ca}.key -out ${ca}.crt`);
  openssl(
    `${request} -subj /CN=db -CA ca.crt -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -keyout ${data}/server.key -out ${data}/server.crt`,
  );
  chownSync(`${data}/server.key`, serverUser.uid, serverUser.gid);
  chmodSync(`${data}/server.key`, 0o600);
}
makeCertificates();
await rig.sql('postgres', 'alter system set ssl = on');
await rig.sql('postgres', `alter system set unix_socket_directories = '${sockets}'`);
await rig.sql('postgres', `create role "${userInfo().username}" login superuser`).catch(() => {});
// As Debian ships it: the socket knows people by their OS user.
writeFileSync(
  `${data}/pg_hba.conf`,
  'local all postgres scram-sha-256\nlocal all all peer\nhost all all 127.0.0.1/32 scram-sha-256\n',
);
await sandbox.shutdown('fast');
await sandbox.start();

let homes = 0;
/** Each case is another machine: a home of its own beside the same server and store. */
function machine() {
  const env = { DEEDGLASS_HOME: path.join(sandbox.dir, `home${++homes}`) };
  return (args, options) => rig.cli(args, { ...options, env: { ...env, ...options?.env } });
}
const init = (db, url) => ['connector', 'postgres', 'init', '--name', db.name, ...(url ? ['--url', url] : [])];
const newDatabase = () => rig.database('create table notes (id serial primary key)');

async function records(t, cli, db) {
  const insert = [path.join(sandbox.binDir, 'psql'), db.url, '-c', 'insert into notes default values'];
  t.match(await cli(['observe', 'run', '--connector', db.name, ...insert]), {
    code: 0,
    err: /1 row change in 1 transaction/,
  });
}

await t.test('a password with odd characters, in a URL and in PG variables; and a second machine', async (t) => {
  const db = await newDatabase();
  const password = `p@ss/w:rd #?%41 é'"\\`;
  await rig.sql('postgres', `create role odd login superuser password $p$${password}$p$`);
  const [first, second] = [machine(), machine()];
  t.match(
    await first(init(db, `postgres://odd:${encodeURIComponent(password)}@127.0.0.1:${sandbox.port}/${db.name}`)),
    { code: 0 },
  );
  const env = { PGHOST: '127.0.0.1', PGPORT: sandbox.port, PGUSER: 'odd', PGPASSWORD: password, PGDATABASE: db.name };
  t.match(await second(init(db), { env }), { code: 0 });
  await records(t, first, db);
  await records(t, second, db);
  t.equal(JSON.parse((await first(['observe', 'list', '--json'])).out).length, 2);
});

await t.test('a Unix socket with peer authentication', async (t) => {
  const [cli, db] = [machine(), await newDatabase()];
  t.match(await cli(init(db, `postgres:///${db.name}?host=${sockets}&port=${sandbox.port}`)), { code: 0 });
  await records(t, cli, db);
});

await t.test('a Unix socket with passwords', async (t) => {
  writeFileSync(`${data}/pg_hba.conf`, 'local all all scram-sha-256\nhost all all 127.0.0.1/32 scram-sha-256\n');
  await rig.sql('postgres', 'select pg_reload_conf()');
  const [cli, db] = [machine(), await newDatabase()];
  t.match(
    await cli(init(db, `postgres://postgres:${sandbox.password}@/${db.name}?host=${sockets}&port=${sandbox.port}`)),
    { code: 0, out: sockets },
  );
  await records(t, cli, db);
});

await t.test('TLS with verify-full and a private CA, in both drivers', async (t) => {
  const [cli, db] = [machine(), await newDatabase()];
  const here = { cwd: sandbox.dir };
  const refused = { code: 1, err: /sslrootcert/ };
  t.match(await cli(init(db, `${db.url}?sslmode=verify-full&sslrootcert=other-ca.crt`), here), refused);
  t.match(
    await cli(init(db, `${db.url.replace('127.0.0.1', 'localhost')}?sslmode=verify-full&sslrootcert=ca.crt`), here),
    refused,
  );
  t.match(await cli(init(db, `${db.url}?sslmode=verify-full&sslrootcert=ca.crt`), here), { code: 0 });
  await records(t, cli, db);
  const plain = `select count(*) filter (where not ssl), count(*) filter (where backend_type = 'walsender')
                 from pg_stat_ssl join pg_stat_activity using (pid) where application_name = 'deedglass'`;
  const during = await cli([
    'observe',
    'run',
    '--connector',
    db.name,
    path.join(sandbox.binDir, 'psql'),
    db.url,
    '-Atc',
    plain,
  ]);
  t.equal(during.out, '0|1\n');
});

const hasPgBouncer = !spawnSync('pgbouncer', ['--version']).error;
await t.test('PgBouncer in the way is named', { skip: !hasPgBouncer && 'pgbouncer is not on the PATH' }, async (t) => {
  const db = await newDatabase();
  const file = path.join(sockets, 'pgbouncer.ini');
  const pool = `* = host=127.0.0.1 port=${sandbox.port} user=postgres password=${sandbox.password}`;
  writeFileSync(
    file,
    `[databases]\n${pool}\n[pgbouncer]\nunix_socket_dir = ${sockets}\nlisten_port = 6432\nauth_type = any\n`,
  );
  const bouncer = rig.spawn('pgbouncer', [file], serverUser);
  await eventually(() => bouncer.output.err.includes('process up'));
  const url = `postgres://postgres@/${db.name}?host=${sockets}&port=6432`;
  t.match(await machine()(init(db, url)), { code: 1, err: /PgBouncer[^]*directly/ });
  t.notMatch(readFileSync(path.join(sandbox.dir, 'postgres.log'), 'utf8'), `deedglass_${db.name}`);
});
