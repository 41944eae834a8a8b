-- One decoder for each connector: it holds this lock on the connection that writes.
CREATE OR REPLACE FUNCTION try_lock_decoder(id int) RETURNS boolean LANGUAGE sql
RETURN pg_try_advisory_lock(hashtext('deedglass.decoder'), id);

CREATE OR REPLACE FUNCTION unlock_decoder(id int) RETURNS boolean LANGUAGE sql
RETURN pg_advisory_unlock(hashtext('deedglass.decoder'), id);

CREATE OR REPLACE FUNCTION lock_holders(lock_name text, id int) RETURNS SETOF int LANGUAGE sql AS $$
  SELECT pid FROM pg_locks
  WHERE locktype = 'advisory' AND granted AND classid = hashtext(lock_name)::oid AND objid = id::oid
    AND objsubid = 2 AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
$$;

CREATE OR REPLACE FUNCTION decoder_pid(id int) RETURNS int LANGUAGE sql
RETURN (SELECT min(pid) FROM lock_holders('deedglass.decoder', id) AS pid);

-- Daemons share a second lock, so that standing by writes nothing and a command's decoder still sees them.
CREATE OR REPLACE FUNCTION announce_daemon(id int) RETURNS void LANGUAGE sql
RETURN pg_advisory_lock_shared(hashtext('deedglass.daemon'), id);

CREATE OR REPLACE FUNCTION waiting_daemon(id int) RETURNS int LANGUAGE sql
RETURN (SELECT max(pid) FROM lock_holders('deedglass.daemon', id) AS pid);

-- Whether a running decoder has to start again: its settings have changed, or its slot is to be replaced.
CREATE OR REPLACE FUNCTION decoder_is_outdated(id int, revision int) RETURNS boolean LANGUAGE sql STABLE
RETURN $2 <> (SELECT c.revision FROM connector c WHERE c.id = $1)
    OR EXISTS (SELECT FROM gap WHERE connector_id = $1 AND to_lsn IS NULL);

-- Opens a gap at a dead end, unless init has moved the position past it meanwhile.
CREATE OR REPLACE FUNCTION block_decoder(id int, at_lsn pg_lsn, cause text) RETURNS void LANGUAGE sql AS $$
  SELECT open_gap(id, cause), wake_decoder(id)
  FROM (SELECT FROM progress WHERE connector_id = id AND lsn = at_lsn FOR UPDATE) unmoved
$$;

-- Where to stream from. A slot that is ahead of the store was recreated or moved, and the difference is a gap.
CREATE OR REPLACE FUNCTION resume_decoder(id int, system_id text, server_timeline int, server_lsn pg_lsn, slot_lsn pg_lsn)
RETURNS pg_lsn LANGUAGE plpgsql AS $$
DECLARE
  c connector := (SELECT connector FROM connector WHERE connector.id = resume_decoder.id);
  p progress;
  blocked text;
  next_step text := format('Run %s.', init_command(c.name));
BEGIN
  SELECT * INTO p FROM progress WHERE connector_id = c.id FOR UPDATE;
  blocked := (SELECT cause FROM gap WHERE connector_id = c.id AND to_lsn IS NULL);
  IF NOT FOUND OR c.initialised_tables IS NULL THEN
    PERFORM fail('wrong_state', format('The set-up of %s did not finish.', c.name), next_step);
  ELSIF system_id <> c.system_id OR server_lsn < p.lsn THEN
    PERFORM fail('wrong_state', format('The server of %s was replaced or restored to an earlier point.', c.name), next_step);
  ELSIF slot_lsn > p.lsn THEN
    UPDATE gap SET to_lsn = slot_lsn WHERE connector_id = c.id AND to_lsn IS NULL;
    IF NOT FOUND THEN
      INSERT INTO gap VALUES (c.id, p.lsn, slot_lsn, 'the replication slot was recreated or moved by someone else');
    END IF;
  ELSIF blocked IS NOT NULL THEN
    PERFORM fail('wrong_state', format('%s cannot record: %s.', c.name, blocked), next_step);
  ELSIF server_timeline <> p.timeline THEN
    -- The new primary may never have had the last of what the old one sent.
    INSERT INTO gap VALUES (c.id, least(slot_lsn, p.lsn), p.lsn + 1, 'the server failed over or was recovered');
  END IF;
  UPDATE progress SET lsn = greatest(lsn, slot_lsn), timeline = server_timeline WHERE connector_id = c.id;
  RETURN greatest(p.lsn, slot_lsn);
END $$;

-- What the store's rows take on disk, near enough to keep decoder.max_store_size.
CREATE OR REPLACE FUNCTION frame_bytes(f frame) RETURNS bigint LANGUAGE sql STABLE AS $$
  SELECT 100::bigint + pg_column_size(f.lsns) + pg_column_size(f.images)
$$;

CREATE OR REPLACE FUNCTION tx_bytes(transactions bigint) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN transactions * 330;

-- Ends a batch. Returns whether a session is waiting for the decoder, or null if the settings have changed
-- meanwhile: the batch may then hold a value that is now sensitive, and must be rolled back and decoded again.
CREATE OR REPLACE FUNCTION advance_decoder(id int, revision int, from_lsn pg_lsn, to_lsn pg_lsn, transactions bigint, changes bigint)
RETURNS boolean LANGUAGE plpgsql AS $$
#variable_conflict use_variable
BEGIN
  IF revision <> (SELECT c.revision FROM connector c WHERE c.id = id) THEN
    RETURN NULL;
  END IF;
  UPDATE progress p
  SET lsn = to_lsn, moved_at = clock_timestamp(), transactions = p.transactions + transactions, changes = p.changes + changes,
      bytes = p.bytes + tx_bytes(transactions)
        + (SELECT coalesce(sum(frame_bytes(f)), 0) FROM frame f WHERE f.connector_id = id AND f.last_lsn >= from_lsn)
  WHERE p.connector_id = id AND p.lsn = from_lsn;
  IF NOT FOUND THEN
    PERFORM fail('wrong_state', 'Another decoder has moved this connector''s position.', 'Nothing was stored twice. Try again.');
  END IF;
  RETURN EXISTS (SELECT FROM awaiting_decoder s WHERE s.connector_id = id AND coalesce(s.close_probe, '0/0') <= to_lsn);
END $$;

-- Changes whenever the decoder stores anything, also in the middle of a large transaction.
CREATE OR REPLACE FUNCTION decoder_pulse(id int) RETURNS text LANGUAGE sql AS $$
  SELECT concat(p.lsn, (SELECT a.query_start FROM pg_stat_activity a WHERE a.pid = decoder_pid(id) AND a.xact_start IS NOT NULL))
  FROM progress p WHERE connector_id = id
$$;
