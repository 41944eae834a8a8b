-- The watched tables as they were when a session opened. docs/BASELINES.md says what it is for.
CREATE TABLE deedglass.baseline (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  -- Null only inside the transaction that copies it.
  session_id text COLLATE "C" UNIQUE,
  -- What it takes in the store.
  bytes bigint NOT NULL DEFAULT 0,
  -- A list of baseline_definition, in the order they can be created.
  definitions jsonb NOT NULL DEFAULT '[]',
  -- Why pg_dump's definitions are not among them.
  lacking text
);

CREATE TABLE deedglass.baseline_table (
  baseline_id bigint NOT NULL REFERENCES deedglass.baseline ON DELETE CASCADE,
  relid oid NOT NULL,
  name text NOT NULL,
  root text NOT NULL,
  -- Sorts a table before its partitions and children.
  depth int NOT NULL,
  -- A list of baseline_column.
  columns jsonb NOT NULL,
  -- Null for a partitioned table, which holds no rows itself.
  shape_id text COLLATE "C",
  rows bigint NOT NULL,
  -- The refusal, if a change committed during the copy was not recorded in full.
  reason text,
  detail text,
  PRIMARY KEY (baseline_id, relid)
);

-- Each copied row as the image of an insert, then the changes committed between the copy's snapshot and the open.
CREATE TABLE deedglass.baseline_frame (
  baseline_id bigint NOT NULL REFERENCES deedglass.baseline ON DELETE CASCADE,
  relid oid NOT NULL,
  place bigint NOT NULL,
  is_copied boolean NOT NULL,
  images text[] NOT NULL,
  PRIMARY KEY (baseline_id, relid, place)
);

DO $$
BEGIN
  ALTER TABLE deedglass.baseline_frame ALTER images SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
  NULL; -- A server built without lz4 keeps pglz.
END $$;

-- Worked out at the seal: how many rows each TRUNCATE in the window removed, or why that cannot be known.
CREATE TABLE deedglass.baseline_truncate (
  baseline_id bigint NOT NULL REFERENCES deedglass.baseline ON DELETE CASCADE,
  lsn pg_lsn NOT NULL,
  shape_id text COLLATE "C" NOT NULL,
  truncates bigint NOT NULL,
  rows bigint NOT NULL,
  reason text,
  detail text,
  PRIMARY KEY (baseline_id, lsn, shape_id)
);

CREATE TYPE deedglass.baseline_column AS (
  num int, name text, type text, collate_clause text, not_null boolean, default_sql text, generated_sql text
);

-- `address` is the object's type, names and arguments for pg_get_object_address, and `needs` lists ids.
CREATE TYPE deedglass.baseline_definition AS (
  id int, kind text, name text, relid oid, before_rows boolean, needs int[], address jsonb, owner text, statement text
);
