// A throwaway Postgres with Deedglass's home beside it. Tests drive the product through the command line
// (`rig.cli`) or, much faster, through the same API in this process (`rig.client`).
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { createApi } from '../../dist/api/app.js';
import { Client, sessionPath } from '../../dist/cli/client.js';
import { Runtime } from '../../dist/observe/runtime.js';
import { startSandbox } from '../../dist/sandbox/index.js';
import { initConnector } from '../../dist/source/init.js';

export const BIN = path.join(import.meta.dirname, '../../bin/deedglass.js');

/** Limits that no test meets by accident. */
export const ROOMY = { decoder: { max_images_per_tx: 5000000 }, undo: { max_rows: 5000000 } };

/** Polls until `check` gives something truthy, and returns that. */
export async function eventually(check, seconds = 60) {
  for (const deadline = Date.now() + seconds * 1000; Date.now() < deadline; await sleep(25)) {
    const result = await check();
    if (result) return result;
  }
  throw new Error(`Still not true after ${seconds} s: ${check}`);
}

/** The error that a promise rejects with, or undefined. */
export const failureOf = (promise) => promise.then(() => undefined).catch((error) => error);

/** `settings` are the server's. The superuser is `postgres`, and `app` owns the application's tables. */
export async function startRig(t, settings = {}) {
  t.setTimeout(600_000);
  const rig = new Rig(await startSandbox({ settings }));
  t.teardown(() => rig.stop());
  await rig.sql('postgres', `create role app login password '${rig.sandbox.password}'`);
  return rig;
}

export class Rig {
  #runtime;
  #closeRuntime;
  #children = [];
  #databases = 0;

  constructor(sandbox) {
    this.sandbox = sandbox;
    this.home = path.join(sandbox.dir, 'home');
    for (const name of Object.keys(process.env))
      if (/^(PG(?!_BIN)|DEEDGLASS_|FORCE_COLOR|NO_COLOR)/.test(name)) delete process.env[name];
    process.env.DEEDGLASS_HOME = this.home;
    mkdirSync(path.join(this.home, 'connectors'), { recursive: true, mode: 0o700 });
  }

  /** A connection of the test's own, which it must end. */
  async connect(database, role = 'postgres') {
    const client = new pg.Client(this.sandbox.url(database, role));
    client.on('error', () => {});
    await client.connect();
    return client;
  }

  /** The rows of the last statement. Several statements without BEGIN are one transaction. */
  async sql(database, statements, { role, values } = {}) {
    const client = await this.connect(database, role);
    try {
      return [await client.query(statements, values)].flat().at(-1).rows;
    } finally {
      await client.end();
    }
  }

  /** Queries the store as the superuser. Names need `deedglass.` before them. */
  store(statements, values) {
    return this.sql('deedglass', statements, { values });
  }

  /** Newer servers load only the plugins that they list. Returns whether wal2json is installed. */
  async allowWal2json() {
    if ((await this.sql('postgres', "select from pg_settings where name = 'output_plugin_libraries'")).length > 0) {
      await this.sql('postgres', 'alter system set output_plugin_libraries = pgoutput, wal2json');
      await this.sql('postgres', 'select pg_reload_conf()');
    }
    const [{ setting }] = await this.sql('postgres', "select setting from pg_config where name = 'PKGLIBDIR'");
    return this.sandbox.binDir !== undefined && existsSync(`${setting}/wal2json.so`);
  }

  /** Starts a program, to be killed with the rig at the latest. `child.done` gives { code, signal, out, err }. */
  spawn(program, args, { env, input, ...options } = {}) {
    const child = spawn(program, args, { env: { ...process.env, ...env }, ...options });
    this.#children.push(child);
    const output = { out: '', err: '' };
    child.output = output;
    child.stdout?.setEncoding('utf8').on('data', (chunk) => (output.out += chunk));
    child.stderr?.setEncoding('utf8').on('data', (chunk) => (output.err += chunk));
    child.stdin?.on('error', () => {}).end(input);
    child.done = once(child, 'close').then(([code, signal]) => ({ code, signal, ...output }));
    return child;
  }

  /** A Postgres client program such as psql or pgbench. */
  program(name, args, options) {
    return this.spawn(path.join(this.sandbox.binDir ?? '', name), args, options);
  }

  background(args, options) {
    return this.spawn(process.execPath, [BIN, ...args], options);
  }

  cli(args, options) {
    return this.background(args, options).done;
  }

  async json(args, options) {
    const { code, out, err } = await this.cli([...args, '--json'], options);
    if (code !== 0) throw new Error(`deedglass ${args.join(' ')} exited ${code}: ${err}`);
    return JSON.parse(out);
  }

  /** The runtime behind `client()`. Its decoders keep running until `closeRuntime()`. */
  runtime() {
    return (this.#runtime ??= new Promise((resolve, reject) => {
      const closed = deferred();
      const used = Runtime.use((runtime) => (resolve(runtime), closed.promise)).catch(reject);
      this.#closeRuntime = () => (closed.resolve(), used);
    }));
  }

  async closeRuntime() {
    this.#runtime = undefined;
    await this.#closeRuntime?.();
  }

  /** The API in this process, with the connector files in force. */
  async client() {
    const runtime = await this.runtime();
    await runtime.applyConnectorFiles();
    const api = createApi(runtime, { localAdmin: true });
    return new Client((url, init) => api.request(url, init));
  }

  /** A new database of `app`'s, with no connector yet. */
  async database(setup = '', name = `db${++this.#databases}`) {
    await this.sql('postgres', `create database ${name} owner app`);
    await this.sql(name, 'alter schema public owner to app');
    const database = new Watched(this, name);
    if (setup) await database.sql(setup);
    return database;
  }

  /** A new database and its connector. With `t`, its decoder stops and its slot is dropped when that test ends. */
  async watch(t, setup, config = {}, request = {}) {
    const database = await this.database(setup);
    await database.init(config, request);
    t?.teardown(() => database.release());
    return database;
  }

  async stop() {
    for (const child of this.#children) child.kill('SIGKILL');
    await this.closeRuntime();
    await this.sandbox.stop();
  }
}

function deferred() {
  let resolve;
  const promise = new Promise((done) => (resolve = done));
  return { promise, resolve };
}

/** A database, and the connector of the same name. */
class Watched {
  constructor(rig, name, database = name) {
    Object.assign(this, { rig, name, database, url: rig.sandbox.url(database) });
  }

  /** Another connector on the same database, not set up yet. */
  sibling(name) {
    return new Watched(this.rig, name, this.database);
  }

  /** As the tables' owner, unless another role is named. */
  sql(statements, role = 'app') {
    return this.rig.sql(this.database, statements, { role });
  }

  /** Writes the connector's file. It watches public.* unless `config` says otherwise. */
  configure(config = {}) {
    const file = { ...config, witness: { watched_tables: ['public.*'], ...config.witness } };
    writeFileSync(path.join(this.rig.home, 'connectors', `${this.name}.yaml`), JSON.stringify(file));
  }

  /** Without `config`, the file stays as it is. */
  init(config, request = {}) {
    if (config) this.configure(config);
    return initConnector({ name: this.name, url: this.url, dryRun: false, onProgress() {}, ...request });
  }

  /** Stops this process's decoder for the connector. */
  async stopDecoder() {
    const runtime = await this.rig.runtime();
    for (const { id } of await runtime.store.sql`select id from connector where name = ${this.name}`)
      await runtime.release(id);
  }

  async release() {
    await this.stopDecoder();
    await (
      await this.rig.runtime()
    ).store.sql`update connector set removed_at = now() where name = ${this.name}`;
    const drop = `select pg_drop_replication_slot(slot_name) from pg_replication_slots where database = '${this.name}'`;
    await eventually(async () => !(await failureOf(this.rig.sql('postgres', drop))));
  }

  async start(label) {
    return (await this.rig.client()).post('/observe/sessions', { connector: this.name, label });
  }

  /** The sealed session, with all its transactions. */
  async stop({ id }) {
    await (await this.rig.client()).post(sessionPath(id, '/close'));
    return this.show({ id });
  }

  async show({ id }) {
    return (await this.rig.client()).get(sessionPath(id), { transactions: 'all' });
  }

  /**
   * Records a session. A step is one transaction: SQL, `{ other: SQL }` for a writer that is then excluded, or a
   * function.
   */
  async record(...steps) {
    const opened = await this.start();
    const otherXids = [];
    for (const step of steps) {
      if (typeof step === 'function') await step(opened);
      else if (step.other)
        otherXids.push(Number((await this.sql(`${step.other}; select txid_current() as xid`))[0].xid));
      else await this.sql(step);
    }
    const session = await this.stop(opened);
    const transactions = session.transactions.filter(({ xid }) => otherXids.includes(xid)).map(({ id }) => id);
    if (transactions.length === 0) return session;
    await (await this.rig.client()).post(sessionPath(session.id, '/exclude'), { transactions });
    return this.show(session);
  }

  /** Rejects with the planner's refusal. */
  async undoSql({ id }, query) {
    return text(await (await this.rig.client()).stream(sessionPath(id, '/undo.sql'), query));
  }

  /** Prints the undo and runs it as the tables' owner. Rejects with the refusal of either. */
  async undo(session, query) {
    await this.sql(await this.undoSql(session, query));
  }

  /** Every table's rows as sorted text. */
  async contents() {
    const client = await this.rig.connect(this.database);
    try {
      await client.query(
        'set datestyle = iso; set timezone = utc; set extra_float_digits = 3; set intervalstyle = postgres',
      );
      const { rows: tables } = await client.query(`
        select format('%I.%I', nspname, relname) as name from pg_class c join pg_namespace n on n.oid = relnamespace
        where relkind = 'r' and nspname !~ '^(pg_|information_schema$|deedglass)' order by 1`);
      const contents = {};
      for (const { name } of tables) {
        const { rows } = await client.query(`select (whole.*)::text as row from only ${name} whole`);
        contents[name] = rows.map(({ row }) => row).sort();
      }
      return contents;
    } finally {
      await client.end();
    }
  }
}
