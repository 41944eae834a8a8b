-- The time before which things have outlived one of the connector's settings, by the watched server's clock.
CREATE OR REPLACE FUNCTION expiry_time(c connector, VARIADIC setting text[]) RETURNS timestamptz LANGUAGE sql AS $$
  SELECT (watched_clock(c.id)).earliest - setting_interval(c.settings, VARIADIC setting)
$$;

CREATE OR REPLACE FUNCTION expire_sessions(c connector, cutoff timestamptz, actor text) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
  s session;
  expired int := 0;
BEGIN
  FOR s IN
    SELECT * FROM session WHERE connector_id = c.id AND frames = 'held' AND state IN ('sealed', 'undone') AND closed_at < cutoff
    ORDER BY seq LIMIT 50 FOR NO KEY UPDATE SKIP LOCKED
  LOOP
    PERFORM drop_session_frames(s, 'expired', actor);
    expired := expired + 1;
  END LOOP;
  RETURN expired;
END $$;

-- Drops the first of `candidates` until about `bytes` are freed, or one step's worth. A transaction is never split.
CREATE OR REPLACE FUNCTION drop_oldest(id int, candidates pg_lsn[], bytes bigint) RETURNS int LANGUAGE sql AS $$
  SELECT drop_transactions(id, ARRAY(
    SELECT lsn FROM (
      SELECT lsn, sum(size) OVER (ORDER BY lsn) - size AS freed_before FROM unnest(candidates) AS lsn, transaction_bytes(id, lsn) AS size
    ) running WHERE freed_before < least(bytes, 32 << 20)))
$$;

CREATE OR REPLACE FUNCTION aged_action_transactions(c connector, cutoff timestamptz) RETURNS SETOF pg_lsn LANGUAGE sql STABLE AS $$
  SELECT lsn FROM tx
  WHERE connector_id = c.id AND action_id IS NOT NULL AND committed_at < cutoff AND lsn - '0/0' <@ (
    SELECT range_agg(numrange(from_lsn - '0/0', to_lsn - '0/0')) FROM unheld_ranges(c.id, droppable_range(c)))
  ORDER BY committed_at LIMIT 5000
$$;

-- Drops aged probes, and the catalogs that only they used. A session's closing probe lies just past what it holds.
CREATE OR REPLACE FUNCTION prune_probes(c connector, cutoff timestamptz) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
  gone record;
BEGIN
  WITH oldest AS (
    SELECT p.* FROM unheld_ranges(c.id, aged_range(c.id, cutoff) * lsn_range('0/0', coalesce((latest_probe(c.id)).lsn, '0/0'))) r, LATERAL (
      SELECT lsn, at FROM probe WHERE connector_id = c.id AND lsn >= r.from_lsn AND lsn < r.to_lsn ORDER BY lsn LIMIT 2000) p
    WHERE p.lsn NOT IN (SELECT close_probe FROM session WHERE connector_id = c.id AND frames = 'held' AND close_probe IS NOT NULL)
    LIMIT 2000
  ), deleted AS (
    DELETE FROM probe WHERE connector_id = c.id AND lsn = ANY (ARRAY(SELECT lsn FROM oldest WHERE at < cutoff)) RETURNING *
  )
  SELECT count(*) AS probes, max(lsn) AS last_lsn, array_agg(DISTINCT catalog) || array_agg(DISTINCT unwatched) AS catalogs
  INTO gone FROM deleted;
  IF gone.probes = 0 THEN
    RETURN 0;
  END IF;
  PERFORM note_dropped(c.id, gone.last_lsn, 0);
  BEGIN
    DELETE FROM catalog WHERE digest IN (
      SELECT digest FROM catalog
      WHERE digest = ANY (gone.catalogs) AND NOT EXISTS (SELECT FROM probe p WHERE digest IN (p.catalog, p.unwatched))
      FOR UPDATE SKIP LOCKED);
  EXCEPTION WHEN foreign_key_violation THEN
    NULL; -- A new probe has just seen the same catalog again.
  END;
  RETURN gone.probes;
END $$;

CREATE OR REPLACE FUNCTION prune_gaps(id int) RETURNS void LANGUAGE sql AS $$
  DELETE FROM gap g WHERE g.connector_id = $1 AND g.to_lsn < retained_from($1) AND NOT EXISTS (
    SELECT FROM session s
    WHERE s.connector_id = $1 AND s.frames = 'held' AND s.open_probe < g.to_lsn AND coalesce(g.from_lsn < s.close_probe, true))
$$;

-- One short step for one connector. Returns how many things it dropped: 0 when nothing is due, or another caller is at it.
CREATE OR REPLACE FUNCTION expire_step(c connector, actor text) RETURNS int LANGUAGE plpgsql SET jit = off AS $$
DECLARE
  cutoff timestamptz := expiry_time(c, 'witness', 'observe', 'retention');
  dropped int;
BEGIN
  -- An older snapshot could miss a session that has opened since.
  IF current_setting('transaction_isolation') <> 'read committed' THEN
    PERFORM fail('usage', 'Frames can be expired only in a READ COMMITTED transaction.', 'Begin with BEGIN ISOLATION LEVEL READ COMMITTED.');
  ELSIF NOT pg_try_advisory_xact_lock(retention_lock(), c.id) THEN
    RETURN 0;
  END IF;
  dropped := expire_sessions(c, cutoff, actor);
  dropped := dropped + drop_oldest(c.id, ARRAY(
    SELECT lsn FROM unheld_transactions(c.id, aged_range(c.id, cutoff) * droppable_range(c), false, 5000) WHERE committed_at < cutoff
    UNION ALL SELECT * FROM aged_action_transactions(c, expiry_time(c, 'decoder', 'retention'))), NULL);
  IF excess_bytes(c) > 0 THEN
    dropped := dropped + drop_oldest(c.id, ARRAY(SELECT lsn FROM unheld_transactions(c.id, droppable_range(c), true, 5000)), excess_bytes(c));
  END IF;
  -- A probe in flight relies on the catalog of the one before it.
  dropped := dropped + prune_probes(c, cutoff - interval '1 minute');
  PERFORM prune_gaps(c.id);
  RETURN dropped;
END $$;

CREATE OR REPLACE FUNCTION expire_frames() RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = deedglass, pg_temp AS $$
DECLARE
  deadline timestamptz := clock_timestamp() + interval '1 second';
  dropped bigint;
  total bigint := 0;
BEGIN
  LOOP
    SELECT coalesce(sum(expire_step(c, sql_actor())), 0) INTO dropped FROM connector c;
    total := total + dropped;
    EXIT WHEN dropped = 0 OR clock_timestamp() > deadline;
  END LOOP;
  RETURN total;
END $$;
COMMENT ON FUNCTION expire_frames IS
  'Applies retention and max_store_size for about a second. Returns how many sessions, transactions and probes it dropped; 0 means done.';
