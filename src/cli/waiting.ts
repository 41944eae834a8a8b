import { printable } from '../config/wording.js';
import type { BaselineProgress } from '../baseline/frames.js';
import type { Health } from '../store/connectors.js';
import type { Session } from '../store/sessions.js';
import { type Client, sessionPath } from './client.js';
import { withProgress } from './terminal.js';

async function backlog(client: Client): Promise<string> {
  const { formatSize } = await import('../config/units.js');
  const { connectors } = await client.get<{ connectors: Health[] }>('/connectors');
  return `${formatSize(Math.max(0, ...connectors.map((health) => health.lag_bytes)))} of log to go`;
}

async function copyProgress(client: Client, connector: string | undefined): Promise<string | undefined> {
  const { formatSize } = await import('../config/units.js');
  const { copying } = await client.get<{ copying: BaselineProgress[] }>('/observe/baselines');
  const copy = copying.find((one) => one.connector === (connector ?? one.connector));
  return copy && `copying the baseline: ${copy.rows} rows, ${formatSize(copy.bytes)}, at ${printable(copy.table)}`;
}

export function openWithProgress(
  client: Client,
  { connector, label, baseline }: { connector?: string; label?: string; baseline?: boolean },
): Promise<Session> {
  const opening = client.post<Session>('/observe/sessions', {
    connector,
    label,
    baseline: baseline ? undefined : baseline,
  });
  const detail = async () => (await copyProgress(client, connector)) ?? backlog(client);
  return withProgress('Catching up before the session opens', opening, detail);
}

export function closeWithProgress(client: Client, id: string): Promise<Session> {
  const closing = client.post<Session>(sessionPath(id, '/close'));
  return withProgress('Waiting for the decoder to pass the close', closing, () => backlog(client));
}
