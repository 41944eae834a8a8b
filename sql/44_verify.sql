-- Null for an entry that is no longer JSON.
CREATE OR REPLACE FUNCTION parse_entry(entry text) RETURNS jsonb LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
  RETURN entry::jsonb;
EXCEPTION WHEN data_exception THEN
  RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION chain_problems() RETURNS SETOF text LANGUAGE sql STABLE AS $$
  SELECT problem FROM (
    SELECT *, lag(seq, 1, 0::bigint) OVER chain AS previous_seq, lag(hash, 1, '') OVER chain AS previous
    FROM deedglass.record WINDOW chain AS (ORDER BY seq)
  ) r, parse_entry(entry) AS e, LATERAL (SELECT CASE
    WHEN seq <> previous_seq + 1 THEN format('Records are missing before record %s.', seq)
    WHEN hash <> chain_hash(previous, convert_to(entry, 'UTF8')) THEN format('Record %s does not match its hash.', seq)
    WHEN (e ->> 'seq', e ->> 'kind') IS DISTINCT FROM (seq::text, kind)
      OR kind ~ '^(observe|gate)\.' AND e #>> '{body,session}' IS DISTINCT FROM session_id
      THEN format('Record %s is filed under another number, kind or session than its entry gives.', seq)
  END) AS p (problem)
  WHERE problem IS NOT NULL
$$;

-- Every session that the table or the record says was sealed.
CREATE OR REPLACE VIEW sealed_ids AS
SELECT id FROM session WHERE state NOT IN ('open', 'closing') OR sealed_at IS NOT NULL OR frames <> 'held'
UNION SELECT session_id COLLATE "C" FROM deedglass.record WHERE kind = 'observe.session_sealed';

-- How a session differs from what its records say.
CREATE OR REPLACE FUNCTION session_problems(wanted text) RETURNS SETOF text LANGUAGE plpgsql STABLE AS $$
DECLARE
  s session := (SELECT session FROM session WHERE id = wanted);
  r record;
  seal jsonb;
  left_out jsonb;
  frames text := 'held';
  state text := 'sealed';
BEGIN
  FOR r IN SELECT seq, kind, parse_entry(entry) AS entry FROM deedglass.record WHERE session_id = wanted COLLATE "default" ORDER BY seq LOOP
    IF r.kind IN ('observe.session_sealed', 'observe.session_completed') THEN
      IF seal IS NOT NULL AND NOT seal #> '{body,flags}' ? 'incomplete' THEN
        RETURN NEXT format('record %s seals it a second time', r.seq);
      END IF;
      seal := r.entry;
    END IF;
    IF r.kind LIKE 'gate.undo%' THEN
      state := CASE WHEN r.kind IN ('gate.undo_requested', 'gate.undo_countersigned') THEN 'undoing'
                    WHEN r.kind = 'gate.undo_executed' AND r.entry #> '{body,partial}' = 'false' THEN 'undone' ELSE 'sealed' END;
    ELSIF r.kind LIKE 'observe.%' THEN
      left_out := coalesce(r.entry #> '{body,left_out}', left_out);
      frames := coalesce(substring(r.kind, '^observe\.frames_(expired|purged)$'), frames);
    END IF;
  END LOOP;
  IF s.id IS NULL OR seal IS NULL THEN
    RETURN NEXT CASE WHEN s.id IS NULL THEN 'it was sealed, and has been deleted' ELSE 'the record holds no seal of it' END;
    RETURN;
  END IF;
  RETURN QUERY SELECT format('its %s does not match the record', what) FROM (VALUES
    ('summary', s.summary = seal -> 'body' AND s.record_seq::text = seal ->> 'seq' AND to_jsonb(s.flags) = seal #> '{body,flags}'),
    ('state', s.state = state AND s.sealed_at IS NOT NULL AND s.closed_by = seal ->> 'actor'),
    ('connector', (SELECT name FROM connector WHERE id = s.connector_id) = seal #>> '{body,connector}'),
    ('window', iso_time(s.opened_at) = seal #>> '{body,window,opened_at}' AND iso_time(s.closed_at) = seal #>> '{body,window,closed_at}'
               AND s.made_afterwards = (seal #> '{body,window}' ? 'made_afterwards'))
  ) AS checks (what, agrees) WHERE agrees IS NOT TRUE;
  IF s.frames <> frames THEN
    RETURN NEXT format('its frames are marked %s, and the record says that they are %s', s.frames, frames);
  ELSIF frames = 'held' THEN
    RETURN QUERY SELECT frame_problems(s, seal -> 'body', left_out);
  END IF;
END $$;

CREATE OR REPLACE FUNCTION verify_record(
  OUT ok boolean, OUT records bigint, OUT head text, OUT sessions_held bigint, OUT sessions_expired bigint, OUT sessions_purged bigint,
  OUT problems text[])
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = deedglass, pg_temp SET jit = off AS $$
  WITH found AS MATERIALIZED (
    SELECT ARRAY(
      SELECT * FROM chain_problems()
      UNION ALL SELECT format('Session %s: %s.', id, problem) FROM sealed_ids, session_problems(id) AS problem
      LIMIT 100) AS problems
  )
  SELECT problems = '{}', (SELECT count(*) FROM deedglass.record), (SELECT encode(hash, 'hex') FROM deedglass.record ORDER BY seq DESC LIMIT 1),
         held, expired, purged, problems
  FROM found, (
    SELECT count(*) FILTER (WHERE frames = 'held') AS held, count(*) FILTER (WHERE frames = 'expired') AS expired,
           count(*) FILTER (WHERE frames = 'purged') AS purged
    FROM session WHERE sealed_at IS NOT NULL) sessions
$$;
COMMENT ON FUNCTION verify_record IS
  'Recomputes the chain and each held session''s digests and counts. One row: ok, and the first 100 problems. Signed heads need "deedglass record verify".';
