-- Every change in a session's window, whoever made it, to the baseline's tables that were truncated. `stretch` counts
-- the table's earlier truncates, so a truncate removes what its own stretch added: in stretch 0, the baseline too.
CREATE OR REPLACE FUNCTION truncated_stretches(s session)
RETURNS TABLE (n bigint, lsn pg_lsn, shape_id text, image text, stretch bigint) LANGUAGE sql STABLE AS $$
  SELECT *, count(*) FILTER (WHERE image LIKE '{T%')
    OVER (PARTITION BY shape_id ORDER BY n ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
  FROM images_between(s.connector_id, s.from_lsn,
                      (SELECT max(lsn) + 1 FROM member WHERE session_id = s.id AND truncates))
  WHERE shape_id IN (
    SELECT c.shape_id FROM member m, shape_counts(m.shapes, m.counts) c WHERE m.session_id = s.id AND m.truncates AND c.truncates > 0)
$$;

-- Exclusions do not change what a truncate removed, so the seal can settle it once.
CREATE OR REPLACE FUNCTION measure_truncates(s session) RETURNS void LANGUAGE plpgsql SET jit = off AS $$
DECLARE
  copy bigint := baseline_of(s);
BEGIN
  DELETE FROM baseline_truncate WHERE baseline_id = copy;
  IF NOT EXISTS (SELECT FROM member WHERE session_id = s.id AND truncates) THEN
    RETURN;
  END IF;
  WITH stretches AS (
    SELECT shape_id, stretch, max(lsn) FILTER (WHERE image LIKE '{T%') AS lsn, sum(rows_added(image)) AS added
    FROM truncated_stretches(s) GROUP BY 1, 2
  ), faults AS MATERIALIZED (
    SELECT relid, '0/0'::pg_lsn AS lsn, reason, detail FROM baseline_table WHERE baseline_id = copy AND reason IS NOT NULL
    UNION ALL
    SELECT b.relid, min(t.lsn), f.reason, f.detail
    FROM tx t, unnest(t.shapes) AS used (id), shape changed, baseline_table b, shape copied,
         change_fault(copied, changed, t.kept < t.changes) f
    WHERE t.connector_id = s.connector_id AND t.lsn >= s.from_lsn AND t.lsn < s.to_lsn AND changed.id = used.id
      AND b.baseline_id = copy AND b.name = changed.table_name AND copied.id = b.shape_id AND f.reason IS NOT NULL
    GROUP BY 1, 3, 4
  )
  INSERT INTO baseline_truncate
  SELECT copy, x.lsn, x.shape_id, count(*), sum(x.added + CASE x.stretch WHEN 0 THEN b.rows ELSE 0 END), f.reason, f.detail
  FROM stretches x JOIN shape ON shape.id = x.shape_id COLLATE "C"
  JOIN baseline_table b ON b.baseline_id = copy AND b.name = shape.table_name
  LEFT JOIN LATERAL (SELECT reason, detail FROM faults WHERE relid = b.relid AND lsn <= x.lsn ORDER BY lsn LIMIT 1) f ON true
  WHERE x.lsn IS NOT NULL GROUP BY x.lsn, x.shape_id, f.reason, f.detail;
END $$;

CREATE OR REPLACE FUNCTION included_truncates(s session) RETURNS SETOF baseline_truncate LANGUAGE sql STABLE AS $$
  SELECT t.* FROM baseline_truncate t
  WHERE t.baseline_id = baseline_of(s) AND EXISTS (SELECT FROM member m WHERE m.session_id = s.id AND m.lsn = t.lsn AND NOT m.excluded)
$$;

-- A session's included counts, with each truncate whose rows are known counted as their deletes.
CREATE OR REPLACE FUNCTION shapes_with_baseline(s session)
RETURNS TABLE (shape shape, inserts numeric, updates numeric, deletes numeric, truncates numeric, capped bigint)
LANGUAGE sql STABLE AS $$
  SELECT c.shape, c.inserts, c.updates, c.deletes + coalesce(known.rows, 0), c.truncates - coalesce(known.truncates, 0), c.capped
  FROM session_shapes(s.id, false) c
  LEFT JOIN (
    SELECT shape_id, sum(rows) AS rows, sum(truncates) AS truncates FROM included_truncates(s) WHERE reason IS NULL GROUP BY 1
  ) known ON known.shape_id = (c.shape).id
$$;

CREATE OR REPLACE FUNCTION truncate_refusals(s session, options jsonb) RETURNS TABLE (reason text, table_name text, detail text)
LANGUAGE sql STABLE AS $$
  SELECT DISTINCT t.reason, shape.root, 'the rows that the TRUNCATE removed are not known: ' || t.detail
  FROM included_truncates(s) t JOIN shape ON shape.id = t.shape_id WHERE t.reason IS NOT NULL AND is_chosen(options, shape.root)
$$;

-- Adds to plan_row, at the place of each included truncate, a delete of every row that it removed.
CREATE OR REPLACE FUNCTION load_truncated_rows(s session) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  cuts bigint[];
  room bigint;
BEGIN
  IF NOT EXISTS (SELECT FROM included_truncates(s) t JOIN plan_shape shape ON shape.id = t.shape_id) THEN
    RETURN;
  END IF;
  CREATE TEMP TABLE plan_removed ON COMMIT DROP AS
  WITH changes AS MATERIALIZED (
    SELECT * FROM truncated_stretches(s) WHERE shape_id IN (SELECT id FROM plan_shape)
  ), truncates AS MATERIALIZED (
    SELECT n, lsn, shape_id, stretch FROM changes JOIN included_truncates(s) USING (lsn, shape_id) WHERE image LIKE '{T%'
  ), images AS (
    SELECT t.n, t.lsn, t.shape_id, c.image FROM truncates t JOIN changes c USING (shape_id, stretch) WHERE c.n < t.n
    UNION ALL
    SELECT t.n, t.lsn, t.shape_id, unnest(f.images)
    FROM truncates t JOIN baseline_table b USING (shape_id) JOIN baseline_frame f USING (baseline_id, relid)
    WHERE b.baseline_id = baseline_of(s) AND t.stretch = 0
  )
  SELECT n, lsn, shape_id, side.cells COLLATE "C" AS cells, sum(side.copies) AS copies
  FROM (SELECT n, lsn, shape_id, width, image::text[] AS cells FROM images JOIN plan_shape shape ON shape.id = shape_id OFFSET 0) parsed,
       LATERAL (VALUES (new_cells(cells, width), 1), (old_cells(cells, width), -1)) AS side (cells, copies)
  WHERE side.cells IS NOT NULL GROUP BY 1, 2, 3, 4 HAVING sum(side.copies) <> 0;

  INSERT INTO plan_refusal
  SELECT 'coverage', root, 'the rows that the TRUNCATE removed are not known: the baseline and the recorded changes do not add up'
  FROM included_truncates(s) t JOIN shape ON shape.id = t.shape_id
  LEFT JOIN (SELECT lsn, shape_id, sum(copies) AS rows, min(copies) AS fewest FROM plan_removed GROUP BY 1, 2) found USING (lsn, shape_id)
  WHERE t.shape_id IN (SELECT id FROM plan_shape) AND (found.fewest < 0 OR coalesce(found.rows, 0) <> t.rows) GROUP BY root;

  -- n orders the changes and tells them apart, so each truncate gets a run of numbers to itself.
  SELECT array_agg(DISTINCT n ORDER BY n), sum(abs(copies)) INTO cuts, room FROM plan_removed;
  UPDATE plan_row SET n = n + room * width_bucket(n, cuts) WHERE n > cuts[1];
  INSERT INTO plan_row (n, lsn, target, action, back_key, back)
  SELECT r.n + room * (width_bucket(r.n, cuts) - 1) + row_number() OVER (), r.lsn, shape.target, 'i', key_of(back, shape.key), back
  FROM plan_removed r JOIN plan_shape shape ON shape.id = r.shape_id, generate_series(1, r.copies),
       coalesce(pick(r.cells, shape.places), r.cells) AS picked (back);
  DROP TABLE plan_removed;
  ANALYZE plan_row (target, action);
END $$;

-- Statements of a PL/pgSQL block that move each sequence past the keys of the tables that `tables_sql` selects.
CREATE OR REPLACE FUNCTION advance_sequences_sql(tables_sql text) RETURNS text LANGUAGE sql STABLE AS $$
  SELECT replace($sql$DECLARE
  counter record; furthest numeric; latest numeric;
BEGIN
  FOR counter IN
    SELECT DISTINCT s.seqrelid::regclass AS sequence, a.attrelid::regclass AS rel, a.attname, sign(s.seqincrement::numeric) AS direction,
           s.seqincrement, s.seqmin, s.seqmax
    FROM (TABLES) AS restored (rel)
    JOIN pg_attribute a ON a.attrelid IN (rel, pg_partition_root(rel)) AND a.attnum > 0 AND NOT a.attisdropped
    JOIN pg_type t ON t.oid = a.atttypid AND t.typcategory = 'N'
    JOIN pg_sequence s ON s.seqrelid IN (
      SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND (refobjid, refobjsubid) = (a.attrelid, a.attnum)
      UNION ALL
      SELECT refobjid FROM pg_attrdef d JOIN pg_depend ON (classid, objid) = (d.tableoid, d.oid) WHERE (adrelid, adnum) = (a.attrelid, a.attnum))
  LOOP
    EXECUTE format('SELECT %s(%I)::numeric FROM %s WHERE %2$I::numeric BETWEEN $1 AND $2',
                   CASE counter.direction WHEN 1 THEN 'max' ELSE 'min' END, counter.attname, counter.rel)
    INTO furthest USING counter.seqmin, counter.seqmax;
    EXECUTE format('SELECT last_value::numeric - CASE WHEN is_called THEN 0 ELSE $1 END FROM %s', counter.sequence)
    INTO latest USING counter.direction;
    PERFORM setval(counter.sequence, furthest::bigint) WHERE (furthest - latest) * counter.direction > 0;
  END LOOP;
END;$sql$, 'TABLES', tables_sql)
$$;

-- TRUNCATE … RESTART IDENTITY leaves a sequence behind the rows that the undo puts back. Null if it undoes no truncate.
CREATE OR REPLACE FUNCTION script_sequences(s session) RETURNS text LANGUAGE sql AS $$
  SELECT E'\n-- Move on any sequence that the TRUNCATE restarted.\n'
    || advance_sequences_sql('VALUES ' || string_agg(format('(%s::regclass)', literal(name)), ', ' ORDER BY id))
  FROM plan_target WHERE id IN (SELECT shape.target FROM included_truncates(s) t JOIN plan_shape shape ON shape.id = t.shape_id)
$$;

-- The better next step after a refusal, where there is a baseline to rescue from.
CREATE OR REPLACE FUNCTION rescue_step(reason text, s session) RETURNS text LANGUAGE sql STABLE AS $$
  SELECT format('The session has a baseline: "deedglass observe show %s --rescue-sql" restores its tables as of the open.', s.id)
  WHERE reason IN ('ddl', 'coverage', 'image_cap') AND s.state IN ('sealed', 'undoing') AND baseline_of(s) IS NOT NULL
$$;
