import { randomBytes } from 'node:crypto';
import { findBinaries } from './binaries.js';
import { startInDocker } from './docker.js';
import { fetchBinaries } from './fetch.js';
import { startLocal } from './local.js';
import type { Sandbox, Server, ServerOptions } from './types.js';

export type { Sandbox } from './types.js';

const SETTINGS = {
  wal_level: 'logical',
  max_slot_wal_keep_size: '8GB',
  max_replication_slots: '100',
  max_wal_senders: '50',
  max_connections: '200',
  password_encryption: 'scram-sha-256',
  timezone: 'UTC',
  // The data need not outlive the machine, and still survives a crash of Postgres.
  fsync: 'off',
};

/** Starts a throwaway Postgres. `settings` are lines of postgresql.conf, and override the defaults. */
export async function startSandbox({ settings }: { settings?: Record<string, string> } = {}): Promise<Sandbox> {
  const password = randomBytes(18).toString('hex');
  const server = await startServer({ password, settings: { ...SETTINGS, ...settings } });
  const url = (database: string, role = 'postgres') =>
    `postgres://${encodeURIComponent(role)}:${password}@127.0.0.1:${server.port}/${encodeURIComponent(database)}`;
  return { ...server, password, url };
}

async function startServer(options: ServerOptions): Promise<Server> {
  const binaries = findBinaries();
  if (binaries) return startLocal(binaries, options);
  return (await startInDocker(options)) ?? startLocal(fetchBinaries(), options);
}
