CREATE OR REPLACE FUNCTION insert_sql(t undo_target, values_sql text, source text) RETURNS text LANGUAGE sql STABLE AS $$
  SELECT format(E'INSERT INTO %s%s%s\nSELECT %s FROM %s', printable_name(t.name), ' (' || each_column(t, every_place(t), '%1$s') || ')',
    CASE WHEN t.identity <> '{}' THEN ' OVERRIDING SYSTEM VALUE' END, values_sql, source)
$$;

-- The value that an update leaves in a column of the live row `t`.
CREATE OR REPLACE FUNCTION updated_value(t undo_target, place int, condition text) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (
    SELECT when_concerned(condition, format('s.%s::%s', staged(t, 'was', place), t.types[place]), 't.' || ident(t.columns[place])));
END $$;

-- The same for any column, written or not.
CREATE OR REPLACE FUNCTION final_value(t undo_target, place int) RETURNS text LANGUAGE sql STABLE
RETURN CASE WHEN place = ANY (t.written) THEN updated_value(t, place, concerns(t, place)) ELSE 't.' || ident(t.columns[place]) END;

-- Deletes as many copies of each row as are staged.
CREATE OR REPLACE FUNCTION keyless_delete_sql(s session, t undo_target) RETURNS text LANGUAGE sql STABLE AS $$
  SELECT lines(
    format('DELETE FROM %s WHERE (tableoid, ctid) IN (', target_sql(t)),
    '  SELECT live.tableoid, live.ctid FROM (',
    format('    SELECT t.tableoid, t.ctid, %s AS image, row_number() OVER (PARTITION BY %1$s) AS copy', row_text(t, 't.%1$s')),
    indent(indent('FROM ' || keyless_candidates(s, t))),
    format('  ) live JOIN (SELECT %s AS image, count(*) FROM %s s GROUP BY 1) staged USING (image)', row_text(t, 's.%2$s'), stage_name(t, 'd')),
    '  WHERE live.copy <= staged.count)')
$$;

CREATE OR REPLACE FUNCTION in_place_writes(s session, t undo_target) RETURNS TABLE (phase int, statement text) LANGUAGE sql STABLE AS $$
  SELECT 1, CASE WHEN t.key IS NULL THEN keyless_delete_sql(s, t)
    ELSE format('DELETE FROM %s t USING %s s WHERE %s', target_sql(t), stage_name(t, 'd'), key_match(t, 'now')) END
  WHERE t.deletes > 0
  UNION ALL
  SELECT 2, format(E'UPDATE %s t\nSET %s\nFROM %s s WHERE %s', target_sql(t),
    string_agg(format('%s = %s', ident(t.columns[place]), final_value(t, place)), E',\n    '),
    stage_name(t, 'u'), key_match(t, 'now'))
  FROM unnest(t.written) AS place HAVING count(*) > 0
  UNION ALL
  SELECT 3, insert_sql(t, each_column(t, every_place(t), 's.%3$s::%4$s'), stage_name(t, 'i') || ' s') WHERE t.inserts > 0
$$;

-- For rows that are rewritten whole: held_* has the keys they are under now, wanted_* the rows as they must end up.
CREATE OR REPLACE FUNCTION whole_rows_sql(t undo_target) RETURNS text LANGUAGE sql STABLE AS $$
  SELECT lines(
    format('held_%s AS (', t.stem),
    format('  SELECT %s FROM %s%s', each_column(t, t.key, '%2$s'), stage_name(t, 'u'),
      CASE WHEN t.deletes > 0 THEN format(' UNION ALL SELECT %s FROM %s', each_column(t, t.key, '%2$s'), stage_name(t, 'd')) END),
    format('), wanted_%s (%s) AS MATERIALIZED (', t.stem, each_column(t, every_place(t), '%3$s')),
    format('  SELECT %s', (SELECT string_agg(final_value(t, place), ', ') FROM unnest(every_place(t)) AS place)),
    format('  FROM %s s JOIN %s t ON %s', stage_name(t, 'u'), target_sql(t), key_match(t, 'now')),
    CASE WHEN t.inserts > 0 THEN format('  UNION ALL SELECT %s FROM %s s', each_column(t, every_place(t), 's.%3$s::%4$s'), stage_name(t, 'i')) END,
    '), ')
$$;

CREATE OR REPLACE FUNCTION whole_row_writes(t undo_target, by_key boolean) RETURNS TABLE (phase int, statement text) LANGUAGE sql STABLE AS $$
  SELECT 1, format('DELETE FROM %s t USING held_%s s WHERE %s%s', target_sql(t), t.stem, key_match(t, 'now'),
    CASE WHEN by_key THEN format(E'\nAND NOT EXISTS (SELECT FROM wanted_%s w WHERE %s)', t.stem, key_match(t, 'was', 'w')) END)
  UNION ALL
  SELECT 2, format(E'UPDATE %s t SET %s\nFROM wanted_%s s WHERE %s', target_sql(t),
    each_column(t, without(every_place(t), t.identity), '%1$s = s.%3$s'), t.stem, key_match(t, 'was'))
  WHERE by_key AND without(every_place(t), t.identity) <> '{}'
  UNION ALL
  SELECT 3, insert_sql(t, 's.*', format('wanted_%s s%s', t.stem,
    CASE WHEN by_key THEN format(E'\nWHERE NOT EXISTS (SELECT FROM %s t WHERE %s)', target_sql(t), key_match(t, 'was')) END))
$$;

-- One statement, so that foreign keys are checked at its end and their actions find nothing left to do.
-- The VALUES list runs the parts in order: deletes, updates, inserts.
CREATE OR REPLACE FUNCTION write_statement(s session, falling_back boolean) RETURNS text LANGUAGE sql AS $$
  SELECT format(E'WITH %s%s\nINSERT INTO undo_tally VALUES\n%s;', string_agg(whole_rows, '' ORDER BY id),
    string_agg(format(E'%s AS (\n%s RETURNING 1\n)', label, indent(statement)), ', ' ORDER BY phase, id),
    string_agg(format('  (%s::regclass, (SELECT count(*) FROM %s))', literal(name), label), E',\n' ORDER BY phase, id))
  FROM (
    SELECT t.id, t.name, w.*, (ARRAY['deleted_', 'updated_', 'inserted_'])[phase] || t.stem AS label,
           CASE WHEN how <> 'in_place' AND phase = 1 THEN whole_rows_sql(t) END AS whole_rows
    FROM plan_target t, LATERAL (SELECT CASE WHEN falling_back AND t.may_fall_back AND t.updates > 0 THEN 'reinsert' ELSE t.method END) AS m (how),
    LATERAL (
      SELECT * FROM in_place_writes(s, t) WHERE how = 'in_place'
      UNION ALL SELECT * FROM whole_row_writes(t, how = 'by_key') WHERE how <> 'in_place'
    ) w
  ) parts HAVING count(*) > 0
$$;

CREATE OR REPLACE FUNCTION script_replays() RETURNS text LANGUAGE sql AS $$
  SELECT string_agg(lines(
    format('DECLARE s record; BEGIN FOR s IN SELECT * FROM %s ORDER BY step LOOP', stage_name(t, 'r')),
    format('  UPDATE %s t SET %s', target_sql(t), (
      SELECT string_agg(format('%s = %s', ident((t).columns[place]),
                               updated_value(t, place, format('%s = ANY (s.changed)', literal((t).columns[place])))), ', ')
      FROM unnest(without((t).contested, (t).key)) AS place)),
    format('  WHERE %s;', key_match(t, 'now')),
    'END LOOP; END;',
    format('INSERT INTO undo_tally SELECT %s::regclass, count(*) FROM %s;', literal((t).name), stage_name(t, 'r'))), E'\n')
  FROM plan_stages() WHERE action = 'r'
$$;

-- Postgres counts every row that this transaction writes, in any table, whoever caused it.
CREATE OR REPLACE FUNCTION tallied(writes text) RETURNS text LANGUAGE sql STABLE AS $$
  SELECT lines(
    CASE WHEN skips_conflicts() THEN 'INSERT INTO undo_tally' ELSE 'CREATE TEMP TABLE undo_tally ON COMMIT DROP AS' END,
    '  SELECT relid, n_tup_ins + n_tup_upd + n_tup_del AS writes FROM pg_stat_xact_user_tables;',
    'PERFORM set_config(''search_path'', usual_search_path, true); -- CHECK constraints may rely on it',
    writes,
    'SET LOCAL search_path = pg_catalog, pg_temp;',
    'SELECT string_agg(root::text, '', '') INTO problems FROM (',
    '  SELECT coalesce(pg_partition_root(relid), relid) AS root',
    '  FROM pg_stat_xact_user_tables LEFT JOIN (SELECT relid, sum(writes) AS writes FROM undo_tally GROUP BY 1) tally USING (relid)',
    '  WHERE schemaname !~ ''^(pg_temp|deedglass_.+_stamps$)'' AND n_tup_ins + n_tup_upd + n_tup_del <> coalesce(writes, 0)',
    '  GROUP BY 1 HAVING sum(n_tup_ins + n_tup_upd + n_tup_del - coalesce(writes, 0)) <> 0) unplanned;',
    'IF problems IS NOT NULL THEN',
    '  RAISE restrict_violation USING MESSAGE = ''a foreign key would change rows that are not part of the undo'', TABLE = problems;',
    'END IF;')
$$;

CREATE OR REPLACE FUNCTION script_last_resort(s session) RETURNS text LANGUAGE sql AS $$
  SELECT CASE WHEN count(*) = 0 THEN write_statement(s, true) ELSE lines(
    'DECLARE add_again text := (',
    '  SELECT string_agg(format(''ALTER TABLE %s ADD CONSTRAINT %I %s; COMMENT ON CONSTRAINT %2$I ON %1$s IS %4$L;'',',
    '    conrelid::regclass, conname, pg_get_constraintdef(oid), obj_description(oid, ''pg_constraint'')), '' '')',
    format('  FROM pg_constraint WHERE (conrelid, conname) IN (%s));',
           string_agg(format('(%s::regclass, %s)', literal(child_name), literal(name)), ', ')),
    'BEGIN',
    string_agg(format('  ALTER TABLE %s DROP CONSTRAINT %s;', printable_name(child_name), ident(name)), E'\n'),
    indent(write_statement(s, true)),
    '  EXECUTE add_again;',
    'END;') END
  FROM keys_to_drop()
$$;

-- Where unique values changed hands, ways are tried from the gentlest on. A failed one leaves nothing behind.
CREATE OR REPLACE FUNCTION script_writes(s session) RETURNS text LANGUAGE sql AS $$
  SELECT CASE WHEN NOT EXISTS (SELECT FROM plan_target WHERE may_fall_back) THEN tallied(gentle) ELSE lines(
    format('FOREACH way IN ARRAY ARRAY[''directly'', %s''by reinserting''] LOOP BEGIN', CASE WHEN replays IS NOT NULL THEN '''step by step'', ' END),
    indent(tallied(lines(
      E'IF way = ''step by step'' THEN\n' || indent(replays) || E'\nEND IF;',
      'IF way <> ''by reinserting'' THEN', indent(gentle), 'ELSE', indent(script_last_resort(s)), 'END IF;'))),
    '  EXIT;',
    'EXCEPTION WHEN integrity_constraint_violation OR triggered_data_change_violation THEN',
    '  IF way = ''by reinserting'' THEN RAISE; END IF;',
    'END; END LOOP;') END
  FROM write_statement(s, false) AS gentle, script_replays() AS replays
$$;

CREATE OR REPLACE FUNCTION script_spares(s session) RETURNS text LANGUAGE sql AS $$
  SELECT E'\n-- Write the equal copies that stay, unchanged, so that a second run cannot take them for the session''s.\n'
    || string_agg(format(E'UPDATE %s SET %s = %2$s WHERE (tableoid, ctid) IN (\n%s);', target_sql(t), ident(t.spare_column),
         indent('SELECT t.tableoid, t.ctid FROM ' || keyless_candidates(s, t, stage_table(t, 'd')))),
       E'\n' ORDER BY t.id)
  FROM plan_target t WHERE t.spare_column IS NOT NULL
$$;
