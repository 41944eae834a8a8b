import { readFileSync } from 'node:fs';

/** Runs a script through psql, which stops at the first error. `out` is unaligned and has no headers. */
export async function psql(rig, role, script, database = 'deedglass') {
  const args = ['-XqAt', '-v', 'ON_ERROR_STOP=1', '-v', 'VERBOSITY=verbose', rig.sandbox.url(database, role)];
  const { code, out, err } = await rig.program('psql', args, { input: script, cwd: rig.sandbox.dir }).done;
  return { code, out: out.trim(), err };
}

export const SQL_MANUAL = readFileSync(new URL('../../docs/SQL.md', import.meta.url), 'utf8');

/** The manual's examples in one language, in order. */
export function examples(language) {
  return [...SQL_MANUAL.matchAll(new RegExp(`^\`\`\`${language}\n(.*?)^\`\`\``, 'gms'))].map((match) => match[1]);
}

/** The manual's two logins, and a reader. */
export async function createLogins(rig) {
  const logins = ['dba', 'janitor', 'analyst'].map(
    (name) => `create role ${name} login password '${rig.sandbox.password}';`,
  );
  await rig.store(`${logins.join('')} grant deedglass_reader to analyst; ${examples('sql')[0]}`);
}
