import { readFileSync } from 'node:fs';
import { startSandbox } from '../../dist/sandbox/index.js';
import { Rig } from '../support/rig.js';

export const ROUNDS = Number(process.env.BENCH_ROUNDS || 3);

export function percentile(values, share) {
  return values.toSorted((a, b) => a - b)[Math.min(values.length - 1, Math.floor(values.length * share))];
}

export const median = (values) => percentile(values, 0.5);

/** In seconds. */
export async function time(work) {
  const started = performance.now();
  await work();
  return (performance.now() - started) / 1000;
}

export async function medianTime(work, rounds = ROUNDS) {
  const times = [];
  for (let round = 0; round < rounds; round++) times.push(await time(() => work(round)));
  return median(times);
}

export const duration = (seconds) =>
  seconds < 1 ? `${(seconds * 1000).toFixed(seconds < 0.01 ? 1 : 0)} ms` : `${seconds.toFixed(2)} s`;
export const megabytes = (bytes) => `${Math.round(bytes / 2 ** 20)} MB`;
export const ratio = (one, other) => `${(one / other).toFixed(1)}×`;

export function report(what, ...figures) {
  console.log(`  ${what.padEnd(62)} ${figures.join('   ')}`);
}

/** A child process that has to succeed. */
export async function succeed(child) {
  const { code, out, err } = await child.done;
  if (code !== 0) throw new Error(`${child.spawnargs.slice(1).join(' ')} exited ${code}: ${err}`);
  return out;
}

export const timeCommand = (rig, ...args) => time(() => succeed(rig.background(args)));

/** The most private memory, in bytes, that any of `pids()` holds while `work` runs. Linux only. */
export async function peakMemory(pids, work) {
  let peak = 0;
  const anonymous = (pid) => {
    try {
      return Number(/RssAnon:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1] ?? 0) * 1024;
    } catch {
      return 0;
    }
  };
  const timer = setInterval(() => (peak = Math.max(peak, ...pids().map(anonymous))), 50);
  await work().finally(() => clearInterval(timer));
  return peak;
}

/** A server that syncs to disk, with Postgres's defaults except for room for WAL. */
export async function withRig(work) {
  const rig = new Rig(
    await startSandbox({ settings: { fsync: 'on', max_wal_size: '8GB', max_slot_wal_keep_size: '40GB' } }),
  );
  try {
    await rig.sql('postgres', `create role app login password '${rig.sandbox.password}'`);
    await rig.allowWal2json();
    return await work(rig);
  } finally {
    await rig.stop();
  }
}
