CREATE TABLE deedglass.api_key (
  -- SHA-256 of the key. A key has 256 random bits, so a slow hash would add nothing.
  hash bytea PRIMARY KEY,
  name text NOT NULL,
  role text NOT NULL CHECK (role IN ('admin', 'agent')),
  created_by text NOT NULL,
  created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
  revoked_at timestamptz
);
CREATE UNIQUE INDEX api_key_name ON deedglass.api_key (name) WHERE revoked_at IS NULL;

-- The Gate's ledger: one row for each undo that was asked for.
CREATE TABLE deedglass.action (
  id text COLLATE "C" PRIMARY KEY,
  seq int GENERATED ALWAYS AS IDENTITY UNIQUE,
  session_id text COLLATE "C" NOT NULL REFERENCES deedglass.session,
  connector_id int NOT NULL REFERENCES deedglass.connector,
  state text NOT NULL DEFAULT 'pending' CHECK (state IN ('pending', 'running', 'done', 'failed', 'rejected', 'unknown')),
  reason text NOT NULL,
  options jsonb NOT NULL,
  plan_digest text NOT NULL,
  footprint jsonb NOT NULL,
  -- Whether it leaves some of the session's included changes in place.
  partial boolean NOT NULL,
  requested_by text NOT NULL,
  requested_at timestamptz NOT NULL DEFAULT clock_timestamp(),
  -- Who countersigned or rejected it.
  decided_by text,
  decided_at timestamptz,
  -- Its transaction on the watched database, which commits after from_lsn if it commits at all.
  xid xid8,
  marker_hash bytea,
  from_lsn pg_lsn,
  skipped bigint NOT NULL DEFAULT 0,
  -- The watched server answered the COMMIT, or a decoder has seen the marker.
  committed boolean NOT NULL DEFAULT false,
  finished_at timestamptz,
  -- The record of how it ended, and a copy of what that record adds.
  record_seq bigint,
  outcome jsonb
);
CREATE UNIQUE INDEX action_unfinished ON deedglass.action (session_id) WHERE state IN ('pending', 'running');
CREATE INDEX action_session ON deedglass.action (session_id, seq);
CREATE UNIQUE INDEX tx_action ON deedglass.tx (action_id) WHERE action_id IS NOT NULL;

-- The plan of a running action, kept so that any process can give the verdict. Emptied when the action ends.
CREATE TABLE deedglass.action_target (
  action_seq int NOT NULL,
  id int NOT NULL,
  name text NOT NULL,
  columns text[] NOT NULL,
  digested text[] NOT NULL,
  key int[],
  only_updates boolean NOT NULL,
  PRIMARY KEY (action_seq, id)
);

CREATE TABLE deedglass.action_row (
  action_seq int NOT NULL,
  n bigint NOT NULL,
  target int NOT NULL,
  checked int[],
  now text[],
  back text[]
);
CREATE INDEX action_row_action ON deedglass.action_row (action_seq);

-- Signs markers, so that a decoder can pass over forged ones without asking the ledger.
CREATE TABLE deedglass.marker_key (
  only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
  key bytea NOT NULL
);
INSERT INTO deedglass.marker_key (key) VALUES (uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()));
