CREATE OR REPLACE FUNCTION describe_target(t undo_target) RETURNS text LANGUAGE sql STABLE AS $$
  SELECT format('%s: %s', t.name, concat_ws(', ',
    'delete ' || plural(nullif(t.deletes, 0), 'row'),
    'update ' || plural(nullif(t.updates, 0), 'row') || coalesce(' (' || each_column(t, t.written, '%1$s') || ')', ''),
    'insert ' || plural(nullif(t.inserts, 0), 'row')))
$$;

CREATE OR REPLACE FUNCTION script_header(s session) RETURNS text LANGUAGE sql AS $$
  SELECT string_agg(comment_line(line), E'\n') FROM unnest(
    ARRAY[format('Undo of Deedglass session %s%s', s.id, ' ' || to_json(s.label)),
          (SELECT format('Connector %s, database %I', name, database) FROM connector WHERE id = s.connector_id),
          format('Window %s to %s', iso_time(s.opened_at), iso_time(s.closed_at)),
          (SELECT format('It reverses %s and leaves out %s:', plural(count(*) FILTER (WHERE NOT excluded), 'transaction'),
                         count(*) FILTER (WHERE excluded)) FROM member WHERE session_id = s.id)]
    || coalesce(nullif(ARRAY(SELECT '  ' || describe_target(t) FROM plan_target t ORDER BY id), '{}'), '{"  no row needs to change"}')
    || ARRAY(
      SELECT DISTINCT format('  %s is not watched: rows that a foreign key changed there are not put back', f.child_name)
      FROM plan_target t, inbound_keys(t) f JOIN plan_catalog c ON c.relid = f.child
      WHERE t.inserts > 0 AND f.on_delete IN ('c', 'n', 'd') AND (c.closed).covered IS NOT TRUE ORDER BY 1)
    || ARRAY['', 'Locks, until it commits:', '  those rows, and ROW EXCLUSIVE on their tables, as for any write']
    || ARRAY(SELECT '  ' || undo_locks())
    || CASE WHEN skips_conflicts()
       THEN ARRAY['', 'It leaves the rows that conflict, and those that depend on them, lists them, and restores the rest.']
       ELSE ARRAY['', 'It restores every row, or stops and changes nothing. Step 3 holds every write to those rows.'] END
    || ARRAY['Run it as the tables'' owner: psql -v ON_ERROR_STOP=1 -f undo.sql']) AS line
$$;

-- The settings under which the decoder read the values, and those that decide how they are read back.
CREATE OR REPLACE FUNCTION script_settings() RETURNS text LANGUAGE sql AS $$
  SELECT lines(
    'SET LOCAL client_encoding = ''UTF8''; SET LOCAL standard_conforming_strings = on; SET LOCAL array_nulls = on;',
    'SET LOCAL DateStyle = ''ISO, MDY''; SET LOCAL TimeZone = ''UTC''; SET LOCAL IntervalStyle = postgres;',
    'SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = hex; SET LOCAL lc_monetary = ''C''; SET LOCAL xmloption = content;',
    format('SET LOCAL row_security = off; SET LOCAL jit = off; SET LOCAL work_mem = ''16MB''; SET LOCAL lock_timeout = %L;',
           CASE WHEN EXISTS (SELECT FROM undo_locks()) THEN '3s' ELSE '10s' END))
$$;

-- The plan fits the tables, triggers, rules and foreign keys that the newest probe saw, and no others.
CREATE OR REPLACE FUNCTION script_guard(s session) RETURNS text LANGUAGE sql AS $$
  WITH tables AS (
    SELECT (c.current).* FROM plan_catalog c
    WHERE c.relid IN (SELECT (current).relid FROM plan_target UNION SELECT relid FROM plan_switch)
  )
  SELECT lines(
    (SELECT format('LOCK TABLE %s IN ROW EXCLUSIVE MODE;', string_agg(target_sql(t), ', ' ORDER BY id)) FROM plan_target t),
    'SELECT string_agg(rel::text, '', '') INTO problems',
    format('FROM (VALUES %s) AS planned (rel, definition),',
           string_agg(format('(%s::regclass, %L)', literal(name), definition), E',\n             ' ORDER BY name COLLATE "C")),
    '  LATERAL (SELECT rel::oid || ARRAY(SELECT relid::oid FROM pg_partition_tree(rel))) AS partitions (tree)',
    'WHERE definition <> (',
    indent(rtrim(catalog_part((latest_probe(s.connector_id)).catalog, 'definition_query') #>> '{}', E'\n')) || ');',
    'IF problems IS NOT NULL THEN RAISE undefined_table USING MESSAGE = ''its definition has changed'', TABLE = problems; END IF;',
    'IF NOT current_setting(''track_counts'')::boolean OR current_setting(''session_replication_role'') = ''replica'' THEN',
    '  ' || format('RAISE ''[state] The undo needs track_counts on and session_replication_role at origin.'' USING ERRCODE = %L;', sqlstate_of('state')),
    'END IF;')
  FROM tables
$$;

CREATE OR REPLACE FUNCTION script_switches(on_again boolean) RETURNS text LANGUAGE sql AS $$
  SELECT string_agg(format('ALTER TABLE ONLY %s %s;', printable_name(table_name), CASE WHEN on_again THEN turn_on ELSE turn_off END),
                    E'\n' ORDER BY table_name COLLATE "C", lock, what)
  FROM plan_switch
$$;

-- A constraint stops at its first row. The others are looked for only then, so that an undo that runs pays nothing.
CREATE OR REPLACE FUNCTION script_constraint_count() RETURNS text LANGUAGE sql AS $$
  SELECT lines(
    'IF NOT is_ddl THEN BEGIN -- A constraint names only its first row, so count the others.',
    '  SET LOCAL search_path = pg_catalog, pg_temp;',
    indent(listing),
    'EXCEPTION WHEN insufficient_privilege OR lock_not_available THEN NULL; END; END IF;')
  FROM list_conflicts_sql(ARRAY(SELECT constraint_queries() WHERE NOT skips_conflicts())) AS listing WHERE listing IS NOT NULL
$$;

-- Postgres's detail is passed on only where it names a key: that of a CHECK or NOT NULL holds the whole row.
CREATE OR REPLACE FUNCTION script_error_handlers() RETURNS text LANGUAGE sql AS $$
  SELECT lines(
    'WHEN integrity_constraint_violation OR triggered_data_change_violation OR data_exception',
    '  OR undefined_table OR undefined_object OR invalid_schema_name THEN',
    '  GET STACKED DIAGNOSTICS problems = TABLE_NAME, detail = PG_EXCEPTION_DETAIL;',
    '  is_ddl := SQLSTATE !~ ''^2[37]'' OR SQLSTATE = ''23502'';',
    indent(script_constraint_count()),
    '  RAISE ''[%] %.% Nothing was changed.'', CASE WHEN is_ddl THEN ''ddl'' ELSE ''conflict'' END, concat_ws('': '', nullif(problems, ''''), SQLERRM),',
    '    CASE WHEN is_ddl THEN '''' ELSE format(E''\n%sAt least %s in all.'', listed, greatest(total, 1)) END',
    format('    USING ERRCODE = CASE WHEN is_ddl THEN %L ELSE %L END, DETAIL = CASE WHEN SQLSTATE ~ ''^23(50[35]|P01)'' THEN detail ELSE SQLSTATE END,',
           sqlstate_of('ddl'), sqlstate_of('conflict')),
    '      HINT = ''Settle what has changed since the session and print the undo again. --check-sql and --skip-conflicts help with conflicts.'';',
    'WHEN lock_not_available OR deadlock_detected THEN',
    indent(stop_sql('conflict', '''[conflict] Another transaction holds a lock that the undo needs. Nothing was changed.''',
                    'Run the script again when it has finished.')))
$$;

-- Checks and writes are one statement, so that no client can carry on after a failed check.
CREATE OR REPLACE FUNCTION script_block(s session) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  body text := lines(
    '#variable_conflict use_column',
    'DECLARE',
    concat('  problems text; listed text; total bigint; detail text; is_ddl boolean; usual_search_path text := current_setting(''search_path'');',
           (SELECT ' way text;' FROM plan_target WHERE may_fall_back LIMIT 1), CASE WHEN skips_conflicts() THEN ' size bigint; next bigint;' END),
    'BEGIN',
    indent(lines(
      'SET LOCAL search_path = pg_catalog, pg_temp;', 'SET CONSTRAINTS ALL IMMEDIATE;',
      E'\n-- 1. Stop if the tables are not the ones that this was planned for, or a staged row went missing.', script_guard(s),
      (SELECT format(E'IF ARRAY[%s]\n  <> %L THEN RAISE ''[state] The staged rows are incomplete.'' USING ERRCODE = %L; END IF;',
                     string_agg(format('(SELECT count(*) FROM %s)', stage_table(t, action)), ', '), array_agg(rows), sqlstate_of('state'))
       FROM plan_stages()),
      E'\n-- Silence what would fire or filter.\n' || script_switches(false),
      CASE WHEN skips_conflicts() THEN script_skipping(s) ELSE lines(
        E'\n-- 2. Lock the rows, and stop if anyone has changed what the undo would touch.', script_row_locks(s), script_conflict_checks(s),
        E'\n-- 3. Write, and stop if any other row changed, in any table.\n' || script_writes(s),
        E'\n-- 4. Stop unless the rows are as planned.\n' || script_result_checks()) END,
      script_spares(s), script_sequences(s),
      E'\n' || script_switches(true))),
    E'\nEXCEPTION -- Nothing is changed. This only names the reason.', indent(script_error_handlers()), 'END');
  tag text := '$undo$';
BEGIN
  WHILE strpos(body, tag) > 0 LOOP
    tag := rtrim(tag, '$') || '_$';
  END LOOP;
  RETURN format(E'\nDO %s\n%s %1$s;', tag, body);
END $$;

-- The script of the undo that plan_undo has just planned. Each piece holds whole statements.
CREATE OR REPLACE FUNCTION undo_script(wanted text) RETURNS TABLE (part text, piece text)
LANGUAGE plpgsql SET jit = off SET work_mem = '16MB' AS $$
DECLARE
  s session := find_session(wanted);
  stage record;
BEGIN
  IF (SELECT on_conflict FROM plan_mode) = 'check' THEN
    RETURN QUERY SELECT 'check', check_script(s);
    RETURN;
  END IF;
  RETURN QUERY VALUES ('header', script_header(s)), ('begin', E'\nBEGIN ISOLATION LEVEL READ COMMITTED;'), ('body', script_settings());
  IF skips_conflicts() THEN
    RETURN QUERY SELECT 'body', skipping_tables();
  END IF;
  IF EXISTS (SELECT FROM plan_target) THEN
    RETURN QUERY VALUES ('body', E'\n-- The rows: now_* is what a row must still hold, was_* is what it gets back.');
    FOR stage IN SELECT * FROM plan_stages() LOOP
      RETURN QUERY SELECT 'body', stage_rows(stage.t, stage.action);
    END LOOP;
    RETURN QUERY VALUES ('body', script_block(s));
  END IF;
  RETURN QUERY VALUES ('commit', lines(
    CASE WHEN skips_conflicts() THEN 'SELECT table_name, key, problem AS left_because FROM undo_conflicts ORDER BY table_name, key;' END, 'COMMIT;'));
END $$;
