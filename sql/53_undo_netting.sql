-- One step of walking a row's changes backwards. A column clashes when an earlier change left another value
-- in it than a later one found: someone else wrote it in between.
CREATE OR REPLACE FUNCTION walk_step(row_so_far undo_walk, old text[], new text[], written int[], digested int[])
RETURNS undo_walk LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
  now text[] := CASE WHEN row_so_far.checked IS NULL THEN new ELSE row_so_far.now END;
  back text[] := coalesce(row_so_far.back, new, old);
  checked boolean[] := coalesce(row_so_far.checked, array_fill(new IS NULL, ARRAY[cardinality(back)]));
  clash int := row_so_far.clash;
  place int;
BEGIN
  IF new IS NOT NULL THEN
    FOREACH place IN ARRAY coalesce(written, array_positions(array_fill(true, ARRAY[cardinality(new)]), true)) LOOP
      IF (checked[place] OR place = ANY (digested)) AND back[place] IS DISTINCT FROM new[place] THEN
        clash := place;
      ELSIF NOT checked[place] THEN
        now[place] := new[place];
        checked[place] := true;
      END IF;
      back[place] := old[place];
    END LOOP;
  END IF;
  RETURN (now, CASE WHEN old IS NOT NULL THEN back END, checked, clash);
END $$;

CREATE OR REPLACE AGGREGATE walk_backwards(text[], text[], int[], int[]) (SFUNC = walk_step, STYPE = undo_walk);

-- Moves the changes whose keys were touched more than once into plan_knot. False if there are none.
CREATE OR REPLACE FUNCTION gather_knots() RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
  CREATE TEMP TABLE plan_knot (LIKE plan_row INCLUDING STORAGE) ON COMMIT DROP;
  CREATE TEMP TABLE plan_step (n bigint) ON COMMIT DROP;
  CREATE TEMP TABLE plan_busy ON COMMIT DROP AS
  SELECT target, key FROM (
    SELECT target, back_key FROM plan_row UNION ALL SELECT target, now_key FROM plan_row WHERE now_key IS DISTINCT FROM back_key
  ) AS touches (target, key) WHERE key IS NOT NULL GROUP BY target, key HAVING count(*) > 1;
  IF NOT EXISTS (SELECT FROM plan_busy) THEN
    RETURN false;
  END IF;
  ANALYZE plan_busy;
  WITH taken AS (DELETE FROM plan_row WHERE (target, back_key) IN (SELECT * FROM plan_busy) RETURNING *)
  INSERT INTO plan_knot SELECT * FROM taken;
  WITH taken AS (DELETE FROM plan_row WHERE (target, now_key) IN (SELECT * FROM plan_busy) RETURNING *)
  INSERT INTO plan_knot SELECT * FROM taken;
  ANALYZE plan_knot (n, target);
  RETURN true;
END $$;

-- A stay is the time one row spends under one key. A change of key links one stay to the next.
CREATE OR REPLACE FUNCTION trace_stays() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  CREATE TEMP TABLE plan_event ON COMMIT DROP AS
  SELECT target, key, n, kind, (kind = 'arrives') <> (previous = 'leaves') AS is_broken, is_link,
         count(*) FILTER (WHERE kind = 'arrives' OR previous IS NULL OR previous = 'leaves') OVER (ORDER BY target, key, n) AS stay
  FROM (
    SELECT *, lag(kind) OVER (PARTITION BY target, key ORDER BY n) AS previous FROM (
      SELECT target, n, back_key, CASE WHEN back_key = now_key THEN 'stays' ELSE 'leaves' END, false
      FROM plan_knot WHERE back_key IS NOT NULL
      UNION ALL
      SELECT target, n, now_key, 'arrives', back_key IS NOT NULL FROM plan_knot
      WHERE now_key IS NOT NULL AND now_key IS DISTINCT FROM back_key
    ) AS events (target, n, key, kind, is_link)
  ) ordered;
  ANALYZE plan_event (n, stay, is_link, is_broken);
  CREATE TEMP TABLE plan_link ON COMMIT DROP AS
  SELECT earlier.stay AS earlier, later.stay AS later
  FROM plan_event later JOIN plan_event earlier USING (n) WHERE later.is_link AND NOT earlier.is_link;
  CREATE INDEX ON plan_link (earlier);
  ANALYZE plan_link;
END $$;

-- Nets the changes of each row into one plan row. A row that is deleted and one that returns under the same
-- key become one update, so that no foreign key acts on it. plan_step lists the changes of rows that were only
-- ever updated under one key, which can be replayed.
CREATE OR REPLACE FUNCTION net_keyed_rows() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF NOT gather_knots() THEN
    RETURN;
  END IF;
  PERFORM trace_stays();
  WITH RECURSIVE lives (stay, life) AS (
    SELECT later, earlier FROM plan_link l WHERE NOT EXISTS (SELECT FROM plan_link WHERE later = l.earlier)
    UNION ALL
    SELECT (SELECT later FROM plan_link WHERE earlier = lives.stay), life FROM lives WHERE stay IS NOT NULL
  ), walked AS MATERIALIZED (
    SELECT k.target, coalesce(lives.life, e.stay) AS life, max(k.n) AS n, max(k.lsn) AS lsn,
           bool_and(k.back_key IS NOT DISTINCT FROM k.now_key) AS stayed,
           walk_backwards(k.back, k.now, k.written, t.digested ORDER BY k.n DESC) AS walk
    FROM plan_knot k JOIN plan_event e ON e.n = k.n AND NOT e.is_link LEFT JOIN lives USING (stay)
    JOIN plan_target t ON t.id = k.target GROUP BY 1, 2
  ), replayable AS (
    INSERT INTO plan_step SELECT e.n FROM plan_event e JOIN walked w ON w.life = e.stay AND w.stayed
  ), netted AS MATERIALIZED (
    SELECT w.target, w.n, w.lsn, (walk).back, (walk).now, array_positions((walk).checked, true) AS checked,
           key_of((walk).back, t.key) AS back_key, key_of((walk).now, t.key) AS now_key, (walk).clash
    FROM walked w JOIN plan_target t ON t.id = w.target
  ), paired AS (
    SELECT * FROM netted WHERE (back IS NULL) = (now IS NULL)
    UNION ALL
    SELECT coalesce(d.target, i.target), greatest(d.n, i.n), greatest(d.lsn, i.lsn), i.back, d.now,
           CASE WHEN d.target = i.target THEN d.checked END, i.back_key, d.now_key, coalesce(d.clash, i.clash)
    FROM (SELECT * FROM netted WHERE back IS NULL AND now IS NOT NULL) d
    FULL JOIN (SELECT * FROM netted WHERE now IS NULL AND back IS NOT NULL) i ON i.target = d.target AND i.back_key = d.now_key
  ), clashes AS (
    INSERT INTO plan_conflict
    SELECT n, t.name, describe_key(t, coalesce(k.now, k.back)),
           format('column %I was changed in between by a writer that is left out', t.columns[clash])
    FROM paired JOIN plan_knot k USING (n) JOIN plan_target t ON t.id = k.target WHERE clash IS NOT NULL
  )
  INSERT INTO plan_row
  SELECT n, lsn, target, CASE WHEN back IS NULL THEN 'd' WHEN now IS NULL THEN 'i' ELSE 'u' END::"char", back_key, now_key, back, now, checked,
         CASE WHEN checked IS NOT NULL THEN ARRAY(SELECT place FROM unnest(checked) AS place WHERE back[place] IS DISTINCT FROM now[place]) END
  FROM paired WHERE coalesce(back, now) IS NOT NULL;

  IF EXISTS (SELECT FROM plan_event WHERE is_broken) THEN
    INSERT INTO plan_conflict
    SELECT DISTINCT r.n, t.name, describe_key(t, CASE e.kind WHEN 'arrives' THEN k.now ELSE k.back END),
           'the key was taken or given up by a writer that is left out'
    FROM plan_event e JOIN plan_knot k USING (n) JOIN plan_target t ON t.id = k.target
    JOIN (SELECT n, target, unnest(ARRAY[back_key, now_key]) AS key FROM plan_row) r ON (r.target, r.key) = (e.target, e.key)
    WHERE e.is_broken;
  END IF;
END $$;
