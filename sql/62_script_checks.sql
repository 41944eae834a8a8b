-- Each conflict query gives (table, key, problem) for the staged rows; the problem is null for a row that is fine.

-- Names the staged row `s`: by table and key, and by number too where it may be skipped.
CREATE OR REPLACE FUNCTION row_label(t undo_target, action "char") RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (
    SELECT concat_ws(', ', CASE WHEN skips_conflicts() THEN 's.n' END, literal(t.name),
      CASE WHEN t.key IS NULL THEN '''a row''' ELSE format('%s || ROW(%s)', literal(format('key (%s)=', each_column(t, t.key, '%1$s'))),
        each_column(t, t.key, CASE action WHEN 'i' THEN 's.%3$s' ELSE 's.%2$s' END)) END));
END $$;

-- Values are compared as text, because = is missing for some types and too lenient for others (1.0 = 1.00).
CREATE OR REPLACE FUNCTION changed_column_cases(t undo_target, places int[], is_update boolean) RETURNS text LANGUAGE sql STABLE AS $$
  SELECT string_agg(format('WHEN %sROW(t.%s)::text <> ROW(s.%s)::text THEN %s',
    CASE WHEN is_update THEN concerns(t, place) || ' AND ' END, ident(t.columns[place]), staged(t, 'now', place),
    literal(format('column %I has changed', t.columns[place]))), E'\n')
  FROM unnest(places) AS place WHERE NOT (place = ANY (t.key) AND equals_as_text(t.types[place]))
$$;

-- A row that the undo deletes or gives another key is not in the way.
CREATE OR REPLACE FUNCTION taken_key_query(t undo_target, action "char") RETURNS text LANGUAGE sql STABLE AS $$
  SELECT format(E'SELECT %s, %L\nFROM %s s JOIN %s t ON %s%s', row_label(t, action),
    CASE action WHEN 'i' THEN 'the key is taken' ELSE 'its old key is taken' END,
    stage_name(t, action), target_sql(t), key_match(t, CASE action WHEN 'i' THEN 'was' ELSE 'updated' END),
    where_sql(
      CASE action WHEN 'u' THEN format('NOT (%s)', key_match(t, 'now')) END,
      CASE WHEN t.deletes > 0 THEN format('NOT EXISTS (SELECT FROM %s o WHERE %s)', stage_name(t, 'd'), key_match(t, 'now', 'o')) END,
      CASE WHEN t.key && t.written THEN format('NOT EXISTS (SELECT FROM %s o WHERE %s AND (%s))', stage_name(t, 'u'),
        key_match(t, 'now', 'o'), each_column(t, among(t.key, t.written), 'o.%2$s <> o.%3$s', ' OR ')) END))
$$;

-- A keyless table's rows are sorted by this text, which a language's collation would make many times slower.
CREATE OR REPLACE FUNCTION row_text(t undo_target, template text) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN format('ROW(%s)::text%s', each_column(t, without(every_place(t), t.digested), template), CASE WHEN t.key IS NULL THEN ' COLLATE "C"' END);
END $$;

-- The transactions in the window that wrote a target and are no part of the undo.
CREATE OR REPLACE FUNCTION other_writers(s session, t undo_target) RETURNS text LANGUAGE sql STABLE AS $$
  SELECT array_agg(xid % 4294967296 ORDER BY lsn)::text FROM tx
  WHERE connector_id = s.connector_id AND lsn >= s.open_probe AND lsn < s.close_probe
    AND shapes && ARRAY(SELECT id FROM plan_shape WHERE target = t.id)
    AND NOT EXISTS (SELECT FROM member m WHERE m.session_id = s.id AND m.lsn = tx.lsn AND NOT m.excluded)
$$;

-- The live rows of a keyless table that the undo may delete: equal to a staged row, and written by the session.
CREATE OR REPLACE FUNCTION keyless_candidates(s session, t undo_target, stage text DEFAULT NULL) RETURNS text
LANGUAGE sql STABLE AS $$
  SELECT format(E'%s t\nWHERE %s%s\n  AND EXISTS (SELECT FROM %s s WHERE %s = %s)', target_sql(t), written_in_window(s),
    ' AND NOT t.xmin = ANY (' || quote_literal(other_writers(s, t)) || ')', coalesce(stage, stage_name(t, 'd')),
    row_text(t, 's.%2$s'), row_text(t, 't.%1$s'))
$$;

-- Compares the staged copies of each keyless row with the number of live ones.
CREATE OR REPLACE FUNCTION copies_query(t undo_target, action "char", live_rows text, condition text, problem text) RETURNS text
LANGUAGE sql STABLE AS $$
  SELECT lines(
    format('SELECT %s, %L', row_label(t, action), problem),
    format('FROM (SELECT s.*, image, row_number() OVER same AS copy, count(*) OVER same AS copies FROM %s s,', stage_name(t, action)),
    format('  LATERAL (SELECT %s AS image) i WINDOW same AS (PARTITION BY image)) s', row_text(t, CASE action WHEN 'd' THEN 's.%2$s' ELSE 's.%3$s' END)),
    format('LEFT JOIN (SELECT %s AS image, count(*) AS live FROM %s GROUP BY 1) l USING (image)', row_text(t, 't.%1$s'), live_rows),
    'WHERE ' || condition)
$$;

-- A run leaves a newly written row under each key of a trade, up to one that it leaves free or to the end. So a trade is
-- still to be undone if an older row comes first, or if its last key, which no row takes, is still held.
CREATE OR REPLACE FUNCTION traded_back_query(s session, t undo_target) RETURNS text LANGUAGE sql STABLE AS $$
  SELECT lines(
    format('SELECT %s, ''it traded keys, and may be back already'' FROM (', row_label(t, 'u')),
    format('  SELECT s.*, first_value(t.ctid IS NULL OR (%s AND turn > 0)) OVER (', is_newer),
    format('    PARTITION BY trade ORDER BY t.ctid IS NOT NULL AND %s AND turn > 0, nullif(turn, 0)) AS may_be_back,', is_newer),
    '    bool_or(turn = 1 AND t.ctid IS NULL) OVER (PARTITION BY trade) AS is_gone',
    format('  FROM (%s) s', string_agg(format('SELECT %strade, turn, %s FROM %s WHERE trade IS NOT NULL',
      CASE WHEN skips_conflicts() THEN 'n, ' END, each_column(t, t.key, '%2$s'), stage_name(t, action)), E'\n    UNION ALL ')),
    format('  LEFT JOIN %s t ON %s AND ROW(%s)::text = ROW(%s)::text', target_sql(t), key_match(t, 'now'),
           each_column(t, t.key, 't.%1$s'), each_column(t, t.key, 's.%2$s')),
    ') s WHERE turn = 1 AND may_be_back AND NOT is_gone')
  FROM written_since(s) AS is_newer, unnest('{d,u}'::"char"[]) AS action
  WHERE action = 'u' OR t.deletes > 0 GROUP BY is_newer
$$;

CREATE OR REPLACE FUNCTION stage_conflict_queries(s session, t undo_target, action "char") RETURNS SETOF text
LANGUAGE plpgsql STABLE AS $$
BEGIN
  IF t.key IS NULL AND action = 'd' THEN
    RETURN NEXT copies_query(t, action, keyless_candidates(s, t), 'copy > coalesce(live, 0)', 'it has changed or is gone');
  ELSIF t.key IS NULL THEN
    IF NOT values_stop_second_run() THEN
      RETURN NEXT copies_query(t, action, format('%s t WHERE %s', target_sql(t), written_since(s)),
                               CASE WHEN skips_conflicts() THEN 'live > 0' ELSE 'live >= copies' END, 'it is back already');
    END IF;
  ELSE
    IF action <> 'i' THEN
      RETURN NEXT format(E'SELECT %s, CASE\n%s END\nFROM %s s LEFT JOIN %s t ON %s', row_label(t, action), indent(lines(
        'WHEN t.ctid IS NULL THEN ''the row is gone''',
        changed_column_cases(t, CASE WHEN action = 'd' THEN without(every_place(t), t.digested)
                                     -- Another row may have come under a key that is equal, but spelled differently.
                                     WHEN t.key && t.written THEN t.key || without(t.checked, t.key) ELSE t.checked END, action = 'u'),
        CASE WHEN action = 'd' AND (t.digested <> '{}' OR has_new_columns(t))
             THEN format('WHEN NOT (%s) THEN ''it was written after the session''', written_in_window(s)) END)),
        stage_name(t, action), target_sql(t), key_match(t, 'now'));
    END IF;
    IF action = 'i' OR (action = 'u' AND t.key && t.written) THEN
      RETURN NEXT taken_key_query(t, action);
    END IF;
    IF action = 'u' AND t.has_trades THEN
      RETURN NEXT traded_back_query(s, t);
    END IF;
  END IF;
END $$;

-- Holds for a live row `c` of a child table unless the undo deletes it or writes its reference, or is null if it does that
-- to none. A row whose reference someone has changed stays. Each NOT EXISTS stands alone, to be planned as a join.
CREATE OR REPLACE FUNCTION child_stays(child oid, columns text[]) RETURNS text LANGUAGE sql STABLE AS $$
  SELECT string_agg(format('NOT EXISTS (SELECT FROM %s s WHERE %s)', stage_name(t, action), CASE
    WHEN (t).key IS NULL THEN format('%s = %s', row_text(t, 's.%2$s'), row_text(t, 'c.%1$s'))
    WHEN action = 'd' THEN concat_ws(' AND ', key_match(t, 'now', 's', 'c'),
      each_column(t, without(places, (t).digested || (t).key), is_unchanged, ' AND '))
    ELSE format('%s AND (%s)', key_match(t, 'now', 's', 'c'), (
      SELECT string_agg(concat_ws(' AND ', concerns(t, place), each_column(t, ARRAY[place], is_unchanged)), ' OR ')
      FROM unnest(among(places, (t).checked)) AS place))
    END), E'\n  AND ')
  FROM plan_stages(child), places_of(columns, (t).columns) AS places, concat('ROW(c.%1$s)::text = ROW(s.%2$s)::text') AS is_unchanged
  WHERE action = 'd' OR (action = 'u' AND places && (t).checked)
$$;

-- The rows outside the plan that refer to a row which the undo deletes, or whose referenced value it changes.
-- They are `silent` where that value may pass to another row: no cascade fires then, so the script must look for them
-- first. The write itself finds the others, even in tables that the owner cannot read.
CREATE OR REPLACE FUNCTION outside_child_queries(t undo_target, action "char", silent boolean) RETURNS SETOF text LANGUAGE sql AS $$
  SELECT format(E'SELECT DISTINCT %s, %s\nFROM %s s JOIN %s t ON %s\nJOIN %s c ON %s%s',
    row_label(t, action), literal(format('a row of %s that is not part of the undo refers to it', f.child_name)),
    stage_name(t, action), target_sql(t), key_match(t, 'now'), table_sql(f.child_name, f.child_is_partitioned),
    (SELECT string_agg(format('t.%s %s c.%s', ident(pair ->> 'parent'), equals_sql(pair ->> 'equals'), ident(pair ->> 'child')), ' AND ')
     FROM jsonb_array_elements(f.pairs) AS pair),
    where_sql(CASE action WHEN 'u' THEN format('(%s)', each_column(t, among(f.referenced, t.written), 's.%2$s IS DISTINCT FROM s.%3$s', ' OR ')) END,
              child_stays(f.child, referring_columns(f.pairs))))
  FROM inbound_keys(t) f
  WHERE t.key IS NOT NULL AND (action = 'd' OR (action = 'u' AND f.referenced && t.written)) AND CASE
    WHEN (t.method <> 'in_place' OR t.may_fall_back) AND CASE action WHEN 'd' THEN f.on_delete ELSE f.on_update END IN ('c', 'n', 'd') THEN silent
    WHEN silent THEN false
    WHEN t.inserts = 0 AND NOT f.referenced && t.written THEN true
    ELSE NOT values_change_hands(t, f.referenced, '{d,u,i}') END
  ORDER BY f.child_name, f.name
$$;

CREATE OR REPLACE FUNCTION conflict_queries(s session) RETURNS SETOF text LANGUAGE sql AS $$
  SELECT query FROM plan_stages(), stage_conflict_queries(s, t, action) AS query WHERE action <> 'r'
  UNION ALL
  SELECT query FROM plan_stages(), outside_child_queries(t, action, true) AS query
$$;

CREATE OR REPLACE FUNCTION conflicts_sql(queries text[], columns text DEFAULT '*') RETURNS text LANGUAGE sql STABLE AS $$
  SELECT format(E'SELECT %s FROM (\n%s\n) AS c (%stable_name, key, problem) WHERE problem IS NOT NULL', columns,
    indent(array_to_string(queries, E'\nUNION ALL\n')), CASE WHEN skips_conflicts() THEN 'n, ' END) WHERE queries <> '{}'
$$;

-- The rows are counted, because PERFORM would keep each one in memory.
CREATE OR REPLACE FUNCTION script_row_locks(s session) RETURNS text LANGUAGE sql AS $$
  SELECT string_agg(format('PERFORM count(*) FROM (SELECT FROM %s FOR %sUPDATE OF t) locked;',
    CASE WHEN (t).key IS NULL THEN keyless_candidates(s, t)
         ELSE format('%s s JOIN %s t ON %s', stage_name(t, action), target_sql(t), key_match(t, 'now')) END,
    CASE WHEN action = 'u' AND NOT may_rewrite(t) AND NOT (t).key && (t).written THEN 'NO KEY ' END), E'\n')
  FROM plan_stages() WHERE action IN ('d', 'u')
$$;

CREATE OR REPLACE FUNCTION stop_sql(reason text, message_sql text, next_step text) RETURNS text LANGUAGE sql STABLE
RETURN format(E'RAISE EXCEPTION USING ERRCODE = %L, MESSAGE = %s,\n  HINT = %L;', sqlstate_of(reason), message_sql, next_step);

-- Puts the number of conflicts in `total`, and the first ten in `listed`.
CREATE OR REPLACE FUNCTION list_conflicts_sql(queries text[]) RETURNS text LANGUAGE sql STABLE AS $$
  SELECT lines(
    'SELECT count(*), string_agg(format(E''[conflict] %s: %s: %s.\n'', table_name, left(key, 200), problem), '''') FILTER (WHERE n <= 10)',
    format('INTO total, listed FROM (%s) found;', conflicts))
  FROM conflicts_sql(queries, 'row_number() OVER () AS n, *') AS conflicts WHERE conflicts IS NOT NULL
$$;

CREATE OR REPLACE FUNCTION script_conflict_checks(s session) RETURNS text LANGUAGE sql AS $$
  SELECT CASE WHEN skips_conflicts() THEN format('INSERT INTO undo_conflicts %s;', conflicts_sql(queries)) ELSE lines(
    list_conflicts_sql(queries),
    'IF total > 0 THEN',
    indent(stop_sql('conflict', 'format(''%s%s in all. Nothing was changed.'', listed, total)',
                    '--check-sql lists them all, and --skip-conflicts undoes the other rows.')),
    'END IF;') END
  FROM (SELECT array_agg(query) AS queries FROM conflict_queries(s) AS query) q WHERE queries IS NOT NULL
$$;

-- Holds if a staged row is not in the table as planned. It counts, because EXISTS would be planned to find a
-- row at once, with nested loops, and there is normally none.
CREATE OR REPLACE FUNCTION unplanned_result(t undo_target, action "char") RETURNS text LANGUAGE sql STABLE AS $$
  SELECT CASE
    WHEN t.key IS NULL THEN format(E'EXISTS (SELECT %s FROM %s s\n  EXCEPT ALL SELECT %s FROM %s t WHERE age(t.xmin) <= 0)',
      row_text(t, 's.%3$s'), stage_name(t, action), row_text(t, 't.%1$s'), target_sql(t))
    ELSE format(E'(SELECT count(*) > 0 FROM %s s LEFT JOIN %s t ON %s\n  WHERE t.ctid IS NULL OR %s)', stage_name(t, action), target_sql(t),
      key_match(t, CASE action WHEN 'i' THEN 'was' ELSE 'updated' END),
      CASE action WHEN 'i' THEN format('%s <> %s', row_text(t, 't.%1$s'), row_text(t, 's.%3$s')) ELSE (
        SELECT format('ROW(%s)::text <> ROW(%s)::text', string_agg(when_concerned(concerns(t, place), 't.' || ident(t.columns[place]), NULL), ', '),
                      string_agg('s.' || staged(t, 'was', place), ', '))
        FROM unnest(t.checked) AS place) END) END
$$;

CREATE OR REPLACE FUNCTION script_result_checks() RETURNS text LANGUAGE sql AS $$
  SELECT format(E'problems := CASE\n%s END;\n', indent(string_agg(format('WHEN %s THEN %s', unplanned_result(t, action), literal((t).name)), E'\n')))
    || 'IF problems IS NOT NULL THEN RAISE check_violation USING MESSAGE = ''its rows did not come out as planned'', TABLE = problems; END IF;'
  FROM plan_stages() WHERE action IN ('u', 'i') HAVING count(*) > 0
$$;
