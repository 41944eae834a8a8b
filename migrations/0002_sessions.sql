CREATE TABLE deedglass.record (
  seq bigint PRIMARY KEY,
  kind text NOT NULL,
  session_id text,
  -- The exact JSON text that was hashed.
  entry text NOT NULL,
  hash bytea NOT NULL
);
CREATE INDEX record_session ON deedglass.record (session_id, seq);

CREATE TABLE deedglass.session (
  id text COLLATE "C" PRIMARY KEY,
  seq bigint GENERATED ALWAYS AS IDENTITY UNIQUE,
  connector_id int NOT NULL REFERENCES deedglass.connector,
  label text,
  state text NOT NULL DEFAULT 'open' CHECK (state IN ('open', 'closing', 'sealed', 'undoing', 'undone')),
  opened_by text NOT NULL,
  closed_by text,
  note text,
  made_afterwards boolean NOT NULL DEFAULT false,
  -- Times are the watched server's, except closing_since and sealed_at.
  opened_at timestamptz NOT NULL,
  closed_at timestamptz,
  closing_since timestamptz,
  sealed_at timestamptz,
  -- An edge is either its probe's fence, or a time that lies inside the two probes.
  opened_by_time boolean NOT NULL,
  closed_by_time boolean NOT NULL DEFAULT false,
  open_probe pg_lsn NOT NULL,
  close_probe pg_lsn,
  -- Commit LSNs from from_lsn up to, but not including, to_lsn. The seal pins both.
  from_lsn pg_lsn NOT NULL,
  to_lsn pg_lsn NOT NULL DEFAULT 'FFFFFFFF/FFFFFFFF',
  flags text[] NOT NULL DEFAULT '{}',
  -- The record that holds the seal, and a copy of its body.
  record_seq bigint,
  summary jsonb,
  frames text NOT NULL DEFAULT 'held' CHECK (frames IN ('held', 'expired', 'purged')),
  -- How many rows of `exclusion` went with the frames.
  dropped_exclusions bigint NOT NULL DEFAULT 0,
  -- The session that was closed under a running command, and that this one takes over from.
  continues text COLLATE "C" UNIQUE
);
CREATE INDEX session_unsettled ON deedglass.session (connector_id)
  WHERE state IN ('open', 'closing') OR 'incomplete' = ANY (flags);
CREATE INDEX session_by_close ON deedglass.session (connector_id, closed_at);
CREATE INDEX session_caught ON deedglass.session (seq) WHERE 'caught' = ANY (flags);
CREATE INDEX session_holding ON deedglass.session (connector_id, least(open_probe, from_lsn)) WHERE frames = 'held';

CREATE TABLE deedglass.exclusion (
  session_id text COLLATE "C" NOT NULL,
  lsn pg_lsn NOT NULL,
  PRIMARY KEY (session_id, lsn)
);

-- Sorts changes in the order they were made.
CREATE TYPE deedglass.change_order AS (frame_lsn pg_lsn, frame_ordinal bigint, place bigint);
