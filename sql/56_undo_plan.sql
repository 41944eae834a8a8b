-- Plans a session's undo into the plan_* tables. Returns the refusal ({reasons, message, hint}), or null.
-- It does not raise it, because a row's key must not reach the server's log.
CREATE OR REPLACE FUNCTION plan_undo(wanted text, options jsonb) RETURNS jsonb
LANGUAGE plpgsql SET jit = off SET work_mem = '16MB' SET default_statistics_target = 10 AS $$
DECLARE
  s session := find_session(wanted);
  unknown text := (SELECT min(name) FROM jsonb_array_elements_text(nullif(options -> 'tables', 'null')) AS name
                   WHERE NOT s.summary -> 'counts' ? name);
BEGIN
  IF unknown IS NOT NULL THEN
    PERFORM fail('not_found', format('Session %s changed no table %s.', s.id, unknown),
                 format('Run "deedglass observe show %s" to see its tables.', s.id));
  END IF;
  PERFORM create_plan_tables(options);
  INSERT INTO plan_refusal SELECT * FROM undo_refusals(s, options);
  -- The rows may hold further reasons, but a session far past its limit is refused without reading them.
  IF EXISTS (
    SELECT FROM plan_refusal WHERE CASE reason
      WHEN 'max_rows' THEN (SELECT sum(inserts + updates + deletes) > 100000 FROM undo_shapes(s, options))
      ELSE reason IN ('state', 'expired', 'incomplete') END
  ) THEN
    RETURN refusal_message(s);
  END IF;
  PERFORM plan_targets(s, options);
  PERFORM load_plan_rows(s);
  PERFORM load_truncated_rows(s);
  PERFORM net_keyless_rows();
  PERFORM net_keyed_rows();
  PERFORM refuse_digests(s);
  PERFORM count_plan_rows();
  CREATE INDEX ON plan_row (target, action, n);
  PERFORM plan_methods(s);
  PERFORM refuse_later_ddl();
  PERFORM plan_switches();
  IF skips_conflicts() THEN
    PERFORM plan_needs();
  END IF;
  INSERT INTO plan_refusal
  SELECT DISTINCT 'conflict', table_name, key || ': ' || problem FROM plan_conflict, plan_mode WHERE on_conflict = 'stop';
  RETURN refusal_message(s);
END $$;

-- What the planned undo writes and locks. No row values.
CREATE OR REPLACE FUNCTION undo_footprint() RETURNS jsonb LANGUAGE sql AS $$
  SELECT jsonb_build_object(
    'tables', coalesce(jsonb_object_agg(name, jsonb_build_object('insert', inserts, 'update', updates, 'delete', deletes)), '{}'),
    'locks', ARRAY(SELECT undo_locks()))
  FROM plan_target
$$;

CREATE OR REPLACE FUNCTION script_or_fail(wanted text, options jsonb) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
  refusal jsonb := plan_undo(wanted, options);
BEGIN
  IF refusal IS NOT NULL THEN
    PERFORM fail(refusal #>> '{reasons,0}', refusal ->> 'message', refusal ->> 'hint');
  END IF;
  RETURN QUERY SELECT piece FROM undo_script(wanted);
END $$;

CREATE OR REPLACE FUNCTION undo_sql(session text, max_rows bigint DEFAULT NULL, tables text[] DEFAULT NULL, skip_conflicts boolean DEFAULT false)
RETURNS SETOF text LANGUAGE sql SECURITY DEFINER SET search_path = deedglass, pg_temp AS $$
  SELECT script_or_fail(session, jsonb_build_object('max_rows', max_rows, 'tables', tables, 'skip_conflicts', skip_conflicts))
$$;
COMMENT ON FUNCTION undo_sql IS
  'The SQL script that undoes a session, in pieces of about 256 KB, in order. Print it with psql -At. Raises if the undo is refused.';

CREATE OR REPLACE FUNCTION check_sql(session text, max_rows bigint DEFAULT NULL, tables text[] DEFAULT NULL)
RETURNS SETOF text LANGUAGE sql SECURITY DEFINER SET search_path = deedglass, pg_temp AS $$
  SELECT script_or_fail(session, jsonb_build_object('max_rows', max_rows, 'tables', tables, 'check', true))
$$;
COMMENT ON FUNCTION check_sql IS
  'A read-only query for the watched database that lists the conflicts a session''s undo would meet, in pieces, in order.';
