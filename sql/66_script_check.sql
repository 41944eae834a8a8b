-- The read-only query that lists conflicts beforehand. It has the script's own conflict queries, and foresees
-- what the script leaves to foreign keys and plain unique indexes. The script counts those once one has stopped it.

-- What the staged rows will hold in these columns, as v1, v2 and so on, for those that get a new value there.
CREATE OR REPLACE FUNCTION wanted_values_sql(t undo_target, action "char", places int[]) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
  IF (action = 'i' OR (action = 'u' AND places && t.written)) IS NOT TRUE THEN
    RETURN NULL;
  END IF;
  RETURN format('SELECT %s, %s FROM %s s%s', row_label(t, action),
    (SELECT string_agg(CASE action WHEN 'i' THEN updated_value(t, place, NULL) ELSE final_value(t, place) END || ' AS v' || n, ', ')
     FROM unnest(places) WITH ORDINALITY AS p (place, n)),
    stage_name(t, action),
    CASE action WHEN 'u' THEN format(' JOIN %s t ON %s WHERE %s', target_sql(t), key_match(t, 'now'),
      each_column(t, among(places, t.written), 's.%2$s IS DISTINCT FROM s.%3$s', ' OR ')) END);
END $$;

-- A row returns, and the row that it refers to is gone.
CREATE OR REPLACE FUNCTION missing_parent_queries(t undo_target, action "char") RETURNS SETOF text LANGUAGE sql STABLE AS $$
  SELECT lines(
    format('SELECT w.table_name, w.key, %s', literal(format('the row of %s that it refers to is gone', (parent.current).name))),
    format('FROM (%s) AS w (table_name, key)', wanted),
    format('WHERE ROW(%s) IS NOT NULL AND NOT EXISTS (SELECT FROM %s p WHERE %s)', k.referring,
           table_sql((parent.current).name, (parent.current).partitioned), k.in_table), (
      SELECT string_agg(format('  AND NOT EXISTS (SELECT FROM (%s) p WHERE %s)', returning_parents, k.in_plan), E'\n')
      FROM plan_stages(parent.relid) p, wanted_values_sql(p.t, p.action, places_of(k.referenced, (p.t).columns)) AS returning_parents
      WHERE returning_parents IS NOT NULL))
  FROM plan_catalog parent, jsonb_to_recordset((parent.current).inbound) AS f (child oid, inherited boolean, pairs jsonb),
  places_of(referring_columns(f.pairs), t.columns) AS places, wanted_values_sql(t, action, places) AS wanted,
  LATERAL (
    SELECT array_agg(pair ->> 'parent') AS referenced, string_agg('w.v' || n, ', ') AS referring,
           string_agg(format('p.%s %s w.v%s', ident(pair ->> 'parent'), equals_sql(pair ->> 'equals'), n), ' AND ') AS in_table,
           string_agg(format('p.v%s %s w.v%1$s', n, equals_sql(pair ->> 'equals')), ' AND ') AS in_plan
    FROM jsonb_array_elements(f.pairs) WITH ORDINALITY AS p (pair, n)) k
  WHERE f.child IN ((t.current).relid, (t.current).root) AND NOT f.inherited AND wanted IS NOT NULL AND array_position(places, NULL) IS NULL
    AND NOT EXISTS (SELECT FROM catalog_columns((parent.current).columns) WHERE generated AND name = ANY (k.referenced))
$$;

-- A unique value returns, and a row that keeps its own has it now.
CREATE OR REPLACE FUNCTION taken_value_queries(t undo_target, action "char") RETURNS SETOF text LANGUAGE sql STABLE AS $$
  SELECT lines(
    format('SELECT w.table_name, w.key, %s', literal(format('another row has its value of (%s)', each_column(t, places, '%1$s')))),
    format('FROM (%s) AS w (table_name, key)', wanted),
    format('JOIN %s c ON %s%s', target_sql(t), (
      SELECT string_agg(format('c.%s %s w.v%s', ident(t.columns[place]), equals_sql(equals), n), ' AND ')
      FROM unnest(places, json_texts(u -> 'equals')) WITH ORDINALITY AS p (place, equals, n)),
      where_sql(child_stays((t.current).relid, names))))
  FROM jsonb_array_elements((t.current).uniques) AS u, json_texts(u -> 'columns') AS names, places_of(names, t.columns) AS places,
       wanted_values_sql(t, action, places) AS wanted
  WHERE u @> '{"plain": true, "partial": false}' AND places IS DISTINCT FROM t.key AND wanted IS NOT NULL AND array_position(places, NULL) IS NULL
$$;

-- The conflicts that the script leaves to constraints.
CREATE OR REPLACE FUNCTION constraint_queries() RETURNS SETOF text LANGUAGE sql AS $$
  SELECT outside_child_queries(t, action, false) FROM plan_stages()
  UNION ALL SELECT missing_parent_queries(t, action) FROM plan_stages() WHERE action IN ('u', 'i')
  UNION ALL SELECT taken_value_queries(t, action) FROM plan_stages() WHERE action IN ('u', 'i')
$$;

CREATE OR REPLACE FUNCTION values_cte(name text, columns text[], types text[], lines_sql text) RETURNS SETOF text LANGUAGE sql AS $$
  SELECT format('%s AS (SELECT %s FROM (VALUES', name, (SELECT string_agg(c || '::' || type, ', ') FROM unnest(columns, types) AS u (c, type)))
  UNION ALL SELECT CASE WHEN n > 1 THEN ',' ELSE '' END || list FROM values_lists(lines_sql) WITH ORDINALITY AS l (list, n)
  UNION ALL SELECT format(') AS staged (%s))', array_to_string(columns, ', '))
$$;

CREATE OR REPLACE FUNCTION check_script(s session) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
  joint text := E'\nWITH ';
  queries text[] := ARRAY(SELECT conflict_queries(s) UNION ALL SELECT constraint_queries());
  stage record;
BEGIN
  RETURN NEXT lines(
    comment_line(format('Lists the conflicts that the undo of Deedglass session %s would meet now.', s.id)),
    '-- It writes nothing and locks no row. Only the undo itself tries CHECK and exclusion constraints, and partial and expression indexes.',
    (SELECT '-- Forced row security hides rows from the owner, so run it as a role with BYPASSRLS.' FROM plan_target WHERE (current).forces_row_security LIMIT 1),
    'BEGIN READ ONLY;', script_settings(), 'SET LOCAL search_path = pg_catalog, pg_temp;');
  FOR stage IN SELECT * FROM plan_stages() WHERE action <> 'r' LOOP
    RETURN QUERY SELECT values_cte(joint || stage_name(stage.t, stage.action), array_agg(name), array_agg(type), stage_lines_sql(stage.t, stage.action))
    FROM stage_columns(stage.t, stage.action);
    joint := ', ';
  END LOOP;
  IF EXISTS (SELECT FROM plan_conflict) THEN
    RETURN QUERY SELECT values_cte(joint || 'seen_in_the_log', '{table_name,key,problem}', '{text,text,text}',
      $lines$SELECT DISTINCT format('  (%s, %s, %s)', literal(table_name), literal(key), literal(problem)) FROM plan_conflict$lines$);
    queries := queries || 'TABLE seen_in_the_log'::text;
  END IF;
  RETURN NEXT coalesce(conflicts_sql(queries), 'SELECT NULL AS table_name, NULL AS key, NULL AS problem WHERE false') || E'\nORDER BY 1, 2;\nCOMMIT;';
END $$;
