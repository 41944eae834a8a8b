-- Callers of these functions hold retention_lock().
CREATE OR REPLACE FUNCTION note_dropped(id int, last_lsn pg_lsn, bytes bigint) RETURNS void LANGUAGE sql AS $$
  INSERT INTO retention AS r VALUES (id, last_lsn + 1, bytes)
  ON CONFLICT (connector_id) DO UPDATE
  SET retained_from = greatest(r.retained_from, excluded.retained_from), freed_bytes = r.freed_bytes + excluded.freed_bytes
$$;

-- Takes some transactions' images out of one frame, and returns the bytes freed.
CREATE OR REPLACE FUNCTION trim_frame(id int, frame_lsn pg_lsn, frame_ordinal bigint, dropped pg_lsn[]) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
  was record;
  rest frame;
BEGIN
  DELETE FROM frame f WHERE connector_id = id AND last_lsn = frame_lsn AND last_ordinal = frame_ordinal
  RETURNING frame_bytes(f) AS bytes, lsns, CASE WHEN NOT lsns <@ dropped THEN images END AS images INTO was;
  IF was.images IS NULL THEN
    RETURN was.bytes;
  END IF;
  SELECT id, min(lsn), max(lsn), frame_ordinal, array_agg(lsn ORDER BY place), array_agg(image ORDER BY place) INTO rest
  FROM unnest(was.lsns, was.images) WITH ORDINALITY AS i (lsn, image, place) WHERE lsn <> ALL (dropped);
  IF rest.last_lsn <> frame_lsn THEN
    SELECT kept INTO rest.last_ordinal FROM tx WHERE connector_id = id AND lsn = rest.last_lsn;
  END IF;
  INSERT INTO frame SELECT rest.*;
  RETURN was.bytes - (
    SELECT frame_bytes(f) FROM frame f WHERE connector_id = id AND last_lsn = rest.last_lsn AND last_ordinal = rest.last_ordinal);
END $$;

-- Drops transactions whole, and returns how many.
CREATE OR REPLACE FUNCTION drop_transactions(id int, dropped pg_lsn[]) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
  f record;
  freed bigint := tx_bytes(cardinality(dropped));
BEGIN
  IF dropped = '{}' THEN
    RETURN 0;
  END IF;
  FOR f IN
    SELECT last_lsn, last_ordinal, array_agg(lsn) AS lsns FROM unnest(dropped) AS lsn, frames_between(id, lsn, lsn + 1) GROUP BY 1, 2
  LOOP
    freed := freed + trim_frame(id, f.last_lsn, f.last_ordinal, f.lsns);
  END LOOP;
  DELETE FROM tx WHERE connector_id = id AND lsn = ANY (dropped);
  PERFORM note_dropped(id, (SELECT max(lsn) FROM unnest(dropped) AS lsn), freed);
  RETURN cardinality(dropped);
END $$;

-- The one way in which a locked session loses its frames, and whatever else is kept only for its undo. `reason` is
-- expired or purged. An expired session's transactions are left to the steps of expiry, which find them aged.
CREATE OR REPLACE FUNCTION drop_session_frames(s session, reason text, actor text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  dropped pg_lsn[];
BEGIN
  WITH gone AS (DELETE FROM exclusion WHERE session_id = s.id RETURNING lsn)
  UPDATE session SET frames = reason, dropped_exclusions = (SELECT count(*) FROM gone) WHERE id = s.id;
  PERFORM drop_baseline(s.id);
  WHILE reason = 'purged' LOOP
    dropped := ARRAY(SELECT lsn FROM unheld_transactions(s.connector_id, lsn_range(s.from_lsn, s.to_lsn), false, 5000));
    EXIT WHEN drop_transactions(s.connector_id, dropped) = 0;
    -- Starting from the top again would step over every row deleted so far.
    s.from_lsn := dropped[cardinality(dropped)] + 1;
  END LOOP;
  PERFORM append_record('observe.frames_' || reason, actor, s.id, jsonb_build_object('session', s.id, 'seal', s.record_seq));
END $$;

CREATE OR REPLACE FUNCTION purge_frames(wanted text, actor text) RETURNS jsonb LANGUAGE plpgsql SET jit = off AS $$
DECLARE
  s session := lock_session(wanted);
  before bigint;
BEGIN
  IF s.state NOT IN ('sealed', 'undone') THEN
    PERFORM fail('wrong_state', format('Session %s is %s, and needs its frames.', s.id, s.state),
      CASE s.state WHEN 'undoing' THEN 'Countersign or reject the pending undo first: "deedglass gate list" shows it.'
                   ELSE format('Run "deedglass observe stop %s" first.', s.id) END);
  END IF;
  PERFORM pg_advisory_xact_lock(retention_lock(), s.connector_id);
  before := (SELECT p.bytes - stored_bytes(s.connector_id) FROM progress p WHERE connector_id = s.connector_id);
  IF s.frames = 'held' THEN
    PERFORM drop_session_frames(s, 'purged', actor);
  END IF;
  RETURN jsonb_build_object(
    'id', s.id, 'purged', s.frames = 'held',
    'freed_bytes', (SELECT p.bytes - stored_bytes(s.connector_id) - before FROM progress p WHERE connector_id = s.connector_id),
    'still_held', (SELECT count(*) FROM tx WHERE connector_id = s.connector_id AND lsn >= s.from_lsn AND lsn < s.to_lsn AND action_id IS NULL));
END $$;

CREATE OR REPLACE FUNCTION purge_session(session text) RETURNS bigint
LANGUAGE sql SECURITY DEFINER SET search_path = deedglass, pg_temp AS $$
  SELECT (purge_frames(session, sql_actor()) -> 'freed_bytes')::bigint
$$;
COMMENT ON FUNCTION purge_session IS
  'Drops a session''s frames for good, except those that another session holds, and seals that. Returns the bytes freed.';
