-- An undo's options: {"max_rows": N, "tables": ["public.orders"], "skip_conflicts": true}. Each may be left out.
-- With "check": true the script is a query that lists the conflicts and writes nothing.
CREATE OR REPLACE FUNCTION is_chosen(options jsonb, table_name text) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN table_name IS NULL OR coalesce(nullif(options -> 'tables', 'null') ? table_name, true);

-- The included changes that an undo with these options would reverse.
CREATE OR REPLACE FUNCTION undo_shapes(s session, options jsonb)
RETURNS TABLE (shape shape, inserts numeric, updates numeric, deletes numeric, truncates numeric, capped bigint)
LANGUAGE sql STABLE AS $$
  SELECT * FROM shapes_with_baseline(s) WHERE is_chosen(options, (shape).root)
$$;

CREATE OR REPLACE FUNCTION undo_max_rows(s session, options jsonb) RETURNS bigint LANGUAGE sql STABLE AS $$
  SELECT coalesce(options ->> 'max_rows', settings #>> '{undo,max_rows}')::bigint FROM connector WHERE id = s.connector_id
$$;

-- The reasons against an undo that counts and flags show, without reading a row.
CREATE OR REPLACE FUNCTION undo_refusals(s session, options jsonb) RETURNS TABLE (reason text, table_name text, detail text)
LANGUAGE sql AS $$
  WITH shapes AS MATERIALIZED (SELECT * FROM undo_shapes(s, options))
  SELECT 'state', NULL, format('the session is %s', s.state) WHERE s.state NOT IN ('sealed', 'undoing')
  UNION ALL
  SELECT 'expired', NULL, 'Frames expired: undo no longer possible' WHERE s.frames <> 'held'
  UNION ALL
  SELECT 'incomplete', NULL, 'the session was sealed before the decoder had passed its close' WHERE 'incomplete' = ANY (s.flags)
  UNION ALL
  SELECT 'max_age', NULL, format('the session closed at %s, and undo.max_age is %s', iso_time(s.closed_at), justify_hours(max_age))
  FROM connector, setting_interval(settings, 'undo', 'max_age') AS max_age
  WHERE id = s.connector_id AND s.closed_at + max_age < (watched_clock(id)).earliest
  UNION ALL
  SELECT 'max_rows', NULL, format('the session changed %s rows, and undo.max_rows is %s', sum(inserts + updates + deletes), undo_max_rows(s, options))
  FROM shapes HAVING sum(inserts + updates + deletes) > undo_max_rows(s, options)
  UNION ALL
  SELECT DISTINCT 'truncate', (shape).root, 'it was truncated, and a TRUNCATE logs no rows' FROM shapes WHERE truncates > 0
  UNION ALL
  SELECT * FROM truncate_refusals(s, options)
  UNION ALL
  SELECT DISTINCT 'image_cap', (shape).root, 'a transaction was larger than the images kept of it (decoder.max_images_per_tx)'
  FROM shapes WHERE capped > 0
  UNION ALL
  SELECT flag, "table", detail
  FROM jsonb_to_recordset(s.summary -> 'findings') AS f (flag text, "table" text, detail text, in_transaction boolean)
  WHERE is_chosen(options, "table")
    AND (NOT in_transaction OR "table" IN (SELECT (shape).root FROM shapes WHERE (shape).partial))
$$;

CREATE OR REPLACE FUNCTION refusal_next_step(reason text, s session) RETURNS text LANGUAGE sql STABLE AS $$
  SELECT CASE reason
    WHEN 'state' THEN CASE s.state WHEN 'undone' THEN 'Its undo has already run.'
                                   ELSE format('Run "deedglass observe stop %s" and wait for the seal.', s.id) END
    WHEN 'expired' THEN 'Restore from a backup; a longer witness.observe.retention keeps later sessions.'
    WHEN 'incomplete' THEN 'Get the decoder running ("deedglass doctor"); the session completes when it catches up.'
    WHEN 'max_age' THEN 'Raise undo.max_age in the connector''s file.'
    WHEN 'max_rows' THEN 'Pass --max-rows, raise undo.max_rows in the connector''s file, or exclude transactions.'
    WHEN 'image_cap' THEN 'Exclude that transaction to undo the rest; raise decoder.max_images_per_tx for later sessions.'
    WHEN 'truncate' THEN 'Exclude that transaction to undo the rest, and restore the table from a backup.'
    WHEN 'sensitive' THEN 'Exclude the transactions that changed those rows, and restore the values from a backup.'
    WHEN 'conflict' THEN 'Include the other writer''s transaction, or leave these rows as they are with --skip-conflicts.'
    ELSE 'Undo the other tables with --table, and restore this one from a backup.'
  END
$$;

-- What the planner found against the undo, as one message, or null. The first 10 of each reason are spelled out.
CREATE OR REPLACE FUNCTION refusal_message(s session) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
  RETURN (
    WITH numbered AS (
      SELECT *, row_number() OVER (PARTITION BY reason ORDER BY table_name, detail) AS n FROM plan_refusal
    ), reasons AS (
      SELECT reason, string_agg(format('[%s] %s%s.', reason, table_name || ': ', detail), E'\n' ORDER BY n) FILTER (WHERE n <= 10)
        || CASE WHEN count(*) > 10 THEN format(E'\n[%s] %s in all.', reason, count(*)) ELSE '' END AS lines
      FROM numbered GROUP BY reason
    )
    SELECT jsonb_build_object(
      'reasons', array_agg(reason ORDER BY reason),
      'message', format(E'The undo of %s is refused. Nothing was changed.\n%s', s.id, string_agg(lines, E'\n' ORDER BY reason)),
      'hint', string_agg(DISTINCT coalesce(rescue_step(reason, s), refusal_next_step(reason, s)), E'\n'))
    FROM reasons HAVING count(*) > 0);
END $$;
