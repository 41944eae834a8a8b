import { readFileSync } from 'node:fs';
import { openPool, parseConnection } from '../../config/connection.js';
import { packagePath } from '../../config/package.js';
import { startSandbox } from '../../sandbox/index.js';
import { playCarelessAgent } from './careless-agent.js';
import { keepRunning } from './keep-running.js';
import { playSchemaReset } from './schema-reset.js';
import { Stage } from './stage.js';

const demoFile = (name: string) => readFileSync(packagePath('demo', name), 'utf8');

async function openShop(stage: Stage): Promise<void> {
  const { sandbox } = stage;
  stage.scene(`A small shop on a throwaway Postgres ${sandbox.major}. One command has Deedglass watch it.`);
  const superuser = openPool(parseConnection(sandbox.url('postgres'), 'The sandbox'), {});
  await superuser.unsafe(`CREATE ROLE shop LOGIN PASSWORD '${sandbox.password}'`);
  await superuser`CREATE DATABASE shop OWNER shop`;
  await superuser.end();
  // Before Postgres 15 the database's owner does not own this schema, and could not reset it.
  const admin = openPool(parseConnection(sandbox.url('shop'), 'The sandbox'), {});
  await admin`ALTER SCHEMA public OWNER TO shop`.finally(() => admin.end());
  await stage.runScript(demoFile('shop.sql') + demoFile('shop-rows.sql'));
  await stage.watchShop();
}

export async function playDemo(keep: boolean): Promise<void> {
  const stage = new Stage(await startSandbox());
  try {
    await openShop(stage);
    await playCarelessAgent(stage);
    await playSchemaReset(stage);
    stage.scene('All of it is sealed in a signed hash chain.');
    await stage.show(['record', 'verify']);
    if (keep) await keepRunning(stage);
  } finally {
    await stage.shop.end({ timeout: 1 });
    await stage.sandbox.stop();
  }
}
