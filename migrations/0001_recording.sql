-- Tables are private: users read the views in sql/. Every large table's key starts with the connector.

CREATE TABLE deedglass.store (
  only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
  migrations int NOT NULL,
  program text NOT NULL
);

CREATE TABLE deedglass.connector (
  id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  name text NOT NULL,
  plugin text NOT NULL CHECK (plugin IN ('pgoutput', 'wal2json')),
  system_id text NOT NULL,
  database text NOT NULL,
  slot text NOT NULL,
  publication text NOT NULL,
  settings jsonb NOT NULL,
  file_digest text,
  -- The table list that init last acted on. Null until an init has finished.
  initialised_tables jsonb,
  -- The value of witness.attribution that init last acted on.
  initialised_attribution jsonb NOT NULL DEFAULT 'false',
  -- Grows whenever a running decoder has to read its tables and settings again.
  revision int NOT NULL DEFAULT 1,
  removed_at timestamptz
);
CREATE UNIQUE INDEX connector_name ON deedglass.connector (name) WHERE removed_at IS NULL;

-- Every transaction whose commit LSN is below `lsn` has been stored.
CREATE TABLE deedglass.progress (
  connector_id int PRIMARY KEY REFERENCES deedglass.connector,
  lsn pg_lsn NOT NULL,
  timeline int,
  moved_at timestamptz NOT NULL DEFAULT clock_timestamp(),
  transactions bigint NOT NULL DEFAULT 0,
  changes bigint NOT NULL DEFAULT 0,
  bytes bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 20);

-- A stretch of the log that the slot did not deliver. Open-ended until there is a working slot again.
CREATE TABLE deedglass.gap (
  connector_id int NOT NULL REFERENCES deedglass.connector,
  from_lsn pg_lsn NOT NULL,
  to_lsn pg_lsn,
  cause text NOT NULL
);
CREATE UNIQUE INDEX gap_open ON deedglass.gap (connector_id) WHERE to_lsn IS NULL;

-- A table, partitioned table or partition as init saw it. Rows outlive coverage: the backlog may still name them.
CREATE TABLE deedglass.watched_table (
  connector_id int NOT NULL REFERENCES deedglass.connector,
  relid oid NOT NULL,
  schema_name text NOT NULL,
  table_name text NOT NULL,
  name text NOT NULL,
  root text NOT NULL,
  -- Its own quoted name, and those of the tables it is a partition or a child of.
  lineage text[] NOT NULL,
  columns text[] NOT NULL,
  generated text[] NOT NULL,
  -- Its primary key, which names a row in a diff.
  key text[] NOT NULL,
  sensitive text[] NOT NULL DEFAULT '{}',
  -- What followed REPLICA IDENTITY before the first init. Null for a partitioned table.
  original_identity text,
  covered boolean NOT NULL DEFAULT true,
  PRIMARY KEY (connector_id, relid)
);
CREATE INDEX watched_table_name ON deedglass.watched_table (connector_id, name);

-- What probes read from the watched database's catalog, kept once for each distinct content.
CREATE TABLE deedglass.catalog (
  digest text PRIMARY KEY,
  body jsonb NOT NULL
);

CREATE TABLE deedglass.probe (
  connector_id int NOT NULL,
  lsn pg_lsn NOT NULL,
  at timestamptz NOT NULL,
  snapshot pg_snapshot NOT NULL,
  catalog text NOT NULL REFERENCES deedglass.catalog,
  unwatched text NOT NULL REFERENCES deedglass.catalog,
  -- The watched server's clock is ahead of the store's by something between these two.
  least_skew interval NOT NULL,
  most_skew interval NOT NULL,
  retained_wal bigint,
  PRIMARY KEY (connector_id, lsn)
);
CREATE INDEX probe_time ON deedglass.probe (connector_id, at);

-- The columns that a table's images have. The id is a digest of the other columns.
CREATE TABLE deedglass.shape (
  id text COLLATE "C" PRIMARY KEY,
  table_name text NOT NULL,
  root text NOT NULL,
  columns text[] NOT NULL,
  digested text[] NOT NULL,
  -- The log gave no complete old row.
  partial boolean NOT NULL,
  -- Columns where wal2json left it open which held NULL and which NaN or an infinity. Such a shape is also `partial`.
  inexact text[]
);

CREATE TABLE deedglass.tx (
  lsn pg_lsn NOT NULL,
  committed_at timestamptz NOT NULL,
  xid bigint NOT NULL,
  changes bigint NOT NULL,
  kept bigint NOT NULL,
  connector_id int NOT NULL,
  truncates boolean NOT NULL,
  shapes text[] COLLATE "C" NOT NULL,
  -- Inserts, updates, deletes and truncates, for each of `shapes` in turn.
  counts bigint[] NOT NULL,
  digest bytea NOT NULL,
  -- Null where every image was kept, because it then equals `digest`.
  images_digest bytea,
  -- The Gate's action that claimed it.
  action_id text,
  -- From its stamp. The role is '' if attribution was on and there was no stamp, and null if it was off.
  role text,
  application text,
  PRIMARY KEY (connector_id, lsn)
);

-- About 64 KB of consecutive changes. docs/RECORD.md gives the format of an image.
CREATE TABLE deedglass.frame (
  connector_id int NOT NULL,
  first_lsn pg_lsn NOT NULL,
  last_lsn pg_lsn NOT NULL,
  -- The last change's place in its transaction, from 1.
  last_ordinal bigint NOT NULL,
  lsns pg_lsn[] NOT NULL,
  images text[] NOT NULL,
  PRIMARY KEY (connector_id, last_lsn, last_ordinal)
);

DO $$
BEGIN
  ALTER TABLE deedglass.frame ALTER lsns SET COMPRESSION lz4, ALTER images SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
  NULL; -- A server built without lz4 keeps pglz.
END $$;

-- One table of a catalog document. sql/watched/probe.sql fills it.
CREATE TYPE deedglass.catalog_table AS (
  relid oid, name text, root oid, root_name text, known boolean, covered boolean, partitioned boolean,
  filenode oid, version text, attachment text, published oid, filtered boolean, full_images boolean,
  hides_rows boolean, forces_row_security boolean, columns_ever int, types text, definition text,
  columns jsonb, uniques jsonb, inbound jsonb, triggers jsonb, rules jsonb,
  -- Only under wal2json, which knows a table by its name and so misses what is written while its schema has another.
  schema_version text
);
