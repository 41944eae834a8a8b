-- Turns edges given as times into LSNs. Commit times are not in LSN order, so each edge goes as far out as any
-- transaction inside the times.
CREATE OR REPLACE FUNCTION resolve_edges(s session, decoded pg_lsn) RETURNS session LANGUAGE plpgsql STABLE AS $$
DECLARE
  bound pg_lsn := greatest(s.open_probe, least(s.close_probe, decoded));
BEGIN
  s.to_lsn := bound;
  IF s.opened_by_time THEN
    s.from_lsn := coalesce((
      SELECT lsn FROM tx WHERE connector_id = s.connector_id AND lsn >= s.open_probe AND lsn < bound AND committed_at >= s.opened_at
      ORDER BY lsn LIMIT 1), bound);
  END IF;
  IF s.closed_by_time THEN
    s.to_lsn := coalesce((
      SELECT lsn + 1 FROM tx WHERE connector_id = s.connector_id AND lsn >= s.from_lsn AND lsn < bound AND committed_at <= s.closed_at
      ORDER BY lsn DESC LIMIT 1), s.from_lsn);
  END IF;
  RETURN s;
END $$;

-- Pins a locked session's transactions and writes its record: ids, counts and digests, never a row value.
CREATE OR REPLACE FUNCTION seal_session(s session, decoded pg_lsn, complete boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  kind text := CASE WHEN s.sealed_at IS NULL THEN 'observe.session_sealed' ELSE 'observe.session_completed' END;
  body jsonb;
  written bigint;
BEGIN
  s := resolve_edges(s, decoded);
  s.flags := array_remove(s.flags, 'incomplete') || CASE WHEN NOT complete THEN ARRAY['incomplete'] END;
  UPDATE session SET from_lsn = s.from_lsn, to_lsn = s.to_lsn, close_probe = s.close_probe, sealed_at = clock_timestamp()
  WHERE id = s.id;
  IF s.close_probe IS NULL THEN
    s.to_lsn := 'FFFFFFFF/FFFFFFFF'; -- With no probe after the close, every probe so far speaks for the window.
  END IF;
  SELECT summarise_session(s) || jsonb_build_object(
    'session', s.id, 'connector', (SELECT name FROM connector WHERE id = s.connector_id),
    'window', jsonb_strip_nulls(jsonb_build_object(
      'opened_at', iso_time(s.opened_at), 'closed_at', iso_time(s.closed_at), 'made_afterwards', nullif(s.made_afterwards, false))),
    'transactions', everything.listed, 'changes_digest', everything.changes_digest,
    'left_out', CASE WHEN s.sealed_at IS NULL THEN '{"count": 0, "ids": [], "digest": ""}' ELSE (list_transactions(s.id, true)).listed END)
  INTO body FROM list_transactions(s.id, false) everything;
  body := body || seal_baseline(s, body);
  written := append_record(kind, s.closed_by, s.id, body);
  UPDATE session
  SET state = 'sealed', summary = body, record_seq = written, flags = ARRAY(SELECT jsonb_array_elements_text(body -> 'flags'))
  WHERE id = s.id;
  IF body -> 'flags' ? 'caught' THEN
    PERFORM pg_notify('deedglass_caught', jsonb_build_object(
      'session', s.id, 'connector', body -> 'connector', 'message', caught_line(body -> 'caught'))::text);
  END IF;
END $$;

-- Takes a closed session as far as it can go: sealed, flagged decoder_behind, or left waiting. True if it sealed.
CREATE OR REPLACE FUNCTION settle_session(s session) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  decoded pg_lsn := (SELECT lsn FROM progress WHERE connector_id = s.connector_id);
  waited interval := clock_timestamp() - s.closing_since;
  -- With no working slot nothing more can arrive, and the gap flags the session.
  hopeless boolean := EXISTS (SELECT FROM gap WHERE connector_id = s.connector_id AND to_lsn IS NULL);
BEGIN
  s.close_probe := coalesce(s.close_probe, (
    SELECT lsn FROM probe WHERE connector_id = s.connector_id AND at >= s.closed_at AND lsn > s.open_probe ORDER BY at LIMIT 1));
  IF s.state = 'closing' AND waited > '30 seconds' AND NOT 'decoder_behind' = ANY (s.flags) THEN
    s.flags := s.flags || 'decoder_behind'::text;
    UPDATE session SET flags = s.flags WHERE id = s.id;
  END IF;
  IF s.close_probe <= decoded OR (s.close_probe IS NOT NULL AND hopeless) THEN
    PERFORM seal_session(s, decoded, true);
  ELSIF s.state = 'closing' AND waited > '10 minutes 30 seconds' THEN
    PERFORM seal_session(s, decoded, false);
  ELSE
    RETURN false;
  END IF;
  RETURN true;
END $$;

-- Returns how many it sealed. A session that another caller is sealing is skipped.
CREATE OR REPLACE FUNCTION settle_sessions(id int) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
  s session;
  sealed int := 0;
BEGIN
  PERFORM close_overdue_sessions(id);
  FOR s IN
    SELECT * FROM awaiting_decoder WHERE connector_id = $1 ORDER BY seq FOR NO KEY UPDATE SKIP LOCKED
  LOOP
    sealed := sealed + settle_session(s)::int;
  END LOOP;
  RETURN sealed;
END $$;

CREATE OR REPLACE FUNCTION seal_stale_sessions() RETURNS int
LANGUAGE sql SECURITY DEFINER SET search_path = deedglass, pg_temp AS $$
  SELECT coalesce(sum(settle_sessions(id)), 0)::int FROM connector
$$;
COMMENT ON FUNCTION seal_stale_sessions IS
  'Closes sessions past max_session, seals those that are due and returns how many it sealed. Safe to run concurrently.';

-- Sessions that a decoder can still take further.
CREATE OR REPLACE VIEW awaiting_decoder AS
SELECT * FROM session WHERE state = 'closing' OR ('incomplete' = ANY (flags) AND frames = 'held');

-- Connectors with such a session, or an overdue one, and no decoder.
CREATE OR REPLACE FUNCTION unattended_connectors() RETURNS SETOF connector LANGUAGE sql AS $$
  SELECT * FROM connector c WHERE removed_at IS NULL AND CASE
    WHEN id IN (SELECT connector_id FROM awaiting_decoder) OR EXISTS (SELECT FROM overdue_sessions(id)) THEN decoder_pid(id) IS NULL END
$$;
