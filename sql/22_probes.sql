CREATE OR REPLACE FUNCTION latest_probe(id int) RETURNS probe LANGUAGE sql STABLE AS $$
  SELECT * FROM probe WHERE connector_id = id ORDER BY lsn DESC LIMIT 1
$$;

-- The watched server's time now, at its earliest and at its latest, whatever the store's clock says.
CREATE OR REPLACE FUNCTION watched_clock(id int, OUT earliest timestamptz, OUT latest timestamptz) LANGUAGE sql AS $$
  SELECT clock_timestamp() + coalesce(least_skew, '0'), clock_timestamp() + coalesce(most_skew, '0') FROM latest_probe(id)
$$;

-- The parameters of watched/probe.sql.
CREATE OR REPLACE FUNCTION begin_probe(id int, OUT tables text, OUT digests text[], OUT began_at text) LANGUAGE sql AS $$
  SELECT (SELECT coalesce(jsonb_agg(w), '[]')::text
          FROM (SELECT relid, name, root, covered FROM watched_table WHERE connector_id = id) w),
         array_remove(ARRAY[catalog, unwatched], NULL), iso_time(clock_timestamp())
  FROM latest_probe(id)
$$;

-- Notes that the slot can deliver nothing from the decoder's position on.
CREATE OR REPLACE FUNCTION open_gap(id int, cause text) RETURNS void LANGUAGE sql AS $$
  INSERT INTO gap SELECT id, lsn, NULL, cause FROM progress WHERE connector_id = id ON CONFLICT DO NOTHING
$$;

CREATE OR REPLACE FUNCTION record_probe(id int, seen jsonb, began_at timestamptz) RETURNS pg_lsn LANGUAGE plpgsql AS $$
DECLARE
  fence pg_lsn := seen ->> 'lsn';
  at timestamptz := seen ->> 'at';
  same_server boolean := (seen ->> 'server_started')::timestamptz = pg_postmaster_start_time();
BEGIN
  INSERT INTO catalog SELECT key, value::jsonb FROM jsonb_each_text(nullif(seen -> 'documents', 'null')) ON CONFLICT DO NOTHING;
  INSERT INTO probe VALUES (
    id, fence, at, (seen ->> 'snapshot')::pg_snapshot, seen ->> 'catalog', seen ->> 'unwatched',
    CASE WHEN same_server THEN '0' ELSE at - clock_timestamp() END,
    CASE WHEN same_server THEN '0' ELSE at - began_at END,
    (seen ->> 'retained_wal')::numeric);
  IF (seen ->> 'slot_works')::boolean IS NOT TRUE AND fence > (SELECT lsn FROM progress WHERE connector_id = id) THEN
    PERFORM open_gap(id, 'the replication slot was dropped, or lost the WAL it needed');
  END IF;
  RETURN fence;
END $$;

-- What the connector was not recording at the time of one probe. `is_new` marks a partition made since init.
CREATE OR REPLACE FUNCTION coverage_faults(id int, catalog_digest text) RETURNS TABLE (detail text, is_new boolean)
LANGUAGE sql STABLE AS $$
  SELECT cause, false FROM gap WHERE connector_id = id AND to_lsn IS NULL
  UNION ALL SELECT detail, false FROM catalog_stale(catalog_digest)
  UNION ALL SELECT detail, is_new FROM catalog_faults(catalog_digest) WHERE catalog_digest IS NOT NULL
$$;
