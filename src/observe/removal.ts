import { credentials } from '../config/credentials.js';
import { Failure } from '../config/errors.js';
import { adminFor, dismantle } from '../source/remove.js';
import type { Connector } from '../store/connectors.js';
import type { Runtime } from './runtime.js';
import { closeSession } from './sessions.js';

export interface Removal {
  url?: string;
  /** The watched database is gone: leave its server alone. */
  forget: boolean;
  actor: string;
  onProgress: (message: string) => void;
}

/** Seals the connector's open sessions, takes it off the watched server, and keeps its records and its file. */
export async function removeConnector(runtime: Runtime, connector: Connector, removal: Removal): Promise<void> {
  const { store } = runtime;
  if (!removal.forget) {
    const admin = adminFor(connector, removal.url, removal.onProgress);
    try {
      await admin.serverFacts().catch((error: unknown) => {
        if (!(error instanceof Failure) || removal.url) throw error;
        throw new Failure(
          error.kind,
          error.message,
          "Init's URL is not stored. Pass it again with --url, or set PGUSER and PGPASSWORD.",
        );
      });
      const unsealed = await store.values<string>(store.sql`
        SELECT id FROM session WHERE connector_id = ${connector.id} AND state IN ('open', 'closing')`);
      for (const id of unsealed) await closeSession(runtime, removal.actor, id);
      await dismantle(store, admin, connector);
    } finally {
      await admin.close();
    }
  }
  await store.sql`SELECT retire_connector(${connector.id}, ${removal.actor}, ${!removal.forget})`;
  credentials.witnessUrl(connector.name).forget();
}
