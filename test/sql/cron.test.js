import { existsSync } from 'node:fs';
import path from 'node:path';
import t from 'tap';
import { findBinaries } from '../../dist/sandbox/binaries.js';
import { createLogins, examples, psql } from '../support/psql.js';
import { eventually, startRig } from '../support/rig.js';

const hasPgCron = existsSync(path.join(findBinaries()?.binDir ?? '', '../lib/pg_cron.so'));
const rig = await startRig(
  t,
  hasPgCron ? { shared_preload_libraries: 'pg_cron', 'cron.use_background_workers': 'on' } : {},
);
const db = await rig.watch(undefined, 'create table items (n int)');
await createLogins(rig);

/** Sessions that nothing decodes any more, as they would be after `hours` more. */
async function abandon(count, hours) {
  const ids = [];
  while (ids.length < count) ids.push((await db.start()).id);
  await rig.closeRuntime();
  await rig.store(
    `update deedglass.session set opened_at = opened_at - interval '${hours} hours' where state = 'open'`,
  );
  return ids;
}
const waitLonger = (time) =>
  rig.store(`update deedglass.session set closing_since = closing_since - interval '${time}'`);
const read = async (id) => (await rig.store('select * from deedglass.sessions where id = $1', [id]))[0];

async function runCrontab() {
  const { port, password, binDir } = rig.sandbox;
  const env = { PGHOST: '127.0.0.1', PGPORT: port, PGPASSWORD: password, PATH: `${binDir}:${process.env.PATH}` };
  return rig.spawn('sh', ['-c', examples('crontab')[0].replace('* * * * * ', '')], { env }).done;
}

await t.test('the crontab line closes, flags and seals with no Deedglass process', async (t) => {
  const [id] = await abandon(1, 11);
  t.match(await runCrontab(), { code: 0, out: /^$/, err: /^$/ });
  t.match(await read(id), { state: 'open' });
  await abandon(0, 2);
  await runCrontab();
  const closed = await read(id);
  t.match(closed, { state: 'closing', note: /max_session \(12:00:00\)/ });
  t.equal(closed.closed_at - closed.opened_at, 12 * 3600_000);
  await runCrontab();
  t.match(await read(id), { state: 'closing' }, 'the one probe so far is the opening one');
  await waitLonger('31 seconds');
  await runCrontab();
  t.has(await read(id), { state: 'closing', flags: ['decoder_behind'] });
  await waitLonger('10 minutes');
  await runCrontab();
  t.has(await read(id), { state: 'sealed', flags: ['decoder_behind', 'incomplete'] });
});

await t.test('concurrent callers seal each session once', async (t) => {
  const ids = await abandon(8, 0);
  await rig.store("select deedglass.close_session(id) from deedglass.sessions where state = 'open'");
  await waitLonger('11 minutes');
  const callers = await Promise.all(Array.from({ length: 4 }, () => rig.connect('deedglass', 'janitor')));
  t.teardown(() => Promise.all(callers.map((caller) => caller.end())));
  const results = await Promise.all(
    callers.map((caller) => caller.query('select deedglass.seal_stale_sessions() as n')),
  );
  t.equal(
    results.reduce((sum, { rows }) => sum + rows[0].n, 0),
    8,
  );
  const seals = await rig.store('select session_id from deedglass.records where session_id = any ($1)', [ids]);
  t.same(seals.map((seal) => seal.session_id).sort(), ids.sort());
  t.same(await rig.store('select problems from deedglass.verify_record()'), [{ problems: [] }]);
});

await t.test('pg_cron does the same', { skip: !hasPgCron && 'this server has no pg_cron' }, async (t) => {
  const [id] = await abandon(1, 0);
  await rig.store('select deedglass.close_session($1)', [id]);
  await waitLonger('11 minutes');
  // The manual's jobs, run at the next start and not at the next minute.
  const jobs = examples('sql')
    .find((example) => example.includes('cron.schedule'))
    .replaceAll('* * * * *', '@reboot');
  t.equal((await psql(rig, 'postgres', `create extension pg_cron; ${jobs}`, 'postgres')).err, '');
  await rig.sandbox.shutdown('fast');
  await rig.sandbox.start();
  const finished = "select username, status from cron.job_run_details where status in ('succeeded', 'failed')";
  await eventually(async () => (await rig.sql('postgres', finished)).length === 2);
  t.same(await rig.sql('postgres', finished), Array(2).fill({ username: 'janitor', status: 'succeeded' }));
  t.match(await read(id), { state: 'sealed' });
});
