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
