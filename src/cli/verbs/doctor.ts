import type { Command } from 'commander';
import { FAILURES } from '../../config/errors.js';
import { plural } from '../../config/wording.js';
import type { Finding, Level } from '../../source/doctor/findings.js';
import { addVerb, type JsonOption } from '../options.js';
import { type Colours, printableLines, printResult } from '../terminal.js';

const PAINT = { ok: 'green', note: 'dim', warning: 'yellow', problem: 'red' } as const;
const INDENT = ' '.repeat(11);

function count(findings: Finding[], level: Level): number {
  return findings.filter((finding) => finding.level === level).length;
}

function render({ findings }: { findings: Finding[] }, c: Colours): string {
  const indented = (text: string) => printableLines(text).replaceAll('\n', `\n${INDENT}`);
  const lines = findings.flatMap(({ level, connector, message, fix }, place) => [
    ...(findings[place - 1]?.connector === connector ? [] : [c.bold(connector ?? 'Deedglass')]),
    `  ${c[PAINT[level]](level.padEnd(7))}  ${indented(message)}`,
    ...(fix === null ? [] : [INDENT + c.dim(indented(fix))]),
  ]);
  const totals = (['problem', 'warning'] as const).map((level) => plural(count(findings, level), level));
  return [...lines, `${totals.join(', ')}.`].join('\n');
}

export function addDoctor(parent: Command): void {
  addVerb(
    parent,
    'doctor',
    'check slots, WAL, coverage and the store; exit 1 on a problem',
    'doctor',
    'doctor --quiet --strict',
  )
    .option('--strict', 'exit 1 on a warning too')
    .option('--quiet', 'print only problems and warnings, and nothing when it exits 0')
    .action(async (options: JsonOption & { strict?: boolean; quiet?: boolean }) => {
      const all = await (await import('../../source/doctor/index.js')).examine();
      const ok = count(all, 'problem') + (options.strict ? count(all, 'warning') : 0) === 0;
      if (!ok) process.exitCode = FAILURES.failed.exitCode;
      if (ok && options.quiet) return;
      const findings = all.filter(({ level }) => !options.quiet || level === 'warning' || level === 'problem');
      await printResult({ ok, findings }, options, render);
    });
}
