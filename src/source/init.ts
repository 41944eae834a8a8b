import { randomBytes } from 'node:crypto';
import { type Connection, describeConnection, formatConnection, parseConnection } from '../config/connection.js';
import { parseConnectorFile } from '../config/connector-file.js';
import { credentials } from '../config/credentials.js';
import { Failure } from '../config/errors.js';
import { connectorFilePath, readIfPresent, writePrivate } from '../config/home.js';
import type { TableName } from '../config/settings.js';
import { starterFile } from '../config/starter-file.js';
import { fileDigest, type Plugin } from '../store/connectors.js';
import { migrateStore } from '../store/migrate.js';
import { Store } from '../store/store.js';
import { Admin } from './admin.js';
import { planAttribution } from './attribution.js';
import { planBaseline, suitsBaseline } from './baseline-setup.js';
import { needsSuperuserForLogin, setupProblems } from './checks.js';
import { pluginProblems } from './plugin.js';
import { Prober } from './probe.js';
import { restoreIdentitySteps } from './remove.js';
import { leaves, needsSlot, type Setup, setupSteps, slotName } from './setup.js';
import { chooseLogin, placeForLogins, type Problem, type Step } from './steps.js';
import { findExisting, planStore, type StorePlan } from './store-setup.js';

export interface InitRequest {
  name: string;
  url?: string;
  storeUrl?: string;
  /** Used only when the connector has no file yet. */
  tables?: TableName[];
  plugin?: Plugin;
  walLimit?: number | 'none';
  dryRun: boolean;
  onProgress: (message: string) => void;
}

export interface InitResult {
  connector: string;
  database: string;
  tables: string[];
  file: string;
  wrote_file: boolean;
  store: string;
  baseline: boolean;
  baseline_notes: string[];
  /** With a dry run, what would have been run. */
  sql?: string;
}

function refuse(problems: Problem[]): never {
  const lines = new Set(problems.map(({ problem, fix }) => `- ${problem}\n    ${fix}`));
  throw new Failure(
    problems.some((problem) => problem.isUsage) ? 'usage' : 'failed',
    `Init cannot go ahead, and has changed nothing.\n${[...lines].join('\n')}`,
    'Then run the same command again.',
  );
}

function printSteps(store: StorePlan, watched: Admin, steps: Step[]): string {
  const section = (connection: Connection, list: Step[]) =>
    list.length === 0
      ? []
      : [
          `-- In ${JSON.stringify(describeConnection(connection))}:`,
          ...list.map(({ sql }) => sql.replace(/'SCRAM-[^']+'/, "'(generated)'")),
        ];
  return [
    ...section(store.admin.connection, store.steps),
    "-- Then the store's tables and functions, as by: deedglass migrate",
    ...section(watched.connection, steps),
  ].join('\n');
}

/** The store learns of the connector first, so that whatever fails later can be resumed or removed. */
async function carryOut(setup: Setup, fileText: string, watched: Admin, plan: StorePlan): Promise<void> {
  const { name, slot, plugin, server } = setup;
  credentials.storeUrl().save(formatConnection(plan.login));
  credentials.witnessUrl(name).save(formatConnection(setup.login));
  if (!credentials.digestKey(name).find()) credentials.digestKey(name).save(randomBytes(32).toString('base64url'));
  await plan.admin.run(plan.steps);
  await migrateStore(plan.login);
  const store = new Store(plan.login);
  try {
    const facts = { name, plugin, slot, publication: slot, system_id: server.systemId, database: server.database };
    const id = await store.value<number>(store.sql`
      SELECT register_connector(${JSON.stringify(facts)}::text::jsonb, ${JSON.stringify(setup.tables)}::text::jsonb,
                                ${JSON.stringify(setup.settings)}::text::jsonb, ${fileDigest(fileText)})`);
    // The gap makes a running decoder let go of the old slot.
    if (needsSlot(setup))
      await store.sql`SELECT open_gap(${id}, 'init replaced the replication slot'), wake_decoder(${id})`;
    await watched.run(setupSteps(setup));
    const dropped = server.publication?.tables.filter((table) => !setup.tables.some((kept) => kept.name === table));
    await watched.run(await restoreIdentitySteps(store, watched, id, slot, dropped ?? []));
    const slotLsn = (await watched.serverFacts(slot)).slot?.lsn ?? null;
    await store.sql`SELECT finish_init(${id}, ${slotLsn})`;
    const prober = new Prober(store, { id, name, slot, publication: slot });
    await prober.probe().finally(() => prober.close());
  } catch (error) {
    throw store.explain(error);
  } finally {
    await store.close();
  }
}

/** Checks everything, then does whatever is not done yet. */
export async function initConnector(request: InitRequest): Promise<InitResult> {
  const { name, onProgress } = request;
  const file = connectorFilePath(name);
  const savedText = readIfPresent(file);
  const wanted = request.tables ?? [{ schema: 'public', table: null }];
  const saved = savedText === undefined ? undefined : parseConnectorFile(savedText, file);
  if (savedText !== undefined && request.tables) onProgress(`${file} exists, so its witness.watched_tables is used.`);

  const watched = new Admin(parseConnection(request.url, '--url', process.env), onProgress);
  const storeAdmin = request.storeUrl
    ? new Admin(parseConnection(request.storeUrl, '--store-url'), onProgress)
    : watched;
  try {
    const slot = slotName(name);
    const server = await watched.serverFacts(slot, slot);
    const fileText =
      savedText ??
      starterFile({ tables: wanted, baseline: await suitsBaseline(watched, wanted, server.role.isSuperuser) });
    const settings = saved ?? parseConnectorFile(fileText, file);
    const store = await planStore(name, watched, storeAdmin);
    const existing = await findExisting(name, store);
    // Read after the stored position, which a running decoder keeps moving.
    server.lsn = (await watched.serverFacts()).lsn;
    const tables = await watched.tableFacts(settings.witness.watched_tables, slot);
    const setup: Setup = {
      name,
      slot,
      plugin: request.plugin ?? existing?.plugin ?? 'pgoutput',
      settings,
      walLimit: request.walLimit,
      login: chooseLogin(credentials.witnessUrl(name), slot, placeForLogins(watched.connection, server)),
      server,
      tables,
      attribution: await planAttribution(watched, server, slot, settings.witness.attribution, tables),
      existing,
    };
    const baseline = await planBaseline(watched, setup);
    setup.baselineSteps = baseline.steps;
    const problems = [
      ...setupProblems(setup),
      ...(await pluginProblems(watched, setup)),
      ...setup.attribution.problems,
      ...baseline.problems,
      ...store.problems,
    ];
    // The statement that a superuser is asked to run has to fit the password that the next init finds.
    if (needsSuperuserForLogin(setup) && !request.dryRun)
      credentials.witnessUrl(name).save(formatConnection(setup.login));
    if (problems.length > 0) refuse(problems);
    for (const warning of setup.attribution.warnings) onProgress(warning);

    const result = {
      connector: name,
      database: server.database,
      tables: [...new Set(leaves(setup).map((table) => table.root))],
      file,
      wrote_file: savedText === undefined && !request.dryRun,
      store: describeConnection(store.login),
      baseline: settings.witness.observe.baseline,
      baseline_notes: baseline.notes,
    };
    if (request.dryRun) return { ...result, sql: printSteps(store, watched, setupSteps(setup)) };
    if (result.wrote_file) writePrivate(file, fileText);
    await carryOut(setup, fileText, watched, store);
    return result;
  } finally {
    await Promise.all([watched.close(), storeAdmin.close()]);
  }
}
