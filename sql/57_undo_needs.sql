-- When conflicts are skipped, a plan row is undone only together with those it needs, or after them.

-- The values that plan rows bring to these columns (`back`) or take from them (`now`). Nulls bind nothing.
CREATE OR REPLACE FUNCTION moved_values(t undo_target, places int[], side text) RETURNS TABLE (n bigint, content text)
LANGUAGE sql STABLE AS $$
  SELECT n, loosely(key_of(cells, places)) FROM plan_row, LATERAL (SELECT CASE side WHEN 'back' THEN back ELSE now END) AS c (cells)
  WHERE target = t.id AND (action IN ('d', 'i') OR (action = 'u' AND checked && places))
    AND cells IS NOT NULL AND array_position(pick(cells, places), NULL) IS NULL
$$;

-- The same, for columns that are unique. Under a partial index many rows may share a value, which then shows no need.
CREATE OR REPLACE FUNCTION moved_unique_values(t undo_target, places int[], side text) RETURNS TABLE (n bigint, content text)
LANGUAGE sql STABLE AS $$
  SELECT n, content FROM (SELECT *, count(*) OVER (PARTITION BY content) AS rows FROM moved_values(t, places, side)) v WHERE rows <= 8
$$;

-- The foreign keys between two targets, by the places of their columns.
CREATE OR REPLACE FUNCTION planned_references() RETURNS TABLE (parent undo_target, referenced int[], child undo_target, referring int[])
LANGUAGE sql STABLE AS $$
  SELECT p::undo_target, f.referenced, c::undo_target, places_of(referring_columns(f.pairs), c.columns)
  FROM plan_target p, inbound_keys(p) f JOIN plan_target c ON f.child = ANY (c.relations)
$$;

-- A keyless update is undone by a delete and an insert. They get one number, so that neither is done alone.
CREATE OR REPLACE FUNCTION join_keyless_halves() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  CREATE INDEX ON plan_copy (made_by);
  ANALYZE plan_copy (made_by, taken_by);
  WITH RECURSIVE lives (first, latest) AS (
    SELECT taken_by, taken_by FROM plan_copy WHERE made_by IS NULL
    UNION ALL
    SELECT first, (SELECT taken_by FROM plan_copy WHERE made_by = latest) FROM lives WHERE latest IS NOT NULL
  )
  UPDATE plan_row SET n = first FROM lives
  WHERE n = latest AND first <> latest AND action = 'd' AND target IN (SELECT id FROM plan_target WHERE key IS NULL);
END $$;

-- Postgres expects few moved values, and would join them in a quadratic loop.
CREATE OR REPLACE FUNCTION plan_needs() RETURNS void LANGUAGE plpgsql SET enable_nestloop = off AS $$
DECLARE
  link record;
BEGIN
  CREATE TEMP TABLE plan_need (n bigint, needs bigint) ON COMMIT DROP;
  FOR link IN
    SELECT t::undo_target AS t, places FROM plan_target t, LATERAL (
      SELECT DISTINCT places_of(json_texts(u -> 'reads'), t.columns) FROM plan_catalog c, jsonb_array_elements((c.current).uniques) AS u
      WHERE c.relid = ANY (t.leaves)) AS u (places)
    WHERE places && t.written OR (t.deletes > 0 AND t.inserts > 0)
  LOOP
    -- A unique value returns to a row once its holder has given it up.
    INSERT INTO plan_need SELECT wants.n, holds.n
    FROM moved_values(link.t, link.places, 'back') wants JOIN moved_unique_values(link.t, link.places, 'now') holds USING (content)
    WHERE wants.n <> holds.n;
  END LOOP;
  FOR link IN SELECT * FROM planned_references() LOOP
    -- A child returns once its parent has, and a parent goes once its children have.
    INSERT INTO plan_need
    SELECT c.n, p.n FROM moved_unique_values(link.parent, link.referenced, 'back') p
    JOIN moved_values(link.child, link.referring, 'back') c USING (content) WHERE c.n <> p.n
    UNION ALL
    SELECT p.n, c.n FROM moved_unique_values(link.parent, link.referenced, 'now') p
    JOIN moved_values(link.child, link.referring, 'now') c USING (content) WHERE c.n <> p.n;
  END LOOP;
END $$;
