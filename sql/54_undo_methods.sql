-- The foreign keys that point at a target, or at one of its partitions. One "acts" when it does more than check
-- at the end of the statement.
CREATE OR REPLACE FUNCTION inbound_keys(t undo_target)
RETURNS TABLE (name text, child oid, child_name text, child_is_partitioned boolean, on_update text, on_delete text,
               pairs jsonb, referenced int[], acts boolean) LANGUAGE sql STABLE AS $$
  SELECT f.name, f.child, f.child_name, f.child_is_partitioned, f.on_update, f.on_delete, f.pairs,
         ARRAY(SELECT array_position(t.columns, pair ->> 'parent') FROM jsonb_array_elements(f.pairs) AS pair),
         (f.on_update, f.on_delete) <> ('a', 'a')
  FROM plan_catalog c, jsonb_to_recordset((c.current).inbound) AS f (
    name text, child oid, child_name text, child_is_partitioned boolean, inherited boolean, on_update text, on_delete text, pairs jsonb)
  WHERE c.relid = ANY (t.relations) AND NOT f.inherited
$$;

CREATE OR REPLACE FUNCTION referring_columns(pairs jsonb) RETURNS text[] LANGUAGE sql IMMUTABLE AS $$
  SELECT ARRAY(SELECT pair ->> 'child' FROM jsonb_array_elements(pairs) AS pair)
$$;

CREATE OR REPLACE FUNCTION equals_as_text(type text) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN type IN ('smallint', 'integer', 'bigint', 'uuid');

-- A type's own equality (citext, numeric, char) can be wider than its text's.
CREATE OR REPLACE FUNCTION loosely(content text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN lower(CASE WHEN strpos(content, '.') > 0 THEN rtrim(rtrim(content, '0'), '. ') ELSE rtrim(content) END);

-- Whether the undo gives one row the values, in these columns, that another row holds now.
CREATE OR REPLACE FUNCTION values_change_hands(t undo_target, places int[], among "char"[]) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
  RETURN EXISTS (
    SELECT FROM plan_row r, LATERAL (VALUES (r.back, true), (r.now, false)) AS side (cells, is_wanted)
    WHERE r.target = t.id AND r.action = ANY (among) AND cells IS NOT NULL
    GROUP BY loosely(key_of(cells, places))
    HAVING bool_or(is_wanted) AND NOT bool_and(is_wanted) AND min(r.n) <> max(r.n) AND count(key_of(cells, places)) > 0);
END $$;

-- The columns of unique indexes and exclusion constraints that could collide half-way through the updates.
CREATE OR REPLACE FUNCTION contested_columns(t undo_target) RETURNS int[] LANGUAGE plpgsql AS $$
BEGIN
  RETURN ARRAY(
    SELECT DISTINCT place
    FROM (
      SELECT DISTINCT (u -> 'plain')::boolean AS plain, places_of(json_texts(u -> 'columns'), t.columns) AS places,
             places_of(json_texts(u -> 'reads'), t.columns) AS reads
      FROM plan_catalog c, jsonb_array_elements((c.current).uniques) AS u
      WHERE c.relid = ANY (t.leaves) AND (u -> 'immediate')::boolean AND t.updates > 1
    ) u,
    -- A generated column may depend on any other.
    unnest(CASE WHEN array_position(reads, NULL) IS NULL THEN reads ELSE t.written END) AS place
    WHERE place = ANY (t.checked) AND CASE
      WHEN array_position(reads, NULL) IS NOT NULL THEN true
      WHEN NOT reads && t.written THEN false
      ELSE NOT plain OR values_change_hands(t, places, '{u}') END
    ORDER BY 1);
END $$;

--   in_place  updates each row where it is.
--   by_key    keys change hands: each key keeps its place and takes on the row that returns to it.
--   reinsert  deletes the rows and inserts them again.
CREATE OR REPLACE FUNCTION choose_method(t undo_target) RETURNS undo_target LANGUAGE plpgsql AS $$
DECLARE
  keys_change_hands boolean := CASE WHEN t.key && t.written THEN EXISTS (
    SELECT back_key FROM plan_row WHERE target = t.id AND back_key IS DISTINCT FROM now_key AND back_key IS NOT NULL
    INTERSECT SELECT now_key FROM plan_row WHERE target = t.id AND back_key IS DISTINCT FROM now_key) ELSE false END;
  references_change_hands boolean := EXISTS (
    SELECT FROM (SELECT DISTINCT referenced FROM inbound_keys(t) WHERE acts) f
    WHERE CASE
      WHEN array_position(referenced, NULL) IS NOT NULL THEN t.deletes + t.updates > 0
      WHEN NOT (referenced && t.written OR (t.deletes > 0 AND t.inserts > 0)) THEN false
      WHEN t.key IS NULL THEN true
      -- Netting has already paired the keys that are equal as text.
      WHEN referenced @> t.key AND referenced <@ t.key AND (SELECT bool_and(equals_as_text(type)) FROM unnest(pick(t.types, t.key)) AS type) THEN false
      ELSE values_change_hands(t, referenced, '{d,u,i}') END);
BEGIN
  t.contested := contested_columns(t);
  t.method := CASE
    WHEN t.identity && t.written OR (keys_change_hands AND without(t.identity, t.key) <> '{}') THEN 'reinsert'
    WHEN keys_change_hands THEN 'by_key'
    ELSE 'in_place' END;
  t.may_fall_back := CASE t.method
    WHEN 'reinsert' THEN EXISTS (SELECT FROM inbound_keys(t) WHERE acts)
    -- Rows that trade places also trade the values of every other unique index.
    WHEN 'by_key' THEN EXISTS (
      SELECT FROM plan_catalog c WHERE c.relid = ANY (t.leaves) AND jsonb_array_length((c.current).uniques) > 1)
    ELSE t.contested <> '{}' OR references_change_hands END;
  RETURN t;
END $$;

-- The log shows a way to pass unique values round, through spare ones. These rows retrace it, last step first.
CREATE OR REPLACE FUNCTION plan_replays() RETURNS void LANGUAGE sql AS $$
  INSERT INTO plan_row (n, target, action, back, now, checked)
  SELECT -step.n, t.id, 'r', step.back, step.now, step.written
  FROM plan_target t JOIN (
    SELECT * FROM plan_knot WHERE n IN (SELECT n FROM plan_step)
    UNION ALL
    SELECT * FROM plan_row r WHERE back_key = now_key AND NOT EXISTS (SELECT FROM plan_knot k WHERE k.n = r.n)
  ) step ON step.target = t.id
  WHERE t.method = 'in_place' AND step.written && t.contested
$$;

-- Whether rows written in the window may equal a keyless row that the undo deletes, and stay. They do where the
-- session also took copies away, which may have been older ones, where another writer added some, or where one of
-- several copies may be skipped.
CREATE OR REPLACE FUNCTION may_leave_spares(s session, t undo_target) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
  IF t.key IS NOT NULL OR t.deletes = 0 THEN
    RETURN false;
  END IF;
  RETURN other_writers(s, t) IS NOT NULL OR EXISTS (
    SELECT FROM plan_copy WHERE target = t.id AND taken_by IS NULL
      AND image IN (SELECT image FROM plan_copy WHERE target = t.id AND made_by IS NOT NULL AND taken_by IS NOT NULL))
    OR (skips_conflicts() AND EXISTS (SELECT FROM plan_copy WHERE target = t.id AND taken_by IS NULL GROUP BY image HAVING count(*) > 1));
END $$;

CREATE OR REPLACE FUNCTION plan_methods(s session) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  t undo_target;
BEGIN
  FOR t IN SELECT * FROM plan_target LOOP
    t := choose_method(t);
    t.has_trades := CASE WHEN t.method = 'in_place' THEN false WHEN values_stop_second_run() THEN false ELSE plan_trades(t) END;
    UPDATE plan_target SET contested = t.contested, method = t.method, may_fall_back = t.may_fall_back,
      has_trades = t.has_trades,
      spare_column = CASE WHEN may_leave_spares(s, t) THEN t.columns[(without(every_place(t), t.identity))[1]] END
    WHERE id = t.id;
  END LOOP;
  IF EXISTS (SELECT FROM plan_target WHERE contested <> '{}') THEN
    PERFORM plan_replays();
  END IF;
END $$;
