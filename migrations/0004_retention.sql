-- Kept apart from `progress`, whose row the decoder must never wait for.
CREATE TABLE deedglass.retention (
  connector_id int PRIMARY KEY REFERENCES deedglass.connector,
  -- No transaction, probe or gap from here on has been dropped.
  retained_from pg_lsn NOT NULL,
  -- How much of progress.bytes has been dropped.
  freed_bytes bigint NOT NULL
) WITH (fillfactor = 20);

CREATE INDEX tx_with_action ON deedglass.tx (connector_id, committed_at) WHERE action_id IS NOT NULL;
