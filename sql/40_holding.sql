-- What the store holds, and which of it sessions need. Ranges are of LSNs as numbers.
CREATE OR REPLACE FUNCTION lsn_range(from_lsn pg_lsn, to_lsn pg_lsn) RETURNS nummultirange LANGUAGE sql IMMUTABLE
RETURN nummultirange(numrange(from_lsn - '0/0', to_lsn - '0/0'));

-- Every transaction from here on is still held, with the probes and gaps around it.
CREATE OR REPLACE FUNCTION retained_from(connector_id int) RETURNS pg_lsn LANGUAGE sql STABLE AS $$
  SELECT coalesce(max(r.retained_from), '0/0') FROM retention r WHERE r.connector_id = $1
$$;

-- What counts toward the connector's decoder.max_store_size.
CREATE OR REPLACE FUNCTION stored_bytes(connector_id int) RETURNS bigint
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = deedglass, pg_temp AS $$
  SELECT p.bytes - coalesce(r.freed_bytes, 0)
    + (SELECT coalesce(sum(b.bytes), 0)::bigint FROM baseline b JOIN session s ON s.id = b.session_id WHERE s.connector_id = $1)
  FROM progress p LEFT JOIN retention r USING (connector_id) WHERE p.connector_id = $1
$$;

CREATE OR REPLACE FUNCTION excess_bytes(c connector) RETURNS bigint LANGUAGE sql STABLE AS $$
  SELECT stored_bytes(c.id) - (c.settings #> '{decoder,max_store_size}')::bigint
$$;

-- The parts of `within` that no session holds, in order. A session holds everything between its two probes,
-- because its undo also reads what others wrote at the edges. A running action holds what its verdict will need.
CREATE OR REPLACE FUNCTION unheld_ranges(id int, within nummultirange) RETURNS TABLE (from_lsn pg_lsn, to_lsn pg_lsn)
LANGUAGE sql STABLE AS $$
  SELECT '0/0'::pg_lsn + lower(free), '0/0'::pg_lsn + upper(free)
  FROM unnest(within - (
    SELECT coalesce(range_agg(numrange(held_from - '0/0', held_to - '0/0')), '{}') FROM (
      SELECT least(s.open_probe, s.from_lsn), s.close_probe FROM session s
      WHERE s.connector_id = $1 AND s.frames = 'held' AND least(s.open_probe, s.from_lsn) < '0/0'::pg_lsn + upper(within)
      UNION ALL
      SELECT a.from_lsn, NULL FROM action a WHERE a.connector_id = $1 AND a.state = 'running' AND a.from_lsn IS NOT NULL
    ) AS holds (held_from, held_to))) AS free
$$;

-- The next session may open at the newest probe, so nothing after it is dropped.
CREATE OR REPLACE FUNCTION droppable_range(c connector) RETURNS nummultirange LANGUAGE sql STABLE AS $$
  SELECT lsn_range('0/0', CASE WHEN c.removed_at IS NULL THEN coalesce((latest_probe(c.id)).lsn, '0/0') ELSE 'FFFFFFFF/FFFFFFFF' END)
$$;

-- The log up to the first probe that is not older than `cutoff`, so that expiry need not look at younger sessions.
CREATE OR REPLACE FUNCTION aged_range(id int, cutoff timestamptz) RETURNS nummultirange LANGUAGE sql STABLE
RETURN lsn_range('0/0', coalesce((SELECT lsn FROM probe WHERE connector_id = id AND at >= cutoff ORDER BY at LIMIT 1), 'FFFFFFFF/FFFFFFFF'));

-- The oldest transactions that no session holds. Held to the index, which rows without statistics would not be.
CREATE OR REPLACE FUNCTION unheld_transactions(id int, within nummultirange, with_actions boolean, most bigint)
RETURNS TABLE (lsn pg_lsn, committed_at timestamptz) LANGUAGE sql STABLE SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
  SELECT t.* FROM unheld_ranges(id, within) r, LATERAL (
    SELECT lsn, committed_at FROM tx
    WHERE connector_id = $1 AND lsn >= r.from_lsn AND lsn < r.to_lsn AND (with_actions OR action_id IS NULL)
    ORDER BY lsn LIMIT most) t
  LIMIT most
$$;

-- A frame that several transactions share is counted with the last of them.
CREATE OR REPLACE FUNCTION transaction_bytes(id int, lsn pg_lsn) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN tx_bytes(1) + (SELECT coalesce(sum(frame_bytes(f)), 0) FROM frame f WHERE connector_id = id AND last_lsn = lsn);
END $$;

-- Stops when dropping all that no session holds would still leave the store full.
CREATE OR REPLACE FUNCTION require_room(c connector) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  excess bigint := excess_bytes(c);
  oldest text;
BEGIN
  IF excess IS NULL OR excess <= 0 OR excess <= (
    SELECT sum(transaction_bytes(c.id, lsn))
    FROM unheld_transactions(c.id, lsn_range('0/0', 'FFFFFFFF/FFFFFFFF'), true, excess / tx_bytes(1) + 1)
  ) THEN
    RETURN;
  END IF;
  SELECT id INTO oldest FROM session WHERE connector_id = c.id AND frames = 'held'
  ORDER BY state NOT IN ('sealed', 'undone'), summary #> '{transactions,count}' = '0', seq LIMIT 1;
  PERFORM fail('wrong_state',
    format('The sessions of %s fill its store: it holds %s, and decoder.max_store_size is %s.',
           c.name, pg_size_pretty(stored_bytes(c.id)), pg_size_pretty(stored_bytes(c.id) - excess)),
    format('Drop the frames of a session that you will not undo, such as the oldest with "deedglass observe purge %s", or raise the limit.',
           oldest));
END $$;

-- Whoever drops anything holds this lock alone. The decoder never takes it.
CREATE OR REPLACE FUNCTION retention_lock() RETURNS int LANGUAGE sql IMMUTABLE
RETURN hashtext('deedglass.retention');

-- Until a new session commits, nobody else can see what it holds.
CREATE OR REPLACE FUNCTION hold_new_session() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  PERFORM pg_advisory_xact_lock_shared(deedglass.retention_lock(), NEW.connector_id);
  IF NEW.from_lsn < (SELECT retained_from FROM deedglass.retention WHERE connector_id = NEW.connector_id) THEN
    PERFORM deedglass.fail('wrong_state', 'Changes from the start of that window have been dropped from the store.',
                           'Open the session again, or choose a later window.');
  END IF;
  RETURN NEW;
END $$;

CREATE OR REPLACE TRIGGER hold BEFORE INSERT ON session FOR EACH ROW EXECUTE FUNCTION hold_new_session();
