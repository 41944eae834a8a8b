-- Before the seal, the flags that are cheap to tell.
CREATE OR REPLACE FUNCTION unsealed_flags(id text) RETURNS text[]
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = deedglass, pg_temp AS $$
  SELECT ARRAY(SELECT unnest(s.flags) UNION SELECT 'caught' WHERE worst_catch(s) IS NOT NULL
               UNION SELECT 'overlap' WHERE overlaps_another(s) ORDER BY 1)
  FROM session s WHERE s.id = unsealed_flags.id
$$;

-- A session as the API, the CLI and the Console give it. Until the seal, its counts are those decoded so far.
CREATE OR REPLACE FUNCTION session_json(s session) RETURNS json LANGUAGE plpgsql STABLE AS $$
DECLARE
  summary jsonb := coalesce(s.summary, summarise_session(s));
BEGIN
  RETURN json_build_object(
    'id', s.id, 'connector', (SELECT name FROM connector WHERE id = s.connector_id), 'label', s.label, 'state', s.state,
    'opened_at', iso_time(s.opened_at), 'closed_at', iso_time(s.closed_at), 'opened_by', s.opened_by, 'closed_by', s.closed_by,
    'note', s.note, 'made_afterwards', s.made_afterwards, 'flags', summary -> 'flags', 'caught', caught_line(summary -> 'caught'),
    'counts', summary -> 'counts', 'findings', summary -> 'findings', 'not_watched', summary -> 'not_watched',
    'transaction_count', coalesce((summary #> '{transactions,count}')::bigint, (SELECT count(*) FROM member WHERE session_id = s.id)),
    'excluded_count', s.dropped_exclusions + (SELECT count(*) FROM exclusion WHERE session_id = s.id), 'frames', s.frames,
    'baseline', baseline_json(s),
    'record', (SELECT json_build_object('seq', seq, 'hash', encode(hash, 'hex')) FROM deedglass.record WHERE seq = s.record_seq));
END $$;

-- Newest first, from just before the session `before`.
CREATE OR REPLACE FUNCTION list_sessions(connector_name text, wanted_state text, only_caught boolean, before text, most int,
                                         glance boolean DEFAULT false)
RETURNS SETOF json LANGUAGE plpgsql STABLE SET plan_cache_mode = force_custom_plan AS $$
DECLARE
  connectors int[] := ARRAY(SELECT id FROM connector WHERE name = connector_name);
  before_seq bigint := CASE WHEN before IS NOT NULL THEN (find_session(before)).seq END;
BEGIN
  IF connector_name IS NOT NULL AND connectors = '{}' THEN
    PERFORM find_connector(connector_name);
  ELSIF wanted_state NOT IN ('open', 'closing', 'sealed', 'undoing', 'undone') THEN
    PERFORM fail('usage', format('%s is not a state.', to_json(wanted_state)), 'Use open, closing, sealed, undoing or undone.');
  END IF;
  RETURN QUERY SELECT CASE WHEN glance THEN session_glance(page.s) ELSE session_json(page.s) END FROM (
    SELECT s FROM session s
    WHERE (connector_name IS NULL OR s.connector_id = ANY (connectors)) AND (wanted_state IS NULL OR s.state = wanted_state)
      AND (before_seq IS NULL OR s.seq < before_seq)
      -- Two partial indexes serve this condition, and leave few sessions for the next.
      AND (NOT only_caught OR 'caught' = ANY (s.flags) OR s.state IN ('open', 'closing'))
      AND (NOT only_caught OR 'caught' = ANY (
        CASE WHEN s.sealed_at IS NOT NULL OR (glance AND holds_many(s)) THEN s.flags ELSE unsealed_flags(s.id) END))
    ORDER BY s.seq DESC LIMIT most) page;
END $$;

-- What a user may read of each transaction of a session.
CREATE OR REPLACE VIEW session_transactions AS
SELECT m.session_id, transaction_id(m.committed_at, m.lsn) AS id, m.xid, m.committed_at, m.lsn, m.excluded, m.changes,
       m.kept AS images_kept,
       (SELECT jsonb_object_agg(root, counts) FROM (
          SELECT shape.root, counts_json(sum(inserts), sum(updates), sum(deletes), sum(truncates)) AS counts
          FROM shape_counts(m.shapes, m.counts) c JOIN shape ON shape.id = c.shape_id COLLATE "C" GROUP BY 1) tables) AS counts,
       encode(m.digest, 'hex') AS digest,
       nullif(m.role, '') AS role, m.application, describe_writer(m.role, m.application) AS writer
FROM member m;
COMMENT ON VIEW session_transactions IS 'Each transaction of each session, with exact counts by table. No row values.';
COMMENT ON COLUMN session_transactions.role IS 'The role that logged in and wrote it. Null if unknown: see witness.attribution.';
COMMENT ON COLUMN session_transactions.application IS 'The writer''s application_name, which is self-declared.';

-- A transaction as the API gives it, with its first `most_changes` changes of the chosen tables.
CREATE OR REPLACE FUNCTION transaction_json(s session, t session_transactions, most_changes int, options jsonb) RETURNS json
LANGUAGE sql STABLE AS $$
  SELECT json_build_object(
    'id', t.id, 'xid', t.xid, 'committed_at', iso_time(t.committed_at), 'excluded', t.excluded, 'counts', t.counts,
    'change_count', t.changes, 'images_kept', t.images_kept,
    'role', t.role, 'application', t.application, 'writer', t.writer,
    'changes', CASE WHEN most_changes > 0 THEN changes_json(s.connector_id, t.lsn, most_changes, options) END)
$$;

-- For display only, so each value is cut at 2,000 characters. `changed` is judged on the whole values.
CREATE OR REPLACE FUNCTION changes_json(id int, tx_lsn pg_lsn, most int, options jsonb) RETURNS json LANGUAGE sql STABLE AS $$
  SELECT coalesce(json_agg(json_build_object('table', (shape).root, 'operation', operation, 'partial', (shape).partial, 'cells', (
    SELECT coalesce(json_agg(json_build_object(
      'column', name, 'old', left(was, 2000), 'new', left(became, 2000), 'digested', name = ANY ((shape).digested),
      'changed', operation = 'update' AND was IS DISTINCT FROM became,
      'identifies', name = ANY (coalesce(nullif(key, '{}'), (shape).columns[:1])))), '[]')
    FROM unnest((shape).columns, old, new) AS cells (name, was, became) WHERE operation <> 'truncate'))), '[]')
  FROM first_changes(id, tx_lsn, most, options),
  LATERAL (SELECT (SELECT key FROM watched_table WHERE connector_id = id AND name = (shape).table_name LIMIT 1)) AS w (key)
$$;

-- One page of a session's transactions: in commit order from after the transaction `after`, or the largest first.
CREATE OR REPLACE FUNCTION page_transactions(wanted text, largest_first boolean, after text, most int, most_changes int, options jsonb)
RETURNS SETOF json LANGUAGE plpgsql STABLE SET plan_cache_mode = force_custom_plan SET jit = off AS $$
DECLARE
  s session := find_session(wanted);
  after_lsn pg_lsn := (SELECT named_transactions(s, ARRAY[after]) WHERE after IS NOT NULL);
  after_size bigint := (SELECT CASE WHEN truncates THEN 1e18 ELSE changes END FROM tx WHERE connector_id = s.connector_id AND lsn = after_lsn);
  chosen text[] := CASE WHEN options ->> 'tables' IS NOT NULL THEN ARRAY(SELECT id FROM shape WHERE is_chosen(options, root)) END;
  page pg_lsn[];
BEGIN
  IF largest_first THEN
    page := ARRAY(
      SELECT lsn FROM member, LATERAL (SELECT CASE WHEN truncates THEN 1e18::bigint ELSE changes END) AS m (size)
      WHERE session_id = s.id AND (chosen IS NULL OR shapes && chosen COLLATE "C")
        AND (after_lsn IS NULL OR (-size, lsn) > (-after_size, after_lsn))
      ORDER BY size DESC, lsn LIMIT most);
  ELSE
    page := ARRAY(
      SELECT lsn FROM tx
      WHERE connector_id = s.connector_id AND lsn >= greatest(s.from_lsn, after_lsn + 1) AND lsn < s.to_lsn
        AND (chosen IS NULL OR shapes && chosen COLLATE "C")
        AND EXISTS (SELECT FROM member m WHERE m.session_id = s.id AND m.lsn = tx.lsn OFFSET 0)
      ORDER BY lsn LIMIT most);
  END IF;
  RETURN QUERY
  SELECT (SELECT transaction_json(s, t, most_changes, options) FROM session_transactions t WHERE t.session_id = s.id AND t.lsn = p.lsn)
  FROM unnest(page) AS p (lsn);
END $$;
