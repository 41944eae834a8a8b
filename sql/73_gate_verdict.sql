-- `cells`, with the values that `other` has in those places.
CREATE OR REPLACE FUNCTION overlay_cells(cells text[], other text[], places int[]) RETURNS text[] LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
  place int;
BEGIN
  FOREACH place IN ARRAY places LOOP
    cells[place] := other[place];
  END LOOP;
  RETURN cells;
END $$;

-- Lines up the decoded transaction's columns with the plan's. A column is blind if it has been dropped, or has become
-- or ceased to be sensitive, since the session. One added since can be compared only in rows that are updated.
CREATE OR REPLACE FUNCTION align_with_plan(a action, claimed tx) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  CREATE TEMP TABLE verdict_shape ON COMMIT DROP AS
  SELECT shape.*, NULL::int[] AS places, (
    SELECT t.id FROM action_target t WHERE t.action_seq = a.seq AND t.name IN (shape.table_name, shape.root)
    ORDER BY t.name = shape.root LIMIT 1) AS target
  FROM shape WHERE shape.id = ANY (claimed.shapes);

  CREATE TEMP TABLE verdict_target ON COMMIT DROP AS
  SELECT t.id, t.name, t.key, t.columns || CASE WHEN t.only_updates THEN added END AS columns,
         places_of(blind, t.columns) AS blind, blind || CASE WHEN NOT t.only_updates THEN added END AS not_compared
  FROM action_target t, LATERAL (SELECT
    ARRAY(SELECT DISTINCT c FROM verdict_shape s, unnest(s.columns) AS c WHERE s.target = t.id AND c <> ALL (t.columns)) AS added,
    ARRAY(SELECT DISTINCT c FROM verdict_shape s, unnest(t.columns) AS c
          WHERE s.target = t.id AND (c <> ALL (s.columns) OR (c = ANY (s.digested)) <> (c = ANY (t.digested)))) AS blind) sets
  WHERE t.action_seq = a.seq;

  UPDATE verdict_shape s SET places = places_of(overlay_cells(t.columns, NULL, t.blind), s.columns)
  FROM verdict_target t WHERE t.id = s.target AND (t.columns <> s.columns OR t.blind <> '{}');
  ANALYZE verdict_shape, verdict_target;

  CREATE TEMP TABLE verdict_change ON COMMIT DROP AS
  SELECT n, target, root, cells[1] = 'T' AS truncates,
         CASE WHEN places IS NULL THEN old_cells(cells, width) ELSE pick(old_cells(cells, width), places) END AS old,
         CASE WHEN places IS NULL THEN new_cells(cells, width) ELSE pick(new_cells(cells, width), places) END AS new
  FROM (
    SELECT i.n, s.target, s.root, s.places, cardinality(s.columns) AS width, i.image::text[] AS cells
    FROM images_between(claimed.connector_id, claimed.lsn, claimed.lsn + 1) i JOIN verdict_shape s ON s.id = i.shape_id OFFSET 0
  ) parsed;
  ANALYZE verdict_change (target), action_row (action_seq, target);
END $$;

-- For each table, how many row images the transaction and the plan do not share. Rows that went and rows that came
-- are netted on both sides, because an update may have been made in steps, or as a delete and an insert.
CREATE OR REPLACE FUNCTION plan_differences(a action) RETURNS jsonb LANGUAGE sql AS $$
  WITH found AS (
    SELECT DISTINCT ON (c.target, 2) c.target, key_of(c.old, t.key) COLLATE "C" AS key, c.old
    FROM verdict_change c JOIN verdict_target t ON t.id = c.target WHERE c.old IS NOT NULL AND t.key IS NOT NULL ORDER BY c.target, 2, c.n
  ), planned AS (
    -- An update pins only the columns it checks. The others must stay as the transaction found them.
    SELECT r.target, t.blind,
           CASE WHEN f.old IS NULL OR r.back IS NULL THEN r.now ELSE overlay_cells(f.old, r.now, r.checked) END AS old,
           CASE WHEN r.now IS NULL OR r.back IS NULL THEN r.back ELSE overlay_cells(coalesce(f.old, r.now), r.back, r.checked) END AS new
    FROM action_row r JOIN verdict_target t ON t.id = r.target
    LEFT JOIN found f ON f.target = r.target AND f.key = key_of(r.now, t.key) COLLATE "C"
    WHERE r.action_seq = a.seq OFFSET 0
  ), images (target, cells, copies) AS (
    SELECT target, CASE WHEN blind = '{}' THEN cells ELSE overlay_cells(cells, NULL, blind) END, copies
    FROM planned, LATERAL (VALUES (old, -1), (new, 1)) AS side (cells, copies) WHERE cells IS NOT NULL
    UNION ALL
    SELECT target, cells, copies FROM verdict_change, LATERAL (VALUES (old, 1), (new, -1)) AS side (cells, copies) WHERE cells IS NOT NULL
  ), unmatched AS (
    SELECT target, abs(sum(copies)) AS copies FROM images GROUP BY target, piece_hash(cells::text) HAVING sum(copies) <> 0
  )
  SELECT coalesce(jsonb_object_agg(name, copies), '{}') FROM (
    SELECT name, sum(copies) AS copies FROM (
      SELECT t.name, u.copies FROM unmatched u JOIN verdict_target t ON t.id = u.target
      UNION ALL SELECT root, 1 FROM verdict_change WHERE target IS NULL OR truncates
    ) each_image GROUP BY name) each_table
$$;

-- The verdict on a claimed transaction, as it is sealed: names, counts and digests, never a row value.
CREATE OR REPLACE FUNCTION judge_transaction(a action, claimed tx) RETURNS jsonb
LANGUAGE plpgsql SET jit = off SET work_mem = '16MB' SET enable_nestloop = off AS $$
DECLARE
  seen jsonb := jsonb_build_object('transaction', jsonb_build_object(
    'id', transaction_id(claimed.committed_at, claimed.lsn), 'xid', claimed.xid, 'committed_at', iso_time(claimed.committed_at),
    'changes', claimed.changes, 'digest', encode(claimed.digest, 'hex')));
  differences jsonb;
BEGIN
  PERFORM align_with_plan(a, claimed);
  IF (SELECT count(*) FROM verdict_change) < claimed.changes THEN
    RETURN seen || '{"verdict": null, "note": "the store no longer holds all of its row images"}';
  END IF;
  differences := plan_differences(a);
  RETURN seen || jsonb_build_object(
    'verdict', CASE differences WHEN '{}' THEN 'matches' ELSE 'does_not_match' END, 'differences', differences,
    'not_compared', ARRAY(SELECT format('%s.%I', name, c) FROM verdict_target, unnest(not_compared) AS c ORDER BY 1));
END $$;
