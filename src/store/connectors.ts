import { hash } from 'node:crypto';
import { connectorFilePath, readIfPresent } from '../config/home.js';
import type { Settings } from '../config/settings.js';
import type { Store } from './store.js';

export type Plugin = 'pgoutput' | 'wal2json';

export interface Connector {
  id: number;
  name: string;
  plugin: Plugin;
  system_id: string;
  database: string;
  slot: string;
  publication: string;
  settings: Settings;
  file_digest: string | null;
  /** Null until an init has finished. */
  initialised_tables: unknown;
  revision: number;
  removed_at: Date | null;
}

/** A row of the view `health`. */
export interface Health {
  connector: string;
  database: string;
  plugin: Plugin;
  slot: string;
  decoder_running: boolean;
  faults: string[];
  watched_tables: number;
  last_probe_at: string | null;
  lag_bytes: number;
  retained_wal_bytes: number | null;
  last_stored_at: string | null;
  transactions_stored: number | null;
  changes_stored: number | null;
  store_bytes: number | null;
  open_sessions: number;
  closing_sessions: number;
}

export function listConnectors(store: Store): Promise<Connector[]> {
  return store.sql<Connector[]>`SELECT * FROM connector WHERE removed_at IS NULL ORDER BY name`;
}

/** The named connector, or the only one. */
export function findConnector(store: Store, name: string | undefined): Promise<Connector> {
  return store.value(store.sql`SELECT to_jsonb(find_connector(${name ?? null}))`);
}

export function connectorById(store: Store, id: number): Promise<Connector> {
  return store.value(store.sql`SELECT to_jsonb(c) FROM connector c WHERE id = ${id}`);
}

export function readHealth(store: Store, signal = new AbortController().signal): Promise<Health[]> {
  return store.values(store.sql`SELECT to_json(h) FROM health h ORDER BY connector`.signal(signal));
}

export function fileDigest(text: string): string {
  return hash('sha256', text);
}

/** Puts the connector's file in force if it was edited. A machine without the file leaves the settings alone. */
export async function applyConnectorFile(store: Store, connector: Connector): Promise<void> {
  const file = connectorFilePath(connector.name);
  const text = readIfPresent(file);
  if (text === undefined || fileDigest(text) === connector.file_digest) return;
  const { parseConnectorFile } = await import('../config/connector-file.js');
  const settings = JSON.stringify(parseConnectorFile(text, file));
  await store.sql`SELECT apply_settings(${connector.id}, ${settings}::text::jsonb, ${fileDigest(text)})`;
}
