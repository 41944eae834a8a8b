-- SQL that lists the columns in which `back` and `now` differ. Spelled out, it is several times faster than a loop.
CREATE OR REPLACE FUNCTION changed_columns_sql() RETURNS text LANGUAGE sql AS $$
  SELECT format('CASE cardinality(back) %s END', string_agg(format('WHEN %s THEN array_positions(ARRAY[%s]::boolean[], true)', width, (
    SELECT string_agg(format('back[%s] IS DISTINCT FROM now[%1$s]', i), ', ') FROM generate_series(1, width) AS i)), ' '))
  FROM (SELECT DISTINCT cardinality(columns) FROM plan_target UNION SELECT 0) AS widths (width)
$$;

-- Makes each included change a plan row of its own. Netting then merges those that share a key.
CREATE OR REPLACE FUNCTION load_plan_rows(s session) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  -- Indexed and analysed, because the store's newest rows have no statistics and would be joined in a quadratic loop.
  CREATE TEMP TABLE plan_tx (lsn pg_lsn PRIMARY KEY) ON COMMIT DROP;
  INSERT INTO plan_tx SELECT lsn FROM member WHERE session_id = s.id AND NOT excluded;
  ANALYZE plan_tx;
  EXECUTE format($query$
    INSERT INTO plan_row
    SELECT n, lsn, target, CASE WHEN back IS NULL THEN 'd' WHEN now IS NULL THEN 'i' ELSE 'u' END::"char",
           key_of(back, key), key_of(now, key), back, now, changed, changed
    FROM (
      SELECT *, CASE WHEN now IS NOT NULL THEN %s END AS changed FROM (
        SELECT n, lsn, target, key,
               CASE WHEN places IS NULL THEN old_cells(cells, width) ELSE pick(old_cells(cells, width), places) END AS back,
               CASE WHEN places IS NULL THEN new_cells(cells, width) ELSE pick(new_cells(cells, width), places) END AS now
        FROM (
          SELECT i.n, i.lsn, shape.*, i.image::text[] AS cells
          FROM images_between($1, $2, $3) i JOIN plan_shape shape ON shape.id = i.shape_id
          WHERE i.lsn IN (SELECT lsn FROM plan_tx) AND i.image NOT LIKE '{T%%' OFFSET 0
        ) parsed OFFSET 0
      ) split OFFSET 0
    -- An update that changed nothing still makes a keyless row look like one of the session's.
    ) compared WHERE changed IS DISTINCT FROM '{}' OR key IS NULL$query$, changed_columns_sql())
  USING s.connector_id, s.from_lsn, s.to_lsn;
  DROP TABLE plan_tx;
  ANALYZE plan_row (target, action);
END $$;

CREATE OR REPLACE FUNCTION describe_key(t undo_target, cells text[]) RETURNS text LANGUAGE sql IMMUTABLE AS $$
  SELECT CASE WHEN t.key IS NULL THEN 'a row' ELSE (
    SELECT format('key (%s)=(%s)', string_agg(quote_ident(t.columns[place]), ', '), string_agg(left(cells[place], 100), ', '))
    FROM unnest(t.key) AS place) END
$$;

-- A table without a key is a multiset: what matters is how many copies of each row came and went.
CREATE OR REPLACE FUNCTION net_keyless_rows() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  -- A deferrable key may have held two rows at once, and then says nothing about which one moved on.
  UPDATE plan_target t SET key = NULL WHERE key_is_deferrable AND id IN (
    SELECT arrived.target FROM plan_row arrived
    JOIN plan_row later ON (later.target, later.lsn, later.back_key) = (arrived.target, arrived.lsn, arrived.now_key)
    WHERE arrived.now_key IS DISTINCT FROM arrived.back_key AND later.n > arrived.n
      AND arrived.target IN (SELECT id FROM plan_target WHERE key_is_deferrable));
  IF NOT EXISTS (SELECT FROM plan_target WHERE key IS NULL) THEN
    RETURN;
  END IF;
  -- Each copy that one change made is matched with one that another took away. Those left over are the plan.
  CREATE TEMP TABLE plan_copy (target int, image text COLLATE "C", made_by bigint, taken_by bigint) ON COMMIT DROP;
  ALTER TABLE plan_copy ALTER image SET STORAGE EXTERNAL;
  WITH changes AS (
    DELETE FROM plan_row WHERE target IN (SELECT id FROM plan_target WHERE key IS NULL)
    RETURNING n, target, back::text COLLATE "C", now::text COLLATE "C"
  )
  INSERT INTO plan_copy SELECT target, image, made.n, taken.n
  FROM (SELECT n, target, now AS image, row_number() OVER (PARTITION BY target, now ORDER BY n) AS copy FROM changes WHERE now IS NOT NULL) made
  FULL JOIN (SELECT n, target, back AS image, row_number() OVER (PARTITION BY target, back ORDER BY n) AS copy FROM changes WHERE back IS NOT NULL) taken
  USING (target, image, copy);
  INSERT INTO plan_row (n, target, action, now) SELECT made_by, target, 'd', image::text[] FROM plan_copy WHERE taken_by IS NULL;
  INSERT INTO plan_row (n, target, action, back) SELECT taken_by, target, 'i', image::text[] FROM plan_copy WHERE made_by IS NULL;
  IF skips_conflicts() THEN
    PERFORM join_keyless_halves();
  END IF;
END $$;

-- A digest cannot be written back, and cannot be compared with the live row.
CREATE OR REPLACE FUNCTION refuse_digests(s session) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF NOT EXISTS (SELECT FROM plan_target WHERE digested <> '{}') THEN
    RETURN;
  END IF;
  INSERT INTO plan_refusal
  SELECT 'sensitive', t.name, format('%s needs column %I, which was stored only as a digest', describe_key(t, r.back), t.columns[place])
  FROM plan_target t JOIN plan_row r ON r.target = t.id, unnest(t.digested) AS place
  WHERE CASE r.action WHEN 'i' THEN r.back[place] IS NOT NULL WHEN 'u' THEN place = ANY (r.written) END;

  UPDATE plan_row r SET checked = without(r.checked, t.digested) FROM plan_target t WHERE t.id = r.target AND r.checked && t.digested;

  -- The script sees by xmin that nobody wrote an inserted row after the window. Inside it, only the log can tell.
  WITH others AS MATERIALIZED (
    SELECT t.lsn, t.shapes, t.kept < t.changes AS capped FROM tx t
    WHERE t.connector_id = s.connector_id AND t.lsn >= s.open_probe AND t.lsn < s.close_probe
      AND NOT EXISTS (SELECT FROM member m WHERE m.session_id = s.id AND m.lsn = t.lsn AND NOT m.excluded)
  ), writes AS MATERIALIZED (
    SELECT shape.target, i.lsn, coalesce(key_of(coalesce(pick(cells, shape.places), cells), t.key), '') AS key
    FROM images_between(s.connector_id, s.open_probe, s.close_probe) i
    JOIN plan_shape shape ON shape.id = i.shape_id JOIN plan_target t ON t.id = shape.target AND t.digested <> '{}',
    new_cells(i.image::text[], shape.width) AS cells
    WHERE i.lsn IN (SELECT lsn FROM others) AND cells IS NOT NULL
  )
  INSERT INTO plan_conflict
  SELECT r.n, t.name, describe_key(t, r.now), 'it holds a digested value, and a writer that is left out may have changed it'
  FROM plan_target t JOIN plan_row r ON r.target = t.id AND r.action = 'd'
  WHERE t.digested <> '{}' AND (
    t.id IN (SELECT shape.target FROM others JOIN plan_shape shape ON shape.id = ANY (others.shapes) WHERE capped)
    OR (t.id, coalesce(r.now_key, ''), r.n) IN (
      SELECT w.target, w.key, later.n FROM writes w
      JOIN plan_row later ON later.target = w.target AND coalesce(later.now_key, '') = w.key AND coalesce(later.lsn < w.lsn, true)));
END $$;

CREATE OR REPLACE FUNCTION count_plan_rows() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  WITH kinds AS MATERIALIZED (
    SELECT target, action, checked, written, count(*) AS rows FROM plan_row GROUP BY 1, 2, 3, 4
  ), totals AS (
    SELECT target, coalesce(sum(rows) FILTER (WHERE action = 'd'), 0) AS deletes,
           coalesce(sum(rows) FILTER (WHERE action = 'u'), 0) AS updates, coalesce(sum(rows) FILTER (WHERE action = 'i'), 0) AS inserts
    FROM kinds GROUP BY target
  ), columns AS (
    SELECT target, array_agg(place ORDER BY place) AS checked,
           array_agg(place ORDER BY place) FILTER (WHERE rows = updates) AS always_checked,
           array_agg(place ORDER BY place) FILTER (WHERE written) AS written
    FROM (SELECT target, place, sum(rows) AS rows, bool_or(place = ANY (written)) AS written
          FROM kinds, unnest(checked) AS place GROUP BY 1, 2) places
    JOIN totals USING (target) GROUP BY target
  )
  UPDATE plan_target t
  SET deletes = totals.deletes, updates = totals.updates, inserts = totals.inserts, checked = coalesce(c.checked, '{}'),
      always_checked = coalesce(c.always_checked, '{}'), written = coalesce(c.written, '{}')
  FROM totals LEFT JOIN columns c USING (target) WHERE totals.target = t.id;
  DELETE FROM plan_target WHERE updates IS NULL;
END $$;
