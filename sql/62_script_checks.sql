-- Each conflict query gives (table, key, problem) for the staged rows; the problem is null for a row that is fine.

CREATE OR REPLACE FUNCTION key_label(t undo_target, side text) RETURNS text LANGUAGE sql STABLE AS $$
  SELECT CASE WHEN t.key IS NULL THEN '''a row''' ELSE format('%s || ROW(%s)',
    literal(format('key (%s)=', each_column(t, t.key, '%1$s'))), each_column(t, t.key, CASE side WHEN 'now' THEN 's.%2$s' ELSE 's.%3$s' END)) END
$$;

CREATE OR REPLACE FUNCTION conflict_query(t undo_target, side text, cases text, source text) RETURNS text LANGUAGE sql STABLE AS $$
  SELECT format(E'SELECT %s, %s, CASE\n%s END\nFROM %s', literal(t.name), key_label(t, side), indent(cases), source)
$$;

-- Values are compared as text, because = is missing for some types and too lenient for others (1.0 = 1.00).
CREATE OR REPLACE FUNCTION changed_column_cases(t undo_target, places int[], is_update boolean) RETURNS text LANGUAGE sql STABLE AS $$
  SELECT string_agg(format('WHEN %sROW(t.%s)::text <> ROW(s.%s)::text THEN %s',
    CASE WHEN is_update THEN concerns(t, place) || ' AND ' END, ident(t.columns[place]), staged(t, 'now', place),
    literal(format('column %I has changed', t.columns[place]))), E'\n')
  FROM unnest(places) AS place
$$;

-- A row that the undo deletes or gives another key is not in the way.
CREATE OR REPLACE FUNCTION taken_key_query(t undo_target, action "char") RETURNS text LANGUAGE sql STABLE AS $$
  SELECT format(E'SELECT %s, %s, %L\nFROM %s s JOIN %s t ON %s%s', literal(t.name),
    key_label(t, CASE action WHEN 'i' THEN 'was' ELSE 'now' END),
    CASE action WHEN 'i' THEN 'the key is taken' ELSE 'its old key is taken' END,
    stage_name(t, action), target_sql(t), key_match(t, CASE action WHEN 'i' THEN 'was' ELSE 'updated' END),
    E'\nWHERE ' || nullif(concat_ws(E'\n  AND ',
      CASE action WHEN 'u' THEN format('NOT (%s)', key_match(t, 'now')) END,
      CASE WHEN t.deletes > 0 THEN format('NOT EXISTS (SELECT FROM %s o WHERE %s)', stage_name(t, 'd'), key_match(t, 'now', 'o')) END,
      CASE WHEN t.key && t.written THEN format('NOT EXISTS (SELECT FROM %s o WHERE %s AND (%s))', stage_name(t, 'u'),
        key_match(t, 'now', 'o'), each_column(t, among(t.key, t.written), 'o.%2$s <> o.%3$s', ' OR ')) END), ''))
$$;

CREATE OR REPLACE FUNCTION row_text(t undo_target, template text) RETURNS text LANGUAGE sql STABLE AS $$
  SELECT format('ROW(%s)::text', each_column(t, without(every_place(t), t.digested), template))
$$;

-- The live rows of a keyless table that the undo may delete: equal to a staged row, and written in the window.
CREATE OR REPLACE FUNCTION keyless_candidates(s session, t undo_target) RETURNS text LANGUAGE sql STABLE AS $$
  SELECT format(E'%s t\nWHERE %s\n  AND EXISTS (SELECT FROM %s s WHERE %s = %s)',
    target_sql(t), written_in_window(s), stage_name(t, 'd'), row_text(t, 's.%2$s'), row_text(t, 't.%1$s'))
$$;

CREATE OR REPLACE FUNCTION stage_conflict_queries(s session, t undo_target, action "char") RETURNS SETOF text
LANGUAGE plpgsql STABLE AS $$
DECLARE
  live_rows text := format('%s s LEFT JOIN %s t ON %s', stage_name(t, action), target_sql(t), key_match(t, 'now'));
  is_gone text := 'WHEN t.ctid IS NULL THEN ''the row is gone''';
BEGIN
  IF t.key IS NULL AND action = 'd' THEN
    RETURN NEXT format(E'SELECT %s, ''a row'', ''it has changed or is gone'' FROM (\n  SELECT %s FROM %s s EXCEPT ALL\n%s\n) missing',
      literal(t.name), row_text(t, 's.%2$s'), stage_name(t, action),
      indent(format('SELECT %s FROM %s', row_text(t, 't.%1$s'), keyless_candidates(s, t))));
  ELSIF t.key IS NULL THEN
    -- Only these rows' age can show a second run, unless some other part of the undo would.
    IF NOT EXISTS (SELECT FROM plan_target WHERE deletes > 0 OR written <> '{}' OR (inserts > 0 AND key IS NOT NULL)) THEN
      RETURN NEXT format(
        E'SELECT %s, ''a row'', ''it is back already'' FROM (\n  SELECT %s, 1 FROM %s s UNION ALL\n  SELECT %s, -1 FROM %s t WHERE %s\n'
        ') AS r (image, copies) GROUP BY image HAVING max(copies) > 0 AND sum(copies) <= 0',
        literal(t.name), row_text(t, 's.%3$s'), stage_name(t, action), row_text(t, 't.%1$s'), target_sql(t),
        written_after((probe_at(s, s.close_probe)).snapshot));
    END IF;
  ELSIF action = 'd' THEN
    RETURN NEXT conflict_query(t, 'now', lines(is_gone, changed_column_cases(t, without(every_place(t), t.digested), false),
      CASE WHEN t.digested <> '{}' OR has_new_columns(t)
           THEN format('WHEN NOT (%s) THEN ''it was written after the session''', written_in_window(s)) END), live_rows);
  ELSIF action = 'u' THEN
    RETURN NEXT conflict_query(t, 'now', lines(is_gone, changed_column_cases(t, t.checked, true)), live_rows);
  END IF;
  IF t.key IS NOT NULL AND (action = 'i' OR (action = 'u' AND t.key && t.written)) THEN
    RETURN NEXT taken_key_query(t, action);
  END IF;
END $$;

-- Holds for a live row `c` of a child table that the undo deletes, or whose reference it writes.
CREATE OR REPLACE FUNCTION child_is_planned(child oid, pairs jsonb) RETURNS text LANGUAGE sql STABLE AS $$
  SELECT coalesce(string_agg(format('EXISTS (SELECT FROM %s s WHERE %s)', stage_name(t, action), CASE
    WHEN (t).key IS NULL THEN format('%s = %s', row_text(t, 's.%2$s'), row_text(t, 'c.%1$s'))
    WHEN action = 'd' THEN key_match(t, 'now', 's', 'c')
    ELSE format('%s AND (%s)', key_match(t, 'now', 's', 'c'), (
      SELECT string_agg(coalesce(concerns(t, place), 'true'), ' OR ') FROM unnest(among(places, (t).checked)) AS place))
    END), ' OR '), 'false')
  FROM plan_stages(), places_of(ARRAY(SELECT pair ->> 'child' FROM jsonb_array_elements(pairs) AS pair), (t).columns) AS places
  WHERE child IN (((t).current).relid, ((t).current).root) AND (action = 'd' OR (action = 'u' AND places && (t).checked))
$$;

-- When rows trade keys no cascade fires, so a row outside the plan would silently get another parent.
CREATE OR REPLACE FUNCTION stranded_child_queries(t undo_target) RETURNS SETOF text LANGUAGE sql STABLE AS $$
  SELECT format(E'SELECT %s, %s, %s\nFROM %s s JOIN %s t ON %s\nJOIN %s c ON %s\nWHERE (%s)\n  AND NOT (%s)',
    literal(t.name), key_label(t, 'now'), literal(format('a row of %s that is not part of the undo refers to it', f.child_name)),
    stage_name(t, 'u'), target_sql(t), key_match(t, 'now'), table_sql(f.child_name, f.child_is_partitioned),
    (SELECT string_agg(format('t.%s %s c.%s', ident(pair ->> 'parent'), equals_sql(pair ->> 'equals'), ident(pair ->> 'child')), ' AND ')
     FROM jsonb_array_elements(f.pairs) AS pair),
    each_column(t, among(f.referenced, t.written), 's.%2$s IS DISTINCT FROM s.%3$s', ' OR '),
    child_is_planned(f.child, f.pairs))
  FROM inbound_keys(t) f WHERE may_rewrite(t) AND f.on_update IN ('c', 'n', 'd') AND f.referenced && t.written
  ORDER BY f.child_name, f.name
$$;

CREATE OR REPLACE FUNCTION conflict_queries(s session) RETURNS SETOF text LANGUAGE sql AS $$
  SELECT query FROM plan_stages(), stage_conflict_queries(s, t, action) AS query WHERE action <> 'r'
  UNION ALL
  SELECT query FROM plan_stages(), stranded_child_queries(t) AS query WHERE action = 'u'
$$;

CREATE OR REPLACE FUNCTION script_row_locks(s session) RETURNS text LANGUAGE sql AS $$
  SELECT string_agg(CASE WHEN (t).key IS NULL THEN format('PERFORM FROM %s FOR UPDATE OF t;', keyless_candidates(s, t))
    ELSE format('PERFORM FROM %s s JOIN %s t ON %s FOR %sUPDATE OF t;', stage_name(t, action), target_sql(t), key_match(t, 'now'),
                CASE WHEN action = 'u' AND NOT may_rewrite(t) AND NOT (t).key && (t).written THEN 'NO KEY ' END) END, E'\n')
  FROM plan_stages() WHERE action IN ('d', 'u')
$$;

CREATE OR REPLACE FUNCTION stop_sql(reason text, message_sql text, next_step text) RETURNS text LANGUAGE sql STABLE
RETURN format(E'RAISE EXCEPTION USING ERRCODE = %L, MESSAGE = %s,\n  HINT = %L;', sqlstate_of(reason), message_sql, next_step);

CREATE OR REPLACE FUNCTION script_conflict_checks(s session) RETURNS text LANGUAGE sql AS $$
  SELECT lines(
    'CREATE TEMP TABLE undo_conflicts (table_name text, key text, problem text) ON COMMIT DROP;',
    (SELECT string_agg(format(E'INSERT INTO undo_conflicts SELECT * FROM (\n%s\n) AS c (table_name, key, problem) WHERE problem IS NOT NULL;',
                              indent(query)), E'\n') FROM conflict_queries(s) AS query),
    'SELECT string_agg(format(''[conflict] %s: %s: %s'', table_name, left(key, 200), problem), E''\n'') INTO problems',
    'FROM (TABLE undo_conflicts LIMIT 10) AS first_ten;',
    'IF problems IS NOT NULL THEN',
    indent(stop_sql('conflict', 'format(E''%s\n%s in all. Nothing was changed.'', problems, (SELECT count(*) FROM undo_conflicts))',
                    'Exclude the transactions that changed these rows, or settle them by hand, and print the undo again.')),
    'END IF;')
$$;

-- Holds if a staged row is not in the table as planned.
CREATE OR REPLACE FUNCTION unplanned_result(t undo_target, action "char") RETURNS text LANGUAGE sql STABLE AS $$
  SELECT CASE
    WHEN t.key IS NULL THEN format(E'EXISTS (SELECT %s FROM %s s\n  EXCEPT ALL SELECT %s FROM %s t WHERE age(t.xmin) <= 0)',
      row_text(t, 's.%3$s'), stage_name(t, action), row_text(t, 't.%1$s'), target_sql(t))
    ELSE format(E'EXISTS (SELECT FROM %s s LEFT JOIN %s t ON %s\n  WHERE t.ctid IS NULL OR %s)', stage_name(t, action), target_sql(t),
      key_match(t, CASE action WHEN 'i' THEN 'was' ELSE 'updated' END),
      CASE action WHEN 'i' THEN format('%s <> %s', row_text(t, 't.%1$s'), row_text(t, 's.%3$s')) ELSE (
        SELECT format('ROW(%s)::text <> ROW(%s)::text', string_agg(when_concerned(concerns(t, place), 't.' || ident(t.columns[place]), NULL), ', '),
                      string_agg('s.' || staged(t, 'was', place), ', '))
        FROM unnest(t.checked) AS place) END) END
$$;

CREATE OR REPLACE FUNCTION script_result_checks() RETURNS text LANGUAGE sql AS $$
  SELECT string_agg(format(E'IF %s\nTHEN RAISE check_violation USING MESSAGE = ''its rows did not come out as planned'', TABLE = %s; END IF;',
                           unplanned_result(t, action), literal((t).name)), E'\n')
  FROM plan_stages() WHERE action IN ('u', 'i')
$$;
