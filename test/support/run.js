// Runs each test file under plain node and adds up their TAP. The tap command would load its coverage
// hooks into every file and, through NODE_OPTIONS, into every process that a test starts.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, statSync } from 'node:fs';
import path from 'node:path';
import { Parser } from 'tap-parser';

const JOBS = Number(process.env.TAP_JOBS || 2);
const TIMEOUT_SECONDS = Number(process.env.TAP_TIMEOUT || 600);
const total = { passed: 0, failed: 0, skipped: 0 };

function testFiles(target) {
  if (!statSync(target).isDirectory()) return [target];
  const names = readdirSync(target, { recursive: true }).filter((name) => name.endsWith('.test.js'));
  return names.sort().map((name) => path.join(target, name));
}

async function run(file) {
  const started = performance.now();
  const child = spawn(process.execPath, [file], {
    env: { ...process.env, TAP_TIMEOUT: String(TIMEOUT_SECONDS) },
    stdio: ['ignore', 'pipe', 'pipe'],
    // For a file too stuck for tap's own timeout to end it.
    timeout: (TIMEOUT_SECONDS + 30) * 1000,
    killSignal: 'SIGKILL',
  });
  const output = [];
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => output.push(chunk));
  const counts = { passed: 0, failed: 0, skipped: 0 };
  const parser = child.stdout.pipe(new Parser());
  parser.on('result', ({ ok, skip, todo }) => counts[skip || todo ? 'skipped' : ok ? 'passed' : 'failed']++);

  const [[code, signal], [results]] = await Promise.all([once(child, 'close'), once(parser, 'complete')]);
  // A crash, a broken plan or a file without tests fails, though no assertion did.
  if (code !== 0 || !results.ok || output.length === 0) counts.failed ||= 1;
  for (const key of Object.keys(total)) total[key] += counts[key];

  const seconds = ((performance.now() - started) / 1000).toFixed(1);
  if (counts.failed) console.log(`${Buffer.concat(output)}\nFAIL ${file} (${signal ?? `exit ${code}`}, ${seconds} s)`);
  else console.log(`ok   ${file} (${counts.passed}, ${seconds} s)`);
}

const targets = process.argv.slice(2);
const queue = (targets.length > 0 ? targets : ['test']).flatMap(testFiles);
await Promise.all(
  Array.from({ length: JOBS }, async () => {
    while (queue.length > 0) await run(queue.shift());
  }),
);
console.log(`${total.passed} passed, ${total.failed} failed${total.skipped ? `, ${total.skipped} skipped` : ''}`);
process.exitCode = total.failed === 0 && total.passed > 0 ? 0 : 1;
