CREATE OR REPLACE VIEW sessions AS
SELECT s.id, c.name AS connector, s.label, s.state, s.opened_at, s.closed_at,
       CASE WHEN s.sealed_at IS NULL THEN unsealed_flags(s.id) ELSE s.flags END AS flags,
       caught_line(s.summary -> 'caught') AS caught, s.summary -> 'counts' AS counts,
       (s.summary #> '{transactions,count}')::bigint AS transactions,
       s.dropped_exclusions + (SELECT count(*) FROM exclusion WHERE session_id = s.id) AS excluded,
       s.summary -> 'findings' AS findings, s.summary #> '{not_watched,tables}' AS not_watched,
       s.note, s.opened_by, s.closed_by, s.made_afterwards, s.frames, s.record_seq
FROM session s JOIN connector c ON c.id = s.connector_id;
COMMENT ON VIEW sessions IS 'One row for each watched session. Counts and findings are those of the seal. No row values.';

CREATE OR REPLACE VIEW session_changes AS
SELECT s.id AS session_id, transaction_id(m.committed_at, m.lsn) AS transaction_id, m.committed_at, m.lsn, m.excluded,
       (f.last_lsn, f.last_ordinal, i.place)::change_order AS change_order,
       shape.root AS table_name, nullif(shape.table_name, shape.root) AS partition_name, operation_name(i.cells) AS operation,
       jsonb_object(shape.columns, old_cells(i.cells, cardinality(shape.columns))) AS old_values,
       jsonb_object(shape.columns, new_cells(i.cells, cardinality(shape.columns))) AS new_values,
       shape.digested AS digested_columns
FROM session s
JOIN frame f ON f.connector_id = s.connector_id AND f.last_lsn >= s.from_lsn AND f.first_lsn < s.to_lsn
  AND f.last_lsn <= coalesce((SELECT min(last_lsn) FROM frame WHERE connector_id = s.connector_id AND last_lsn >= s.to_lsn), s.to_lsn)
CROSS JOIN LATERAL (
  SELECT lsn, place, image::text[] AS cells FROM unnest(f.lsns, f.images) WITH ORDINALITY AS u (lsn, image, place)
  WHERE lsn >= s.from_lsn AND lsn < s.to_lsn OFFSET 0
) i
CROSS JOIN LATERAL (SELECT * FROM member WHERE session_id = s.id AND lsn = i.lsn OFFSET 0) m
JOIN shape ON shape.id = i.cells[2] COLLATE "C";
COMMENT ON VIEW session_changes IS
  'Each recorded change, with its old and new values by column name, as the text Postgres printed. ORDER BY change_order.';

CREATE OR REPLACE FUNCTION undo_outlook(id text, OUT changes bigint, OUT reasons text[], OUT refusals text[])
LANGUAGE sql SECURITY DEFINER SET search_path = deedglass, pg_temp AS $$
  SELECT (SELECT coalesce(sum(inserts + updates + deletes), 0)::bigint FROM undo_shapes(find_session(id), '{}')),
         coalesce(array_agg(DISTINCT reason), '{}'), coalesce(array_agg(format('[%s] %s%s', reason, table_name || ': ', detail)), '{}')
  FROM undo_refusals(find_session(id), '{}')
$$;

CREATE OR REPLACE VIEW undo_plans AS
SELECT s.id AS session_id, o.changes, o.reasons = '{}' AS undoable, o.reasons, o.refusals FROM session s, undo_outlook(s.id) o;
COMMENT ON VIEW undo_plans IS
  'For each session, how many changes its undo would reverse and what stands against it. Conflicts and digests show only in undo_sql().';

CREATE OR REPLACE VIEW records AS
SELECT seq, kind, (entry::jsonb ->> 'at')::timestamptz AS at, entry::jsonb ->> 'actor' AS actor, session_id,
       entry::jsonb -> 'body' AS body, encode(hash, 'hex') AS hash, entry
FROM deedglass.record;
COMMENT ON VIEW records IS 'The append-only hash chain. hash = SHA-256 of the previous hash''s bytes and entry. No row values.';

CREATE OR REPLACE FUNCTION connector_faults(id int, OUT decoder_running boolean, OUT faults text[])
LANGUAGE sql SECURITY DEFINER SET search_path = deedglass, pg_temp AS $$
  SELECT decoder_pid(id) IS NOT NULL, ARRAY(SELECT detail FROM latest_probe(id) p, coverage_faults(id, p.catalog))
$$;

CREATE OR REPLACE VIEW health AS
SELECT c.name AS connector, c.database, c.plugin, c.slot, f.decoder_running, f.faults,
       (SELECT count(*) FROM watched_table w WHERE w.connector_id = c.id AND w.covered AND w.name = w.root) AS watched_tables,
       probe.at AS last_probe_at, greatest(probe.lsn - p.lsn, 0)::bigint AS lag_bytes, probe.retained_wal AS retained_wal_bytes,
       p.moved_at AS last_stored_at, p.transactions AS transactions_stored, p.changes AS changes_stored,
       stored_bytes(c.id) AS store_bytes,
       (SELECT count(*) FROM session s WHERE s.connector_id = c.id AND s.state = 'open') AS open_sessions,
       (SELECT count(*) FROM session s WHERE s.connector_id = c.id AND s.state = 'closing') AS closing_sessions
FROM connector c
CROSS JOIN connector_faults(c.id) f
LEFT JOIN progress p ON p.connector_id = c.id
LEFT JOIN LATERAL (SELECT * FROM probe WHERE connector_id = c.id ORDER BY lsn DESC LIMIT 1) probe ON true
WHERE c.removed_at IS NULL;
COMMENT ON VIEW health IS 'One row for each connector, as of its last probe: decoder, coverage faults, lag, retained WAL and store size.';

CREATE OR REPLACE VIEW baselines AS
SELECT b.session_id, t.root AS table_name, sum(t.rows)::bigint AS rows, b.lacking
FROM baseline b JOIN baseline_table t ON t.baseline_id = b.id GROUP BY b.id, t.root;
COMMENT ON VIEW baselines IS
  'The tables copied at the open of each session that still has a baseline. lacking says why their definitions were not saved. No row values.';
