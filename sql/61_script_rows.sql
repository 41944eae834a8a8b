CREATE OR REPLACE FUNCTION stage_name(t undo_target, action "char") RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE action WHEN 'd' THEN 'delete_' WHEN 'u' THEN 'update_' WHEN 'i' THEN 'insert_' ELSE 'replay_' END || t.stem;

-- When conflicts are skipped, stage_name is that of a view of the rows in hand, and this table holds them all.
CREATE OR REPLACE FUNCTION stage_table(t undo_target, action "char") RETURNS text LANGUAGE sql STABLE AS $$
  SELECT CASE WHEN skips_conflicts() THEN 'all_' ELSE '' END || stage_name(t, action)
$$;

-- The columns of a staging table, each with the SQL that reads its value from plan_row.
CREATE OR REPLACE FUNCTION stage_columns(t undo_target, action "char") RETURNS TABLE (name text, type text, value_sql text)
LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN QUERY
  WITH places AS (
    SELECT place, n, action IN ('u', 'r') AND place <> ALL (t.key || CASE action WHEN 'u' THEN t.always_checked END) AS is_optional
    FROM unnest(CASE action
      WHEN 'd' THEN without(every_place(t), t.digested)
      WHEN 'i' THEN every_place(t)
      WHEN 'u' THEN t.key || without(t.checked, t.key)
      ELSE t.key || without(t.contested, t.key) END) WITH ORDINALITY AS p (place, n)
  )
  SELECT c.name, c.type, c.value_sql FROM (
    SELECT -3, 'n', 'bigint', 'n::text' WHERE action <> 'r' AND skips_conflicts()
    UNION ALL
    SELECT * FROM (VALUES (-2, 'trade', 'int', 'trade::text'), (-1, 'turn', 'int', 'turn::text')) v WHERE action IN ('d', 'u') AND t.has_trades
    UNION ALL
    SELECT -1, 'step', 'bigint', 'n::text' WHERE action = 'r'
    UNION ALL
    SELECT 0, 'changed', 'text[]', format('array_remove(ARRAY[%s], NULL)::text',
      string_agg(format('CASE WHEN %s = ANY (checked) THEN %L END', place, t.columns[place]), ', '))
    FROM places WHERE is_optional HAVING count(*) > 0
    UNION ALL
    SELECT 2 * n + later, staged(t, side, place), 'text',
           when_concerned(CASE WHEN is_optional THEN place || ' = ANY (checked)' END, format('%s[%s]', cells, place), NULL)
    FROM places, (VALUES ('now', 'now', 0), ('was', 'back', 1)) AS sides (side, cells, later)
    WHERE CASE action WHEN 'd' THEN side = 'now' WHEN 'i' THEN side = 'was'
                      WHEN 'u' THEN side = 'now' OR place = ANY (t.checked)
                      ELSE (side = 'now') = (place = ANY (t.key)) END
  ) AS c (n, name, type, value_sql) ORDER BY n;
END $$;

-- One line of VALUES for each row. Quoting is done the quick way first, and again if the line needs escapes.
-- Appending nothing fetches an array once, where each subscript would fetch it again.
CREATE OR REPLACE FUNCTION stage_lines_sql(t undo_target, action "char") RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (
    SELECT format($query$
      SELECT CASE WHEN may_be_unprintable(line) THEN format(%L, VARIADIC ARRAY[%s]::text[]) ELSE line END FROM (
        SELECT format(%L, VARIADIC ARRAY[%s]::text[]) AS line, * FROM (
          SELECT n, trade, turn, checked, back || '{}' AS back, now || '{}' AS now
          FROM plan_row WHERE target = %s AND action = %L ORDER BY n OFFSET 0
        ) fetched OFFSET 0) quoted$query$,
      '  (' || string_agg('%s', ', ') || ')', string_agg(format('literal(%s)', value_sql), ', '),
      '  (' || string_agg('%L', ', ') || ')', string_agg(value_sql, ', '), t.id, action)
    FROM stage_columns(t, action));
END $$;

-- Joins the lines that a query gives into pieces of about 256 KB.
CREATE OR REPLACE FUNCTION values_lists(lines_sql text) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
  pending text[] := '{}';
  pending_bytes bigint := 0;
  line text;
BEGIN
  FOR line IN EXECUTE lines_sql LOOP
    pending := pending || line;
    pending_bytes := pending_bytes + octet_length(line);
    IF pending_bytes > 262144 THEN
      RETURN NEXT array_to_string(pending, E',\n');
      pending := '{}';
      pending_bytes := 0;
    END IF;
  END LOOP;
  IF pending_bytes > 0 THEN
    RETURN NEXT array_to_string(pending, E',\n');
  END IF;
END $$;

CREATE OR REPLACE FUNCTION filled_table(name text, columns text, lines_sql text) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
  RETURN NEXT format(E'\nCREATE TEMP TABLE %s (%s) ON COMMIT DROP;', name, columns);
  RETURN QUERY SELECT format(E'INSERT INTO %s VALUES\n%s;', name, list) FROM values_lists(lines_sql) AS list;
END $$;

CREATE OR REPLACE FUNCTION stage_rows(t undo_target, action "char") RETURNS SETOF text
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
BEGIN
  RETURN QUERY SELECT * FROM filled_table(stage_table(t, action),
    (SELECT string_agg(name || ' ' || type, ', ') FROM stage_columns(t, action)), stage_lines_sql(t, action));
END $$;

-- The staging tables of the plan, in the order of the script: all, or those that hold rows of one relation.
CREATE OR REPLACE FUNCTION plan_stages(relation oid DEFAULT NULL) RETURNS TABLE (t undo_target, action "char", rows bigint)
LANGUAGE plpgsql AS $$
BEGIN
  RETURN QUERY
  SELECT p::undo_target, stage.action, stage.rows
  FROM plan_target p, LATERAL (VALUES
    (1, 'd'::"char", p.deletes), (2, 'u', p.updates), (3, 'i', p.inserts),
    (4, 'r', (SELECT count(*) FROM plan_row r WHERE r.target = p.id AND r.action = 'r'))) AS stage (n, action, rows)
  WHERE stage.rows > 0 AND (relation IS NULL OR relation = ANY (p.relations)) ORDER BY p.id, stage.n;
END $$;
