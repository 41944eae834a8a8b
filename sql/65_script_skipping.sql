-- The parts of a script that skips conflicts. It leaves what it skipped in undo_conflicts, where n is plan_row's.

CREATE OR REPLACE FUNCTION skipping_tables() RETURNS SETOF text LANGUAGE sql AS $$
  SELECT E'\n-- The rows that are left as they are, by their number n, and the rows that each row needs undone with it.'
  UNION ALL
  SELECT * FROM filled_table('undo_conflicts', 'n bigint, table_name text, key text, problem text',
    $lines$SELECT format('  (%s, %s, %s, %s)', n, literal(table_name), literal(key), literal(problem)) FROM plan_conflict ORDER BY n$lines$)
  UNION ALL
  SELECT * FROM filled_table('undo_needs', 'n bigint, needs bigint',
    $lines$SELECT format('  (%s, %s)', n, needs) FROM plan_need GROUP BY n, needs ORDER BY n, needs$lines$)
$$;

CREATE OR REPLACE FUNCTION script_batch_views() RETURNS text LANGUAGE sql AS $$
  SELECT lines(
    'CREATE TEMP TABLE undo_tally (relid oid, writes bigint) ON COMMIT DROP;',
    'CREATE TEMP TABLE undo_pending (n, table_name, key) ON COMMIT DROP AS',
    indent(string_agg(format('SELECT %s FROM %s s', row_label(t, action), stage_table(t, action)), E'\nUNION ') FILTER (WHERE action <> 'r')) || ';',
    'CREATE TEMP TABLE undo_tried (LIKE undo_pending) ON COMMIT DROP;',
    'CREATE TEMP TABLE undo_batch ON COMMIT DROP AS SELECT n FROM undo_pending;',
    'CREATE INDEX ON undo_pending (n); CREATE INDEX ON undo_needs (n); CREATE INDEX ON undo_needs (needs);',
    'ANALYZE undo_pending, undo_needs;',
    string_agg(CASE action
      WHEN 'r' THEN format('CREATE TEMP VIEW %s AS SELECT * FROM %s WHERE (%s) IN (SELECT %3$s FROM %s);',
                           stage_name(t, action), stage_table(t, action), each_column(t, (t).key, '%2$s'), stage_name(t, 'u'))
      ELSE format(E'CREATE INDEX ON %s (n); ANALYZE %1$s (n);\nCREATE TEMP VIEW %s AS SELECT * FROM %1$s WHERE n IN (TABLE undo_batch);',
                  stage_table(t, action), stage_name(t, action)) END, E'\n'))
  FROM plan_stages()
$$;

-- Takes the rows that `first_rows` numbers out of undo_pending, and lists the others that need them.
CREATE OR REPLACE FUNCTION script_leave(first_rows text) RETURNS text LANGUAGE sql STABLE AS $$
  SELECT lines(
    'WITH RECURSIVE blocked (n) AS (',
    format('  %s UNION SELECT unnest(ARRAY(SELECT n FROM undo_needs JOIN undo_pending USING (n) WHERE needs = b.n)) FROM blocked b', first_rows),
    '), left_alone AS (DELETE FROM undo_pending WHERE n = ANY (ARRAY(TABLE blocked)) RETURNING *)',
    'INSERT INTO undo_conflicts SELECT *, ''it depends on a row that is left'' FROM left_alone l',
    format('WHERE NOT EXISTS (SELECT FROM (%s) AS listed (n) WHERE listed.n = l.n);', first_rows))
$$;

-- Only Postgres can say which rows a constraint or a cascade stands against, so a batch that fails is narrowed.
CREATE OR REPLACE FUNCTION script_batches(s session) RETURNS text LANGUAGE sql AS $$
  SELECT lines(
    'SELECT count(*), max(n) INTO size, next FROM undo_pending;',
    'WHILE next IS NOT NULL LOOP',
    '  TRUNCATE undo_batch, undo_tally;',
    '  WITH RECURSIVE batch (n) AS (',
    '    (SELECT n FROM undo_pending WHERE n <= next ORDER BY n DESC LIMIT size)',
    '    UNION SELECT unnest(ARRAY(SELECT p.n FROM undo_needs e JOIN undo_pending p ON p.n = e.needs WHERE e.n = b.n)) FROM batch b',
    '  ) INSERT INTO undo_batch TABLE batch;',
    '  ANALYZE undo_batch;',
    '  BEGIN',
    indent(indent(lines(script_writes(s), script_result_checks(),
      'DELETE FROM undo_pending WHERE n IN (TABLE undo_batch);', 'size := size * 2;'))),
    '  EXCEPTION WHEN integrity_constraint_violation OR triggered_data_change_violation THEN',
    '    IF SQLSTATE = ''23502'' THEN RAISE; END IF; -- a new NOT NULL is no conflict',
    '    IF size = 1 THEN',
    '      INSERT INTO undo_conflicts SELECT *, SQLERRM FROM undo_pending WHERE n = next;',
    indent(indent(indent(script_leave('SELECT next')))),
    '    END IF;',
    '    size := greatest(size / 4, 1);',
    '  END;',
    '  next := (SELECT max(n) FROM undo_pending WHERE n <= next);',
    '  size := least(size, 1e9);',
    'END LOOP;')
$$;

-- A row that a constraint refused may fit once others are back. So each pass is followed by the one that a second run
-- would make, over the refused rows that need no other, until a pass undoes nothing.
CREATE OR REPLACE FUNCTION script_passes(s session) RETURNS text LANGUAGE sql AS $$
  SELECT lines(
    'LOOP',
    indent(lines(
      'TRUNCATE undo_tried; INSERT INTO undo_tried TABLE undo_pending; ANALYZE undo_tried (n);',
      script_batches(s),
      'DELETE FROM undo_tried t WHERE NOT EXISTS (SELECT FROM undo_conflicts c WHERE c.n = t.n);',
      'EXIT WHEN NOT FOUND;',
      'WITH RECURSIVE settled (n) AS (',
      '  (SELECT needs FROM undo_needs JOIN undo_tried USING (n) EXCEPT SELECT n FROM undo_tried)',
      '  UNION SELECT unnest(ARRAY(SELECT n FROM undo_needs WHERE needs = s.n)) FROM settled s',
      ') INSERT INTO undo_pending SELECT * FROM undo_tried WHERE n IN (SELECT n FROM undo_tried EXCEPT TABLE settled);',
      'EXIT WHEN NOT FOUND;',
      'DELETE FROM undo_conflicts WHERE n IN (SELECT n FROM undo_pending);')),
    'END LOOP;')
$$;

CREATE OR REPLACE FUNCTION script_skipping(s session) RETURNS text LANGUAGE sql AS $$
  SELECT lines(
    E'\n-- The usual names of the staged rows show those in undo_batch: all of them, to begin with.', script_batch_views(),
    E'\n-- Lock the rows, and leave those that anyone has changed, with the rows that need them.',
    script_row_locks(s), script_conflict_checks(s), script_leave('SELECT n FROM undo_conflicts'),
    E'\n-- Write the rest, newest first. A batch that breaks a constraint or reaches another row is taken back and narrowed.',
    '-- Its rows are tried again for as long as others come back.', script_passes(s),
    'size := (SELECT count(DISTINCT n) FROM undo_conflicts);',
    'IF size > 0 THEN RAISE WARNING ''The undo is partial. Rows left as they are: %.'', size; END IF;')
$$;
