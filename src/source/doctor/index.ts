import { describeConnection } from '../../config/connection.js';
import { parseConnectorFile } from '../../config/connector-file.js';
import { credentials } from '../../config/credentials.js';
import { Failure } from '../../config/errors.js';
import { connectorFilePath, readIfPresent } from '../../config/home.js';
import { version } from '../../config/package.js';
import { applyConnectorFile, type Connector, connectorById, listConnectors } from '../../store/connectors.js';
import { Store } from '../../store/store.js';
import { Admin } from '../admin.js';
import { Prober } from '../probe.js';
import { witnessConnection } from '../witness.js';
import { checkBaseline } from './baseline.js';
import { checkPermissions, localConnectorNames } from './files.js';
import { Checklist, type Finding } from './findings.js';
import { checkRecording } from './recording.js';
import { checkWatched } from './watched.js';

const PATIENCE_MS = 30_000;

/** Cron must get an answer from a server that never gives one. */
async function inTime<T>(server: string, work: Promise<T>): Promise<T> {
  const problem = `${server} did not answer within ${PATIENCE_MS / 1000} seconds.`;
  const late = new Failure('unavailable', problem, 'Check its locks, its disk and the network.');
  let timer: NodeJS.Timeout | undefined;
  const deadline = new Promise<never>((_, reject) => (timer = setTimeout(reject, PATIENCE_MS, late)));
  return Promise.race([work, deadline]).finally(() => {
    clearTimeout(timer);
  });
}

function onStore<T>(list: Checklist, check: string, store: Store, work: Promise<T>): Promise<T | undefined> {
  return list.attempt(check, () =>
    inTime('The store', work).catch((error: unknown) => {
      throw store.explain(error);
    }),
  );
}

async function examineWatched(list: Checklist, name: string, connector?: Connector): Promise<void> {
  const file = connectorFilePath(name);
  const settings =
    connector?.settings ?? (await list.attempt('settings', () => parseConnectorFile(readIfPresent(file) ?? '', file)));
  await list.attempt('server', async () => {
    const watched = new Admin(witnessConnection(name), () => undefined);
    const checks = checkWatched(list, watched, name, connector, settings).then(
      () => connector && checkBaseline(list, watched, connector),
    );
    await inTime('The watched server', checks).finally(() => watched.close());
  });
}

async function probe(store: Store, connector: Connector): Promise<string> {
  const prober = new Prober(store, connector);
  return inTime('The probe', prober.probe()).finally(() => prober.close());
}

async function examineConnector(store: Store, listed: Connector): Promise<Finding[]> {
  const { id, name } = listed;
  const list = new Checklist(name);
  await onStore(list, 'settings', store, applyConnectorFile(store, listed));
  const connector = (await onStore(list, 'store', store, connectorById(store, id))) ?? listed;
  const { witness } = connector.settings;
  if (witness.enabled && witness.observe.enabled)
    await onStore(list, 'settings', store, store.sql`SELECT require_observing(c) FROM connector c WHERE id = ${id}`);
  if (!witness.enabled) {
    const fix = 'Set it to true, or remove the connector.';
    list.add('warning', 'settings', 'witness.enabled is false: nothing reads the slot, which still holds WAL.', fix);
  }
  await list.attempt('credentials', () => credentials.digestKey(name).read());
  const [fence] = await Promise.all([
    list.attempt('server', () => probe(store, connector)),
    examineWatched(list, name, connector),
  ]);
  await onStore(list, 'store', store, checkRecording(list, store, connector, fence));
  return list.findings;
}

async function examineWithoutStore(name: string): Promise<Finding[]> {
  const list = new Checklist(name);
  // A removed connector keeps its file.
  if (credentials.witnessUrl(name).find()) await examineWatched(list, name);
  return list.findings;
}

async function checkStore(list: Checklist, store: Store): Promise<Connector[]> {
  await store.requireCurrent();
  const postgres = await store.value<string>(store.sql`SELECT split_part(current_setting('server_version'), ' ', 1)`);
  list.add('ok', 'store', `The store is in ${describeConnection(store.connection)}, on Postgres ${postgres}.`);
  const connectors = await listConnectors(store);
  if (connectors.length === 0)
    list.add('warning', 'store', 'There is no connector.', 'Run "deedglass connector postgres init".');
  return connectors;
}

/** Checks this machine, the store and each watched database. Whichever of them is down, it checks the rest. */
export async function examine(): Promise<Finding[]> {
  const list = new Checklist(null);
  list.add('ok', 'versions', `Deedglass ${version} on Node ${process.versions.node}.`);
  await list.attempt('permissions', () => {
    checkPermissions(list);
  });
  const store = await list.attempt('store', () => new Store());
  try {
    const connectors = store && (await onStore(list, 'store', store, checkStore(list, store)));
    const ofConnectors = connectors
      ? connectors.map((connector) => examineConnector(store, connector))
      : localConnectorNames().map(examineWithoutStore);
    return [list.findings, ...(await Promise.all(ofConnectors))].flat();
  } finally {
    await store?.close();
  }
}
