import { Command } from 'commander';
import { version } from '../config/package.js';
import { addConnectorList } from './verbs/connector-list.js';
import { addDemo } from './verbs/demo.js';
import { addDoctor } from './verbs/doctor.js';
import { addExclude } from './verbs/exclude.js';
import { addGate } from './verbs/gate.js';
import { addInclude } from './verbs/include.js';
import { addInit } from './verbs/init.js';
import { addKeys } from './verbs/keys.js';
import { addList } from './verbs/list.js';
import { addMigrate } from './verbs/migrate.js';
import { addPast } from './verbs/past.js';
import { addPurge } from './verbs/purge.js';
import { addRecord } from './verbs/record.js';
import { addRemove } from './verbs/remove.js';
import { addRun } from './verbs/run.js';
import { addServe } from './verbs/serve.js';
import { addShow } from './verbs/show.js';
import { addStart } from './verbs/start.js';
import { addStop } from './verbs/stop.js';
import { addUndo } from './verbs/undo.js';
import { addWatch } from './verbs/watch.js';

export function createProgram(): Command {
  const program = new Command('deedglass')
    .description('Records what an agent commits to Postgres, seals it, shows it and undoes it.')
    .version(version)
    .enablePositionalOptions()
    .showHelpAfterError('Add --help to see the options and an example.')
    .exitOverride();

  addDemo(program);

  const connector = program.command('connector').description('set up, list and remove watched databases');
  const postgres = connector.command('postgres').description('set up or remove a Postgres connector');
  addInit(postgres);
  addRemove(postgres);
  addConnectorList(connector);

  const observe = program.command('observe').description('record, show and undo sessions');
  addRun(observe);
  addStart(observe);
  addStop(observe);
  addPast(observe);
  addWatch(observe);
  addList(observe);
  addShow(observe);
  addExclude(observe);
  addInclude(observe);
  addPurge(observe);
  addUndo(observe);

  addRecord(program);
  addServe(program);
  addDoctor(program);
  addGate(program);
  addKeys(program);
  addMigrate(program);

  return program;
}
