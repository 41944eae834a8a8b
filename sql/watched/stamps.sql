CREATE TABLE IF NOT EXISTS STAMPS.stamp (xid xid8 PRIMARY KEY, role text NOT NULL, application text NOT NULL)
WITH (vacuum_truncate = false);

CREATE OR REPLACE FUNCTION STAMPS.stamp() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  INSERT INTO STAMPS.stamp VALUES (pg_current_xact_id(), session_user, current_setting('application_name'))
  ON CONFLICT DO NOTHING;
  RETURN NULL;
EXCEPTION WHEN OTHERS THEN
  RETURN NULL; -- The application's write goes on, and its writer is unknown.
END $$;

CREATE OR REPLACE FUNCTION STAMPS.prune() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  reached xid8 := '0';
BEGIN
  -- For a second at most. The next probe takes what is left.
  WHILE reached IS NOT NULL AND clock_timestamp() < statement_timestamp() + '1 second' LOOP
    WITH gone AS (
      DELETE FROM STAMPS.stamp WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM STAMPS.stamp WHERE xid > reached ORDER BY xid LIMIT 10000 FOR UPDATE SKIP LOCKED))
      RETURNING xid)
    SELECT xid INTO reached FROM gone ORDER BY xid OFFSET 9999;
  END LOOP;
END $$;

-- Reading is open to all, or the application's own pg_dump would fail. pg_stat_activity shows as much.
GRANT USAGE ON SCHEMA STAMPS TO PUBLIC;
GRANT SELECT ON STAMPS.stamp TO PUBLIC;
REVOKE ALL ON FUNCTION STAMPS.prune FROM PUBLIC;
GRANT EXECUTE ON FUNCTION STAMPS.prune TO deedglass_witness;
