CREATE OR REPLACE FUNCTION baseline_of(s session) RETURNS bigint LANGUAGE sql STABLE AS $$
  SELECT id FROM baseline WHERE session_id = s.id
$$;

-- The tables that a baseline copies: those that init covered and that are still there.
CREATE OR REPLACE FUNCTION tables_to_copy(id int) RETURNS SETOF watched_table LANGUAGE sql STABLE AS $$
  SELECT * FROM watched_table
  WHERE connector_id = id AND covered AND relid IN (SELECT relid FROM catalog_tables((latest_probe(id)).catalog))
  ORDER BY relid
$$;

-- The transactions committed before a fence that an earlier snapshot did not see. An LSN cannot tell: a commit is in
-- the log a moment, or on a stalled standby much longer, before it becomes visible.
CREATE OR REPLACE FUNCTION missed_transactions(id int, seen pg_snapshot, fence pg_lsn) RETURNS SETOF tx LANGUAGE sql STABLE AS $$
  SELECT t.* FROM tx t, CAST(pg_snapshot_xmax(seen)::text AS bigint) AS horizon
  WHERE t.connector_id = id AND t.lsn < fence
    -- Each of them got its xid after the probes that saw nothing so recent.
    AND t.lsn >= coalesce((
      SELECT lsn FROM probe WHERE connector_id = id AND pg_snapshot_xmax(snapshot) <= pg_snapshot_xmin(seen)
      ORDER BY lsn DESC OFFSET 2 LIMIT 1), '0/0')
    -- The log's xids have 32 bits.
    AND NOT pg_visible_in_snapshot(greatest(horizon + (t.xid - horizon)::bit(32)::int, 0)::text::xid8, seen)
$$;

-- Why a transaction's changes to a table cannot be applied to rows of the shape `copied`. Null if they can.
CREATE OR REPLACE FUNCTION change_fault(copied shape, changed shape, is_capped boolean, OUT reason text, OUT detail text)
LANGUAGE sql IMMUTABLE AS $$
  SELECT reason, detail FROM (VALUES
    (is_capped, 'image_cap', 'a transaction that changed it was larger than the images kept (decoder.max_images_per_tx)'),
    (changed.partial, 'coverage', 'changes to it were logged without their old rows'),
    (changed.columns <> copied.columns, 'ddl', 'rows were written to it with other columns than the baseline has'),
    (changed.id <> copied.id, 'sensitive', 'its sensitive columns changed after the baseline was copied')
  ) AS faults (applies, reason, detail) WHERE applies LIMIT 1
$$;

-- Brings a copy from its snapshot up to the session's open, so that it needs nothing from before the session.
-- The decoder has passed the open.
CREATE OR REPLACE FUNCTION catch_up_baseline(s session, seen pg_snapshot) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  copy bigint := baseline_of(s);
  missed pg_lsn[] := ARRAY(SELECT lsn FROM missed_transactions(s.connector_id, seen, s.from_lsn) ORDER BY lsn);
BEGIN
  UPDATE baseline_table b SET reason = f.reason, detail = f.detail
  FROM tx t, shape changed, shape copied, change_fault(copied, changed, t.kept < t.changes) f
  WHERE b.baseline_id = copy AND copied.id = b.shape_id AND t.connector_id = s.connector_id AND t.lsn = ANY (missed)
    AND changed.id = ANY (t.shapes) AND changed.table_name = b.name AND f.reason IS NOT NULL;

  WITH changes AS MATERIALIZED (
    SELECT b.relid, i.n, i.image
    FROM images_between(s.connector_id, missed[1], s.from_lsn) i
    JOIN baseline_table b ON b.baseline_id = copy AND b.shape_id = i.shape_id WHERE i.lsn IN (SELECT unnest(missed))
  ), stored AS (
    INSERT INTO baseline_frame
    SELECT copy, relid, (SELECT coalesce(max(place), 0) FROM baseline_frame WHERE baseline_id = copy) + (n >> 20), false,
           array_agg(image ORDER BY n)
    FROM changes GROUP BY relid, n >> 20
  )
  UPDATE baseline_table b SET rows = b.rows + c.added
  FROM (SELECT relid, sum(rows_added(image)) AS added FROM changes GROUP BY relid) c WHERE b.baseline_id = copy AND b.relid = c.relid;
END $$;

CREATE OR REPLACE FUNCTION rows_added(image text) RETURNS int LANGUAGE sql IMMUTABLE
RETURN CASE substr(image, 2, 1) WHEN 'I' THEN 1 WHEN 'D' THEN -1 ELSE 0 END;

-- Gives a session the baseline whose frames this transaction has just stored.
CREATE OR REPLACE FUNCTION attach_baseline(wanted text, copy bigint, facts jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  s session := find_session(wanted);
BEGIN
  IF EXISTS (SELECT FROM gap WHERE connector_id = s.connector_id AND coalesce(to_lsn > (facts ->> 'after')::pg_lsn, true))
     OR retained_from(s.connector_id) > (facts ->> 'after')::pg_lsn
     OR (facts -> 'revision')::int <> (SELECT revision FROM connector WHERE id = s.connector_id) THEN
    PERFORM fail('wrong_state', 'The connector''s settings changed, or some of its changes were lost, while the baseline was being copied.', 'Start the session again.');
  ELSIF s.from_lsn > (SELECT lsn FROM progress WHERE connector_id = s.connector_id) THEN
    PERFORM fail('unavailable', 'The decoder did not reach the end of the baseline''s copy.', 'Run "deedglass doctor", then start the session again.');
  END IF;
  INSERT INTO shape SELECT * FROM jsonb_populate_recordset(NULL::shape, facts -> 'shapes') ORDER BY id ON CONFLICT DO NOTHING;
  INSERT INTO baseline_table
  SELECT copy, relid, name, root, depth, columns, shape_id, rows FROM jsonb_populate_recordset(NULL::baseline_table, facts -> 'tables');
  UPDATE baseline SET session_id = s.id, definitions = facts -> 'definitions', lacking = facts ->> 'lacking' WHERE id = copy;
  PERFORM catch_up_baseline(s, (facts ->> 'snapshot')::pg_snapshot);
  UPDATE baseline SET bytes = pg_column_size(definitions)
    + (SELECT coalesce(sum(100 + pg_column_size(images)), 0) FROM baseline_frame WHERE baseline_id = copy)
  WHERE id = copy;
END $$;

CREATE OR REPLACE FUNCTION drop_baseline(id text) RETURNS void LANGUAGE sql AS $$
  DELETE FROM baseline WHERE session_id = $1
$$;

-- Covers everything that an undo or a rescue reads from a baseline. Null if the session has none.
CREATE OR REPLACE FUNCTION baseline_digest(s session) RETURNS text LANGUAGE sql STABLE AS $$
  SELECT encode(sha256(
    sha256(convert_to(definitions::text, 'UTF8'))
    || (SELECT chain_digest(convert_to((to_jsonb(t) - 'baseline_id')::text, 'UTF8') ORDER BY relid) FROM baseline_table t WHERE baseline_id = b.id)
    || (SELECT chain_digest(convert_to((to_jsonb(t) - 'baseline_id')::text, 'UTF8') ORDER BY lsn, shape_id)
        FROM baseline_truncate t WHERE baseline_id = b.id)
    || (SELECT chain_digest(sha256(oidsend(relid) || boolsend(is_copied) || convert_to(images::text, 'UTF8')) ORDER BY relid, place)
        FROM baseline_frame WHERE baseline_id = b.id)), 'hex')
  FROM baseline b WHERE session_id = s.id
$$;

CREATE OR REPLACE FUNCTION baseline_problems(s session, seal jsonb) RETURNS SETOF text LANGUAGE sql STABLE AS $$
  SELECT 'its baseline is not the one that was sealed' WHERE baseline_digest(s) IS DISTINCT FROM seal #>> '{baseline,digest}'
  UNION ALL
  SELECT format('the table shape %s does not match its id', shape.id) FROM baseline_table t JOIN shape ON shape.id = t.shape_id
  WHERE t.baseline_id = baseline_of(s) AND shape_digest(shape) <> shape.id
$$;

-- Null if the session has no baseline. No row values.
CREATE OR REPLACE FUNCTION baseline_json(s session) RETURNS jsonb LANGUAGE sql STABLE AS $$
  SELECT jsonb_build_object('tables', count(DISTINCT t.root), 'rows', coalesce(sum(t.rows), 0), 'bytes', b.bytes, 'lacking', b.lacking)
  FROM baseline b LEFT JOIN baseline_table t ON t.baseline_id = b.id WHERE b.session_id = s.id GROUP BY b.id
$$;

-- Drops a baseline that the change log makes needless, or returns what the seal adds to its body to pin it.
CREATE OR REPLACE FUNCTION seal_baseline(s session, body jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
  IF baseline_of(s) IS NULL THEN
    RETURN '{}';
  ELSIF NOT body -> 'flags' ?| '{ddl,coverage,incomplete}'
        AND NOT EXISTS (SELECT FROM member WHERE session_id = s.id AND (truncates OR kept < changes)) THEN
    PERFORM drop_baseline(s.id);
    RETURN '{}';
  END IF;
  PERFORM measure_truncates(find_session(s.id));
  RETURN jsonb_build_object('baseline', baseline_json(s) - '{bytes,lacking}'::text[] || jsonb_build_object('digest', baseline_digest(s)));
END $$;
