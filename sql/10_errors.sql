-- The SQLSTATE of each kind of error. docs/SQL.md lists them.
CREATE OR REPLACE FUNCTION sqlstate_of(kind text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE kind
  WHEN 'usage' THEN 'DG001' WHEN 'not_found' THEN 'DG002' WHEN 'wrong_state' THEN 'DG003'
  WHEN 'unavailable' THEN 'DG004' WHEN 'forbidden' THEN 'DG005'
  WHEN 'conflict' THEN 'DU001' WHEN 'truncate' THEN 'DU002' WHEN 'ddl' THEN 'DU003'
  WHEN 'image_cap' THEN 'DU004' WHEN 'max_rows' THEN 'DU005' WHEN 'max_age' THEN 'DU006'
  WHEN 'sensitive' THEN 'DU007' WHEN 'coverage' THEN 'DU008' WHEN 'incomplete' THEN 'DU009'
  WHEN 'expired' THEN 'DU010' WHEN 'state' THEN 'DU011'
END;

CREATE OR REPLACE FUNCTION fail(kind text, problem text, next_step text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  RAISE EXCEPTION USING ERRCODE = sqlstate_of(kind), MESSAGE = problem, HINT = next_step;
END $$;

-- Who is named in the record when a function is called from psql or cron.
CREATE OR REPLACE FUNCTION sql_actor() RETURNS text LANGUAGE sql STABLE
RETURN 'sql:' || session_user;
