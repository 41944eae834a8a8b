import type { Health } from '../store/connectors.js';
import type { Session } from '../store/sessions.js';
import { type Client, sessionPath } from './client.js';
import { withProgress } from './terminal.js';

async function backlog(client: Client): Promise<string> {
  const { formatSize } = await import('../config/units.js');
  const { connectors } = await client.get<{ connectors: Health[] }>('/connectors');
  return `${formatSize(Math.max(0, ...connectors.map((health) => health.lag_bytes)))} of log to go`;
}

export function openWithProgress(client: Client, request: { connector?: string; label?: string }): Promise<Session> {
  const opening = client.post<Session>('/observe/sessions', { connector: request.connector, label: request.label });
  return withProgress('Catching up before the session opens', opening, () => backlog(client));
}

export function closeWithProgress(client: Client, id: string): Promise<Session> {
  const closing = client.post<Session>(sessionPath(id, '/close'));
  return withProgress('Waiting for the decoder to pass the close', closing, () => backlog(client));
}
