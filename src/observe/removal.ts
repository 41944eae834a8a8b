import { credentials } from '../config/credentials.js';
import { Failure } from '../config/errors.js';
import { adminFor, dismantle, requireWatchedDatabase } from '../source/remove.js';
import type { Connector } from '../store/connectors.js';
import type { Store } from '../store/store.js';
import type { Runtime } from './runtime.js';
import { closeSession } from './sessions.js';

export interface Removal {
  url?: string;
  /** The watched database is gone: leave its server alone. */
  forget: boolean;
  actor: string;
  onProgress: (message: string) => void;
}

async function switchWitness(store: Store, { id }: Connector, enabled: boolean): Promise<void> {
  await store.sql`
    SELECT apply_settings(id, jsonb_set(settings, '{witness,enabled}', to_jsonb(${enabled}::boolean)), file_digest)
    FROM connector WHERE id = ${id}`;
}

/** Seals the connector's open sessions, takes it off the watched server, and keeps its records and its file. */
export async function removeConnector(runtime: Runtime, connector: Connector, removal: Removal): Promise<void> {
  const { store } = runtime;
  if (!removal.forget) {
    const admin = adminFor(connector, removal.url, removal.onProgress);
    try {
      await requireWatchedDatabase(admin, connector).catch((error: unknown) => {
        if (!(error instanceof Failure) || error.kind !== 'unavailable' || removal.url) throw error;
        throw new Failure(
          error.kind,
          error.message,
          "Init's URL is not stored. Pass it again with --url, or set PGUSER and PGPASSWORD.",
        );
      });
      const unsealed = await store.values<string>(store.sql`
        SELECT id FROM session WHERE connector_id = ${connector.id} AND state IN ('open', 'closing')`);
      for (const id of unsealed) await closeSession(runtime, removal.actor, id);
      // Switched off, a running decoder lets go of the slot. A slot that stays must be read again, or it pins WAL.
      await switchWitness(store, connector, false);
      await dismantle(store, admin, connector).catch(async (error: unknown) => {
        await switchWitness(store, connector, connector.settings.witness.enabled).catch(() => undefined);
        throw error;
      });
    } finally {
      await admin.close();
    }
  }
  await store.sql`SELECT retire_connector(${connector.id}, ${removal.actor}, ${!removal.forget})`;
  credentials.witnessUrl(connector.name).forget();
}
