-- Undo of Deedglass session obs_ID
-- Connector db1, database db1
-- Window TIME to TIME
-- It reverses 3 transactions and leaves out 0:
--   public.fine: insert 1 row
--   public.loan: delete 1 row, update 3 rows (due), insert 1 row
--
-- Locks, until it commits:
--   those rows, and ROW EXCLUSIVE on their tables, as for any write
--
-- It restores every row, or stops and changes nothing. Step 3 holds every write to those rows.
-- Run it as the tables' owner: psql -v ON_ERROR_STOP=1 -f undo.sql

BEGIN ISOLATION LEVEL READ COMMITTED;
SET LOCAL client_encoding = 'UTF8'; SET LOCAL standard_conforming_strings = on; SET LOCAL array_nulls = on;
SET LOCAL DateStyle = 'ISO, MDY'; SET LOCAL TimeZone = 'UTC'; SET LOCAL IntervalStyle = postgres;
SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = hex; SET LOCAL lc_monetary = 'C'; SET LOCAL xmloption = content;
SET LOCAL row_security = off; SET LOCAL jit = off; SET LOCAL work_mem = '16MB'; SET LOCAL lock_timeout = '10s';

-- The rows: now_* is what a row must still hold, was_* is what it gets back.

CREATE TEMP TABLE insert_fine (was_id text, was_loan text, was_pence text) ON COMMIT DROP;
INSERT INTO insert_fine VALUES
  ('1', '4', '50');

CREATE TEMP TABLE delete_loan (now_id text, now_reader text, now_due text) ON COMMIT DROP;
INSERT INTO delete_loan VALUES
  ('5', 'O''Neil', NULL);

CREATE TEMP TABLE update_loan (now_id text, now_due text, was_due text) ON COMMIT DROP;
INSERT INTO update_loan VALUES
  ('1', '2031-12-31', '2031-01-02'),
  ('2', '2031-12-31', '2031-01-03'),
  ('3', '2031-12-31', '2031-01-04');

CREATE TEMP TABLE insert_loan (was_id text, was_reader text, was_due text) ON COMMIT DROP;
INSERT INTO insert_loan VALUES
  ('4', 'reader 4', '2031-01-05');

DO $undo$
#variable_conflict use_column
DECLARE
  problems text; listed text; total bigint; detail text; is_ddl boolean; usual_search_path text := current_setting('search_path');
BEGIN
  SET LOCAL search_path = pg_catalog, pg_temp;
  SET CONSTRAINTS ALL IMMEDIATE;

  -- 1. Stop if the tables are not the ones that this was planned for, or a staged row went missing.
  LOCK TABLE ONLY public.fine, ONLY public.loan IN ROW EXCLUSIVE MODE;
  SELECT string_agg(rel::text, ', ') INTO problems
  FROM (VALUES ('public.fine'::regclass, 'DIGEST'),
               ('public.loan'::regclass, 'DIGEST')) AS planned (rel, definition),
    LATERAL (SELECT rel::oid || ARRAY(SELECT relid::oid FROM pg_partition_tree(rel))) AS partitions (tree)
  WHERE definition <> (
    SELECT md5(string_agg(part, ' ' ORDER BY part COLLATE "C")) FROM (
      SELECT ROW(oid, relforcerowsecurity AND relrowsecurity)::text FROM pg_class WHERE oid = rel UNION ALL
      SELECT ROW(attname, atttypid, atttypmod, attgenerated, attidentity, attnum)::text FROM pg_attribute WHERE attrelid = rel AND attnum > 0 UNION ALL
      SELECT ROW(rulename, ev_type, ev_enabled)::text FROM pg_rewrite WHERE ev_class = rel UNION ALL
      SELECT ROW(tgrelid, tgconstrrelid, tgfoid, tgtype, tgattr, tgenabled)::text FROM pg_trigger WHERE tgrelid = ANY (tree)
    ) AS parts (part));
  IF problems IS NOT NULL THEN RAISE undefined_table USING MESSAGE = 'its definition has changed', TABLE = problems; END IF;
  IF NOT current_setting('track_counts')::boolean OR current_setting('session_replication_role') = 'replica' THEN
    RAISE '[state] The undo needs track_counts on and session_replication_role at origin.' USING ERRCODE = 'DU011';
  END IF;
  IF ARRAY[(SELECT count(*) FROM insert_fine), (SELECT count(*) FROM delete_loan), (SELECT count(*) FROM update_loan), (SELECT count(*) FROM insert_loan)]
    <> '{1,1,3,1}' THEN RAISE '[state] The staged rows are incomplete.' USING ERRCODE = 'DU011'; END IF;

  -- 2. Lock the rows, and stop if anyone has changed what the undo would touch.
  PERFORM count(*) FROM (SELECT FROM delete_loan s JOIN ONLY public.loan t ON t.id = s.now_id::integer FOR UPDATE OF t) locked;
  PERFORM count(*) FROM (SELECT FROM update_loan s JOIN ONLY public.loan t ON t.id = s.now_id::integer FOR NO KEY UPDATE OF t) locked;
  SELECT count(*), string_agg(format(E'[conflict] %s: %s: %s.\n', table_name, left(key, 200), problem), '') FILTER (WHERE n <= 10)
  INTO total, listed FROM (SELECT row_number() OVER () AS n, * FROM (
    SELECT 'public.fine', 'key (id)=' || ROW(s.was_id), 'the key is taken'
    FROM insert_fine s JOIN ONLY public.fine t ON t.id = s.was_id::integer
    UNION ALL
    SELECT 'public.loan', 'key (id)=' || ROW(s.now_id), CASE
      WHEN t.ctid IS NULL THEN 'the row is gone'
      WHEN ROW(t.reader)::text <> ROW(s.now_reader)::text THEN 'column reader has changed'
      WHEN ROW(t.due)::text <> ROW(s.now_due)::text THEN 'column due has changed' END
    FROM delete_loan s LEFT JOIN ONLY public.loan t ON t.id = s.now_id::integer
    UNION ALL
    SELECT 'public.loan', 'key (id)=' || ROW(s.now_id), CASE
      WHEN t.ctid IS NULL THEN 'the row is gone'
      WHEN ROW(t.due)::text <> ROW(s.now_due)::text THEN 'column due has changed' END
    FROM update_loan s LEFT JOIN ONLY public.loan t ON t.id = s.now_id::integer
    UNION ALL
    SELECT 'public.loan', 'key (id)=' || ROW(s.was_id), 'the key is taken'
    FROM insert_loan s JOIN ONLY public.loan t ON t.id = s.was_id::integer
    WHERE NOT EXISTS (SELECT FROM delete_loan o WHERE t.id = o.now_id::integer)
  ) AS c (table_name, key, problem) WHERE problem IS NOT NULL) found;
  IF total > 0 THEN
    RAISE EXCEPTION USING ERRCODE = 'DU001', MESSAGE = format('%s%s in all. Nothing was changed.', listed, total),
      HINT = '--check-sql lists them all, and --skip-conflicts undoes the other rows.';
  END IF;

  -- 3. Write, and stop if any other row changed, in any table.
  CREATE TEMP TABLE undo_tally ON COMMIT DROP AS
    SELECT relid, n_tup_ins + n_tup_upd + n_tup_del AS writes FROM pg_stat_xact_user_tables;
  PERFORM set_config('search_path', usual_search_path, true); -- CHECK constraints may rely on it
  WITH deleted_loan AS (
    DELETE FROM ONLY public.loan t USING delete_loan s WHERE t.id = s.now_id::integer RETURNING 1
  ), updated_loan AS (
    UPDATE ONLY public.loan t
    SET due = s.was_due::date
    FROM update_loan s WHERE t.id = s.now_id::integer RETURNING 1
  ), inserted_fine AS (
    INSERT INTO public.fine (id, loan, pence)
    SELECT s.was_id::integer, s.was_loan::integer, s.was_pence::integer FROM insert_fine s RETURNING 1
  ), inserted_loan AS (
    INSERT INTO public.loan (id, reader, due)
    SELECT s.was_id::integer, s.was_reader::text, s.was_due::date FROM insert_loan s RETURNING 1
  )
  INSERT INTO undo_tally VALUES
    ('public.loan'::regclass, (SELECT count(*) FROM deleted_loan)),
    ('public.loan'::regclass, (SELECT count(*) FROM updated_loan)),
    ('public.fine'::regclass, (SELECT count(*) FROM inserted_fine)),
    ('public.loan'::regclass, (SELECT count(*) FROM inserted_loan));
  SET LOCAL search_path = pg_catalog, pg_temp;
  SELECT string_agg(root::text, ', ') INTO problems FROM (
    SELECT coalesce(pg_partition_root(relid), relid) AS root
    FROM pg_stat_xact_user_tables LEFT JOIN (SELECT relid, sum(writes) AS writes FROM undo_tally GROUP BY 1) tally USING (relid)
    WHERE schemaname !~ '^(pg_temp|deedglass_.+_stamps$)' AND n_tup_ins + n_tup_upd + n_tup_del <> coalesce(writes, 0)
    GROUP BY 1 HAVING sum(n_tup_ins + n_tup_upd + n_tup_del - coalesce(writes, 0)) <> 0) unplanned;
  IF problems IS NOT NULL THEN
    RAISE restrict_violation USING MESSAGE = 'a foreign key would change rows that are not part of the undo', TABLE = problems;
  END IF;

  -- 4. Stop unless the rows are as planned.
  problems := CASE
    WHEN (SELECT count(*) > 0 FROM insert_fine s LEFT JOIN ONLY public.fine t ON t.id = s.was_id::integer
      WHERE t.ctid IS NULL OR ROW(t.id, t.loan, t.pence)::text <> ROW(s.was_id, s.was_loan, s.was_pence)::text) THEN 'public.fine'
    WHEN (SELECT count(*) > 0 FROM update_loan s LEFT JOIN ONLY public.loan t ON t.id = s.now_id::integer
      WHERE t.ctid IS NULL OR ROW(t.due)::text <> ROW(s.was_due)::text) THEN 'public.loan'
    WHEN (SELECT count(*) > 0 FROM insert_loan s LEFT JOIN ONLY public.loan t ON t.id = s.was_id::integer
      WHERE t.ctid IS NULL OR ROW(t.id, t.reader, t.due)::text <> ROW(s.was_id, s.was_reader, s.was_due)::text) THEN 'public.loan' END;
  IF problems IS NOT NULL THEN RAISE check_violation USING MESSAGE = 'its rows did not come out as planned', TABLE = problems; END IF;

EXCEPTION -- Nothing is changed. This only names the reason.
  WHEN integrity_constraint_violation OR triggered_data_change_violation OR data_exception
    OR undefined_table OR undefined_object OR invalid_schema_name THEN
    GET STACKED DIAGNOSTICS problems = TABLE_NAME, detail = PG_EXCEPTION_DETAIL;
    is_ddl := SQLSTATE !~ '^2[37]' OR SQLSTATE = '23502';
    IF NOT is_ddl THEN BEGIN -- A constraint names only its first row, so count the others.
      SET LOCAL search_path = pg_catalog, pg_temp;
      SELECT count(*), string_agg(format(E'[conflict] %s: %s: %s.\n', table_name, left(key, 200), problem), '') FILTER (WHERE n <= 10)
      INTO total, listed FROM (SELECT row_number() OVER () AS n, * FROM (
        SELECT DISTINCT 'public.loan', 'key (id)=' || ROW(s.now_id), 'a row of public.fine that is not part of the undo refers to it'
        FROM delete_loan s JOIN ONLY public.loan t ON t.id = s.now_id::integer
        JOIN ONLY public.fine c ON t.id = c.loan
        UNION ALL
        SELECT w.table_name, w.key, 'the row of public.loan that it refers to is gone'
        FROM (SELECT 'public.fine', 'key (id)=' || ROW(s.was_id), s.was_loan::integer AS v1 FROM insert_fine s) AS w (table_name, key)
        WHERE ROW(w.v1) IS NOT NULL AND NOT EXISTS (SELECT FROM ONLY public.loan p WHERE p.id = w.v1)
          AND NOT EXISTS (SELECT FROM (SELECT 'public.loan', 'key (id)=' || ROW(s.was_id), s.was_id::integer AS v1 FROM insert_loan s) p WHERE p.v1 = w.v1)
      ) AS c (table_name, key, problem) WHERE problem IS NOT NULL) found;
    EXCEPTION WHEN insufficient_privilege OR lock_not_available THEN NULL; END; END IF;
    RAISE '[%] %.% Nothing was changed.', CASE WHEN is_ddl THEN 'ddl' ELSE 'conflict' END, concat_ws(': ', nullif(problems, ''), SQLERRM),
      CASE WHEN is_ddl THEN '' ELSE format(E'\n%sAt least %s in all.', listed, greatest(total, 1)) END
      USING ERRCODE = CASE WHEN is_ddl THEN 'DU003' ELSE 'DU001' END, DETAIL = CASE WHEN SQLSTATE ~ '^23(50[35]|P01)' THEN detail ELSE SQLSTATE END,
        HINT = 'Settle what has changed since the session and print the undo again. --check-sql and --skip-conflicts help with conflicts.';
  WHEN lock_not_available OR deadlock_detected THEN
    RAISE EXCEPTION USING ERRCODE = 'DU001', MESSAGE = '[conflict] Another transaction holds a lock that the undo needs. Nothing was changed.',
      HINT = 'Run the script again when it has finished.';
END $undo$;
COMMIT;
