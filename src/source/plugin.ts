import { randomBytes } from 'node:crypto';
import { errorCode } from '../config/errors.js';
import type { Admin } from './admin.js';
import type { Setup } from './setup.js';
import { present, type Problem, type Step } from './steps.js';

const NO_SUCH_FILE = '58P01';

/**
 * No catalog lists output plugins, but a temporary slot loads its plugin before it waits for anything. Any other
 * failure has a check of its own.
 */
async function isInstalled(admin: Admin, plugin: string): Promise<boolean> {
  const slot = `deedglass_trial_${randomBytes(4).toString('hex')}`;
  const trial = `SELECT pg_drop_replication_slot(slot_name) FROM pg_create_logical_replication_slot('${slot}', '${plugin}', true)`;
  return admin.sql.unsafe(trial).then(
    () => true,
    (error: unknown) => errorCode(error) !== NO_SUCH_FILE,
  );
}

function changesPlugin({ server, plugin }: Setup): boolean {
  return server.slot !== null && server.slot.plugin !== plugin;
}

export async function pluginProblems(admin: Admin, setup: Setup): Promise<Problem[]> {
  const { server, plugin } = setup;
  const slots = Number(server.settings.max_replication_slots);
  const isWal2json = plugin === 'wal2json';
  return present<Problem>(
    isWal2json &&
      server.slot?.plugin !== plugin &&
      !(await isInstalled(admin, plugin)) && {
        problem: 'wal2json is not installed on the server.',
        fix: `Install it (on Debian, postgresql-${server.major}-wal2json), or use --plugin pgoutput, which is built in.`,
      },
    isWal2json &&
      server.encoding !== 'UTF8' && {
        problem: `The database is ${server.encoding}, and wal2json does not convert its text to UTF-8.`,
        fix: 'Use --plugin pgoutput.',
      },
    changesPlugin(setup) &&
      server.slotCount >= slots && {
        problem: `Changing the plugin needs a spare replication slot for a moment, and all ${slots} are taken.`,
        fix: `ALTER SYSTEM SET max_replication_slots = ${slots + 10}; -- then restart the server`,
      },
  );
}

/** A copy keeps the slot's position, so the new plugin decodes whatever the old one had not delivered. */
export function changePluginSteps(setup: Setup): Step[] {
  const { slot, plugin } = setup;
  const sql = [
    `SELECT pg_copy_logical_replication_slot('${slot}', 'copy_${slot}', true, '${plugin}');`,
    `SELECT pg_drop_replication_slot('${slot}');`,
    `SELECT pg_copy_logical_replication_slot('copy_${slot}', '${slot}', false);`,
    `SELECT pg_drop_replication_slot('copy_${slot}');`,
  ].join(' ');
  return changesPlugin(setup) ? [{ purpose: `change the slot's plugin to ${plugin}`, sql }] : [];
}
