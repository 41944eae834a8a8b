// What a Node team would build: pg-logical-replication feeding jsonb rows in pipelined batches of 5,000.
// Usage: node peer.js SOURCE_URL STORE_URL SLOT PUBLICATION CHANGES
import pg from 'pg';
import { LogicalReplicationService, PgoutputPlugin } from 'pg-logical-replication';

const BATCH = 5000;
const [source, storeUrl, slot, publication, changes] = process.argv.slice(2);
const store = new pg.Client(storeUrl);
await store.connect();
await store.query(`
  drop table if exists changes;
  create table changes (id bigserial primary key, lsn pg_lsn, xid bigint, table_name text, operation text, old jsonb, new jsonb)`);

const service = new LogicalReplicationService(
  { connectionString: source },
  { acknowledge: { auto: false, timeoutSeconds: 10 } },
);
let batch = [];
let seen = 0;
let xid;
let storing = Promise.resolve();

function flush(lsn) {
  const rows = batch;
  batch = [];
  storing = storing.then(async () => {
    await store.query(
      `insert into changes (lsn, xid, table_name, operation, old, new)
       select * from jsonb_to_recordset($1) as c (lsn pg_lsn, xid bigint, table_name text, operation text, old jsonb, new jsonb)`,
      [JSON.stringify(rows)],
    );
    await service.acknowledge(lsn);
  });
}

service.on('data', (lsn, log) => {
  if (log.tag === 'begin') xid = log.xid;
  if (!['insert', 'update', 'delete'].includes(log.tag)) return;
  batch.push({ lsn, xid, table_name: log.relation.name, operation: log.tag, old: log.old, new: log.new });
  const isLast = ++seen === Number(changes);
  if (batch.length === BATCH || isLast) flush(lsn);
  if (isLast) storing.then(() => process.exit(0));
});
await service.subscribe(new PgoutputPlugin({ protoVersion: 1, publicationNames: [publication] }), slot);
