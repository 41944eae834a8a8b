CREATE OR REPLACE FUNCTION rescue_header(s session) RETURNS text LANGUAGE sql AS $$
  SELECT string_agg(comment_line(line), E'\n') FROM unnest(
    ARRAY[format('Rescue of Deedglass session %s%s', s.id, ' ' || to_json(s.label)),
          (SELECT format('Connector %s, database %I', name, database) FROM connector WHERE id = s.connector_id),
          format('It restores these tables as of %s, plus the changes of %s left out:',
                 iso_time(s.opened_at), plural((SELECT count(*) FROM kept_transactions(s)), 'transaction'))]
    || coalesce(nullif(ARRAY(
      SELECT format('  %s: %s%s', name, plural(coalesce(w.rows, 0), 'row'), ', without the values of ' || nullif(array_to_string(left_out, ', '), ''))
      FROM plan_rescue r LEFT JOIN (SELECT table_id, count(*) AS rows FROM plan_wanted GROUP BY 1) w ON w.table_id = r.id
      WHERE shape_id IS NOT NULL ORDER BY id), '{}'), '{"  no table needs to change"}')
    || ARRAY['', 'Any other row that it finds in them moves to the schema deedglass_rescue: the agent''s, a seed''s, and',
             'whatever was written after the session or while the change log was blind. It discards none.',
             (SELECT format('It cannot create a missing table, because %s: run your migrations first.', lacking)
              FROM baseline WHERE session_id = s.id AND lacking IS NOT NULL),
             '', 'Locks, until it commits: ACCESS EXCLUSIVE (blocks reads and writes) on those tables, and on any that',
             'shares a foreign key with them.',
             '', 'It restores every row, or stops and changes nothing. Run it as the tables'' owner:',
             '  psql -v ON_ERROR_STOP=1 -f rescue.sql',
             (SELECT format('Afterwards, watch the tables again with %s.', init_command(name)) FROM connector WHERE id = s.connector_id)]) AS line
  WHERE line IS NOT NULL
$$;

CREATE OR REPLACE FUNCTION values_line(VARIADIC cells text[]) RETURNS text LANGUAGE sql IMMUTABLE AS $$
  SELECT format('  (%s)', string_agg(literal(cell), ', ')) FROM unnest(cells) AS cell
$$;

-- A statement keeps its line breaks, so that it can be reviewed.
CREATE OR REPLACE FUNCTION readable_literal(statement text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE WHEN may_be_unprintable(translate(statement, E'\n\t', '')) THEN literal(statement) ELSE quote_nullable(statement) END;

-- The tables and their columns as they were, with the names that the newest probe saw them under.
CREATE OR REPLACE FUNCTION rescue_layout_sql() RETURNS SETOF text LANGUAGE sql AS $$
  SELECT lines('',
    'CREATE TEMP TABLE rescue_tables (id int, name text, was oid, renamed_to text, partitioned boolean, key int[],',
    '  rel regclass, kept_in text, rows_kept bigint) ON COMMIT DROP;',
    'INSERT INTO rescue_tables VALUES',
    string_agg(values_line(id::text, name, relid::text, nullif((current).name, name), (shape_id IS NULL)::text, key::text), E',\n' ORDER BY id) || ';')
  FROM plan_rescue
  UNION ALL
  SELECT lines('',
    'CREATE TEMP TABLE rescue_columns (table_id int, num int, place int, name text, renamed_to text, type text, collate_clause text,',
    '  not_null boolean, default_sql text, generated_sql text, is_left_out boolean, was_missing boolean) ON COMMIT DROP;',
    E'INSERT INTO rescue_columns VALUES\n' || string_agg(values_line(
      r.id::text, c.num::text, CASE WHEN NOT is_left_out THEN array_position(r.stored, c.name) END::text, c.name,
      (SELECT now.name FROM catalog_columns((r.current).columns) now WHERE now.num = c.num AND now.name <> c.name),
      c.type, c.collate_clause, c.not_null::text, c.default_sql, c.generated_sql, is_left_out::text), E',\n' ORDER BY r.id, c.num) || ';')
  FROM plan_rescue r, jsonb_populate_recordset(NULL::baseline_column, r.columns) c,
       LATERAL (SELECT EXISTS (SELECT FROM plan_rescue o WHERE o.root = r.root AND c.name = ANY (o.left_out))) AS l (is_left_out)
$$;

-- What belongs only to tables outside the rescue is listed without its statement: it may be needed, but is left alone.
CREATE OR REPLACE FUNCTION rescue_definitions_sql(s session) RETURNS SETOF text LANGUAGE sql AS $$
  WITH definitions AS MATERIALIZED (
    SELECT d.* FROM baseline b, jsonb_populate_recordset(NULL::baseline_definition, b.definitions) WITH ORDINALITY d WHERE b.session_id = s.id
  ), tables AS MATERIALIZED (
    SELECT coalesce(array_agg(id), '{}') AS every, coalesce(array_agg(id) FILTER (WHERE relid IN (SELECT relid FROM plan_rescue)), '{}') AS rescued
    FROM definitions WHERE kind = 'TABLE'
  )
  SELECT piece FROM (
    SELECT 0, lines('',
      'CREATE TEMP TABLE rescue_definitions (n int UNIQUE, id int UNIQUE, kind text, name text, before_rows boolean, needs int[], owner text,',
      '  object_type text, object_names text[], object_args text[], statement text, state text, problem text) ON COMMIT DROP;')
    UNION ALL
    SELECT ordinality, format(E'INSERT INTO rescue_definitions VALUES\n%s,\n  %s);',
      left(values_line(ordinality::text, id::text, kind, name, before_rows::text, needs::text, owner, address ->> 0,
                       json_texts(address -> 1)::text, json_texts(address -> 2)::text), -1),
      readable_literal(CASE WHEN is_wanted THEN statement END))
    FROM definitions, tables,
         LATERAL (SELECT CASE kind WHEN 'TABLE' THEN id = ANY (rescued) ELSE needs && rescued OR NOT needs && every END) AS w (is_wanted)
    WHERE is_wanted OR address IS NOT NULL
  ) AS pieces (n, piece) ORDER BY n
$$;

-- The rows, as statements of about 256 KB.
CREATE OR REPLACE FUNCTION rescue_rows_sql() RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
  pending text[] := '{}';
  pending_bytes bigint := 0;
  line text;
BEGIN
  RETURN NEXT E'\nCREATE TEMP TABLE rescue_rows (table_id int, cells text[], lacks int[]) ON COMMIT DROP;';
  FOR line IN SELECT format('  (%s, %s, %L)', table_id, literal(cells), lacks) FROM (SELECT table_id, cells::text, lacks FROM plan_wanted OFFSET 0) w LOOP
    pending := pending || line;
    pending_bytes := pending_bytes + octet_length(line);
    CONTINUE WHEN pending_bytes < 262144;
    RETURN NEXT E'INSERT INTO rescue_rows VALUES\n' || array_to_string(pending, E',\n') || ';';
    pending := '{}';
    pending_bytes := 0;
  END LOOP;
  RETURN QUERY SELECT E'INSERT INTO rescue_rows VALUES\n' || array_to_string(pending, E',\n') || ';' WHERE pending_bytes > 0;
  RETURN NEXT 'CREATE INDEX ON rescue_rows (table_id); CREATE INDEX ON rescue_rows (table_id) WHERE lacks IS NOT NULL; ANALYZE rescue_rows (table_id);';
END $$;

-- One statement, so that no client can carry on after a failed step.
CREATE OR REPLACE FUNCTION rescue_block(s session) RETURNS text LANGUAGE sql AS $$
  SELECT lines('', 'DO $rescue$', '#variable_conflict use_column', 'DECLARE',
    format('  session_id text := %L; step text := ''start''; t record; c record; added record; aside text; moved bigint; reason text;', s.id),
    'BEGIN',
    indent(lines(
      'SET CONSTRAINTS ALL IMMEDIATE;',
      format(E'IF ARRAY[(SELECT count(*) FROM rescue_tables), (SELECT count(*) FROM rescue_rows)] <> %L THEN\n  RAISE ''the staged rows are incomplete'';\nEND IF;',
             ARRAY[(SELECT count(*) FROM plan_rescue), (SELECT count(*) FROM plan_wanted)]),
      rescue_takes_tables(), rescue_creates_tables(), rescue_silences(), rescue_adds_columns(), rescue_sets_rows_aside(),
      rescue_inserts_rows(), rescue_verifies(), rescue_finishes(), advance_sequences_sql('SELECT rel FROM rescue_tables'))),
    'EXCEPTION WHEN OTHERS THEN',
    '  reason := CASE WHEN SQLSTATE IN (''23000'', ''23503'', ''55P03'', ''40P01'') THEN ''conflict'' ELSE ''ddl'' END;',
    '  RAISE ''[%] The rescue could not %: %. Nothing was changed.'', reason, regexp_replace(step, ''^(ALTER [^;]*).*'', ''run \1''), SQLERRM',
    format('    USING ERRCODE = CASE reason WHEN ''ddl'' THEN %L ELSE %L END,', sqlstate_of('ddl'), sqlstate_of('conflict')),
    '      HINT = ''Put that right and run this script again. A table that was created again can be dropped first, if its rows do not matter.'';',
    'END $rescue$;')
$$;

-- The script of the rescue that plan_rescue has just planned. Each piece holds whole statements.
CREATE OR REPLACE FUNCTION rescue_script(wanted text) RETURNS TABLE (piece text) LANGUAGE plpgsql SET jit = off SET work_mem = '16MB' AS $$
DECLARE
  s session := find_session(wanted);
BEGIN
  RETURN QUERY SELECT rescue_header(s);
  RETURN QUERY SELECT lines(E'\nBEGIN ISOLATION LEVEL READ COMMITTED;', script_settings(),
    'SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL quote_all_identifiers = off; SET LOCAL check_function_bodies = off;',
    'SET LOCAL lock_timeout = ''3s'';');
  IF EXISTS (SELECT FROM plan_rescue) THEN
    RETURN QUERY SELECT rescue_layout_sql();
    RETURN QUERY SELECT rescue_definitions_sql(s);
    RETURN QUERY SELECT rescue_rows_sql();
    RETURN QUERY SELECT lines(rescue_creator(), rescue_block(s), 'DROP PROCEDURE pg_temp.rescue_create;');
  END IF;
  RETURN QUERY SELECT 'COMMIT;';
END $$;

CREATE OR REPLACE FUNCTION rescue_sql(session text, tables text[] DEFAULT NULL, without_sensitive boolean DEFAULT false) RETURNS SETOF text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = deedglass, pg_temp AS $$
DECLARE
  refusal jsonb := plan_rescue(session, jsonb_build_object('tables', tables, 'without_sensitive', without_sensitive));
BEGIN
  IF refusal IS NOT NULL THEN
    PERFORM fail(refusal #>> '{reasons,0}', refusal ->> 'message', refusal ->> 'hint');
  END IF;
  RETURN QUERY SELECT rescue_script(session);
END $$;
COMMENT ON FUNCTION rescue_sql IS
  'The SQL script that restores a session''s dropped, recreated or rewritten tables from its baseline, in pieces, in order. Print it with psql -At.';
