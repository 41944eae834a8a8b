-- The planner works in temporary tables that last until commit:
--   plan_catalog  each table at the open, at the close and at the newest probe
--   plan_target   the tables to write          plan_shape    how each shape's images map onto one of them
--   plan_row      the rows to write            plan_refusal  the reasons against
--   plan_conflict the conflicts that the log alone shows
--   plan_mode     what a conflict does: stop, skip or check
CREATE OR REPLACE FUNCTION create_plan_tables(options jsonb) RETURNS void LANGUAGE plpgsql SET client_min_messages = warning AS $$
BEGIN
  DROP TABLE IF EXISTS pg_temp.plan_catalog, pg_temp.plan_target, pg_temp.plan_shape, pg_temp.plan_row, pg_temp.plan_refusal,
    pg_temp.plan_busy, pg_temp.plan_knot, pg_temp.plan_step, pg_temp.plan_event, pg_temp.plan_link, pg_temp.plan_switch,
    pg_temp.plan_mode, pg_temp.plan_conflict, pg_temp.plan_copy, pg_temp.plan_need;
  CREATE TEMP TABLE plan_catalog (relid oid PRIMARY KEY, opened catalog_table, closed catalog_table, current catalog_table) ON COMMIT DROP;
  CREATE TEMP TABLE plan_target OF undo_target (id PRIMARY KEY) ON COMMIT DROP;
  CREATE TEMP TABLE plan_shape (id text COLLATE "C", target int, width int, places int[], key int[]) ON COMMIT DROP;
  -- `now` is what the row must hold and `back` what it returns to; a delete has no `back` and an insert no `now`.
  CREATE TEMP TABLE plan_row (
    n bigint, lsn pg_lsn, target int, action "char", back_key text COLLATE "C", now_key text COLLATE "C",
    back text[], now text[], checked int[], written int[], trade int, turn int
  ) ON COMMIT DROP;
  -- Compressing large rows would cost more than all the rest of the plan.
  ALTER TABLE plan_row ALTER back SET STORAGE EXTERNAL, ALTER now SET STORAGE EXTERNAL;
  CREATE TEMP TABLE plan_refusal (reason text, table_name text, detail text) ON COMMIT DROP;
  CREATE TEMP TABLE plan_conflict (n bigint, table_name text, key text, problem text) ON COMMIT DROP;
  CREATE TEMP TABLE plan_mode ON COMMIT DROP AS
  SELECT CASE WHEN options @> '{"check": true}' THEN 'check' WHEN options @> '{"skip_conflicts": true}' THEN 'skip' ELSE 'stop' END AS on_conflict;
END $$;

CREATE OR REPLACE FUNCTION skips_conflicts() RETURNS boolean LANGUAGE sql STABLE AS $$
  SELECT on_conflict = 'skip' FROM plan_mode
$$;

CREATE OR REPLACE FUNCTION probe_at(s session, fence pg_lsn) RETURNS probe LANGUAGE sql STABLE AS $$
  SELECT * FROM probe WHERE connector_id = s.connector_id AND lsn = fence
$$;

CREATE OR REPLACE FUNCTION pick(cells text[], places int[]) RETURNS text[] LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
  picked text[] := '{}';
  place int;
BEGIN
  FOREACH place IN ARRAY places LOOP
    picked := array_append(picked, cells[place]);
  END LOOP;
  RETURN picked;
END $$;

CREATE OR REPLACE FUNCTION key_of(cells text[], key int[]) RETURNS text LANGUAGE sql STABLE
RETURN CASE cardinality(key)
  WHEN 1 THEN cells[key[1]]
  WHEN 2 THEN length(cells[key[1]])::text || ':' || cells[key[1]] || cells[key[2]]
  ELSE pick(cells, key)::text END;

CREATE OR REPLACE FUNCTION places_of(names text[], columns text[]) RETURNS int[] LANGUAGE sql IMMUTABLE STRICT AS $$
  SELECT ARRAY(SELECT array_position(columns, name) FROM unnest(names) AS name)
$$;

CREATE OR REPLACE FUNCTION json_texts(list jsonb) RETURNS text[] LANGUAGE sql IMMUTABLE STRICT AS $$
  SELECT ARRAY(SELECT jsonb_array_elements_text(list))
$$;

-- The unique index that identifies a table's rows: one that held throughout, and whose values were stored.
CREATE OR REPLACE FUNCTION stable_key(opened catalog_table, closed catalog_table, current catalog_table, digested text[])
RETURNS jsonb LANGUAGE sql IMMUTABLE AS $$
  SELECT u FROM jsonb_array_elements(closed.uniques) AS u
  WHERE (u -> 'is_key')::boolean AND NOT u -> 'columns' ?| digested
    AND u IN (SELECT jsonb_array_elements(opened.uniques) INTERSECT SELECT jsonb_array_elements(current.uniques))
  LIMIT 1
$$;

-- A partitioned table is written as one, unless only its partitions have keys.
CREATE OR REPLACE FUNCTION plan_targets(s session, options jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO plan_catalog
  SELECT relid, opened, closed, current
  FROM catalog_tables((probe_at(s, s.close_probe)).catalog) closed
  FULL JOIN catalog_tables((latest_probe(s.connector_id)).catalog) current USING (relid)
  LEFT JOIN catalog_tables((probe_at(s, s.open_probe)).catalog) opened USING (relid);

  WITH shapes AS MATERIALIZED (
    SELECT shape, leaf.relid AS leaf,
      CASE WHEN root.relid IS NULL OR ((leaf.closed).uniques @> '[{"is_key": true}]' AND NOT (root.closed).uniques @> '[{"is_key": true}]')
           THEN leaf.relid ELSE root.relid END AS relid
    FROM undo_shapes(s, options)
    LEFT JOIN plan_catalog leaf ON (leaf.closed).name = (shape).table_name
    LEFT JOIN plan_catalog root ON root.relid = (leaf.closed).root
    WHERE NOT EXISTS (SELECT FROM plan_refusal r WHERE r.table_name = (shape).root)
  ), unknown AS (
    INSERT INTO plan_refusal
    SELECT 'ddl', (shape).root, format('%s did not exist under that name when the session closed', (shape).table_name)
    FROM shapes WHERE relid IS NULL
  ), targets AS (
    INSERT INTO plan_target (id, name, current, leaves, columns, types, digested, identity, key, key_equals, key_is_deferrable)
    SELECT row_number() OVER (ORDER BY (c.closed).name COLLATE "C"), (c.closed).name, c.current, t.leaves, plain.names, plain.types,
           array_remove(places_of(t.digested, plain.names), NULL), array_positions(plain.identity, true),
           places_of(json_texts(key -> 'columns'), plain.names), json_texts(key -> 'equals'), NOT (key -> 'immediate')::boolean
    FROM (
      SELECT relid, array_agg(DISTINCT leaf) AS leaves, array_remove(array_agg(DISTINCT digested), NULL) AS digested
      FROM shapes LEFT JOIN unnest((shape).digested) AS digested ON true GROUP BY relid
    ) t
    JOIN plan_catalog c USING (relid),
    LATERAL (
      SELECT coalesce(array_agg(name ORDER BY num), '{}') AS names, array_agg(type ORDER BY num) AS types,
             array_agg(identity ORDER BY num) AS identity
      FROM catalog_columns((c.closed).columns) WHERE NOT generated
    ) plain,
    stable_key(c.opened, c.closed, c.current, t.digested) AS key
    RETURNING id, name, columns, key
  )
  INSERT INTO plan_shape
  SELECT (shape).id, t.id, cardinality((shape).columns),
         CASE WHEN t.columns <> (shape).columns THEN places_of(t.columns, (shape).columns) END, t.key
  FROM shapes JOIN plan_catalog c USING (relid) JOIN targets t ON t.name = (c.closed).name;

  UPDATE plan_target t SET stem = CASE WHEN named.bare ~ '^[a-z][a-z0-9_]{0,49}$' AND named.alone THEN named.bare ELSE t.id::text END,
    relations = t.leaves || (t.current).relid || (t.current).root
  FROM (SELECT id, bare, count(*) OVER (PARTITION BY bare) = 1 AS alone FROM plan_target, split_part(name, '.', 2) AS bare) named
  WHERE named.id = t.id;
  ANALYZE plan_shape;
END $$;

CREATE OR REPLACE FUNCTION every_place(t undo_target) RETURNS int[] LANGUAGE sql IMMUTABLE AS $$
  SELECT ARRAY(SELECT generate_series(1, cardinality(t.columns)))
$$;

CREATE OR REPLACE FUNCTION without(places int[], unwanted int[]) RETURNS int[] LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
  RETURN (
    SELECT ARRAY(SELECT place FROM unnest(places) AS place WHERE place <> ALL (coalesce(unwanted, '{}'))));
END $$;

CREATE OR REPLACE FUNCTION among(places int[], wanted int[]) RETURNS int[] LANGUAGE sql IMMUTABLE AS $$
  SELECT ARRAY(SELECT place FROM unnest(places) AS place WHERE place = ANY (wanted))
$$;

CREATE OR REPLACE FUNCTION has_new_columns(t undo_target) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
  SELECT EXISTS (SELECT FROM catalog_columns((t.current).columns) WHERE NOT generated AND name <> ALL (t.columns))
$$;

-- A table that changed after the window matters only where the undo reads or writes what changed.
CREATE OR REPLACE FUNCTION refuse_later_ddl() RETURNS void LANGUAGE sql AS $$
  INSERT INTO plan_refusal
  SELECT 'ddl', t.name, problem || ' after the session'
  FROM plan_target t JOIN plan_catalog c ON (c.closed).name = t.name, LATERAL (SELECT CASE
    WHEN (t.current).relid IS NULL THEN 'it was dropped'
    WHEN (t.current).name <> t.name THEN 'it was renamed'
    WHEN EXISTS (
      SELECT FROM unnest(t.leaves) AS leaf JOIN plan_catalog l ON l.relid = leaf
      WHERE (l.current).root IS DISTINCT FROM (l.closed).root) THEN 'a partition was dropped, attached or detached'
    WHEN t.inserts > 0 AND EXISTS (
      SELECT FROM unnest(t.leaves) AS leaf JOIN plan_catalog l ON l.relid = leaf WHERE was_rewritten(l.closed, l.current))
      THEN 'it was rewritten'
    WHEN NOT (c.current).types::jsonb @> (c.closed).types::jsonb AND EXISTS (
      SELECT FROM unnest(CASE WHEN t.inserts > 0 THEN t.types ELSE pick(t.types, t.written) END) AS type WHERE type LIKE '%.%')
      THEN 'a type that it uses had a label or an attribute changed'
    WHEN may_rewrite(t) AND has_new_columns(t) THEN 'it gained a column'
    ELSE (
      SELECT format('column %I was dropped, renamed or retyped', min(name)) FROM (
        SELECT num, name, type, generated FROM catalog_columns((c.closed).columns)
        WHERE name = ANY (CASE WHEN t.deletes + t.inserts > 0 OR may_rewrite(t) THEN t.columns
                               ELSE pick(t.columns, t.key || t.checked) END)
        EXCEPT SELECT num, name, type, generated FROM catalog_columns((t.current).columns)
      ) changed HAVING count(*) > 0)
  END) AS p (problem)
  WHERE problem IS NOT NULL
$$;
