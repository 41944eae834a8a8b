-- Which transactions a session holds. Until the seal resolves an edge given as a time, the time decides.
CREATE OR REPLACE VIEW member AS
SELECT s.id AS session_id, t.lsn, t.committed_at, t.xid, t.changes, t.kept, t.truncates, t.shapes, t.counts,
       t.digest, t.images_digest, e.lsn IS NOT NULL AS excluded, t.role, t.application
FROM session s
CROSS JOIN LATERAL (
  SELECT * FROM tx WHERE connector_id = s.connector_id AND lsn >= s.from_lsn AND lsn < s.to_lsn AND action_id IS NULL
) t
LEFT JOIN exclusion e ON e.session_id = s.id AND e.lsn = t.lsn
WHERE s.frames = 'held' AND (s.sealed_at IS NOT NULL
   OR (NOT s.opened_by_time OR t.committed_at >= s.opened_at) AND (NOT s.closed_by_time OR t.committed_at <= s.closed_at));

CREATE OR REPLACE FUNCTION shape_counts(shapes text[], counts bigint[])
RETURNS TABLE (shape_id text, inserts bigint, updates bigint, deletes bigint, truncates bigint) LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
  SELECT shapes[i], counts[4 * i - 3], counts[4 * i - 2], counts[4 * i - 1], counts[4 * i]
  FROM (SELECT generate_series(1, cardinality(shapes))) AS places (i);
END;

CREATE OR REPLACE FUNCTION counts_json(inserts numeric, updates numeric, deletes numeric, truncates numeric) RETURNS jsonb
LANGUAGE sql STABLE
RETURN jsonb_build_object('insert', inserts, 'update', updates, 'delete', deletes, 'truncate', truncates);

-- A session's counts for each shape, and how many of its transactions lost images to the cap.
CREATE OR REPLACE FUNCTION session_shapes(id text, with_excluded boolean)
RETURNS TABLE (shape shape, inserts numeric, updates numeric, deletes numeric, truncates numeric, capped bigint)
LANGUAGE plpgsql STABLE SET enable_sort = off SET enable_seqscan = off SET jit = off AS $$
#variable_conflict use_column
BEGIN
  RETURN QUERY
  SELECT known, c.inserts, c.updates, c.deletes, c.truncates, c.capped
  FROM (
    SELECT c.shape_id, sum(c.inserts * times) AS inserts, sum(c.updates * times) AS updates, sum(c.deletes * times) AS deletes,
           sum(c.truncates * times) AS truncates, sum(capped)::bigint AS capped
    FROM (
      -- An application's transactions are mostly alike, so each kind is unpacked once.
      SELECT shapes, counts, count(*) AS times, count(*) FILTER (WHERE kept < changes) AS capped
      FROM member WHERE session_id = session_shapes.id AND (with_excluded OR NOT excluded) GROUP BY 1, 2
    ) alike, shape_counts(shapes, counts) c GROUP BY 1
  ) c JOIN shape known ON known.id = c.shape_id COLLATE "C";
END $$;

-- The transactions that make a session "caught". A partitioned table counts as one table.
CREATE OR REPLACE FUNCTION caught_transactions(id text, caught_rows bigint)
RETURNS TABLE (lsn pg_lsn, committed_at timestamptz, table_name text, changed bigint, truncated boolean)
LANGUAGE sql STABLE AS $$
  SELECT m.lsn, m.committed_at, shape.root, sum(c.updates + c.deletes)::bigint, sum(c.truncates) > 0
  FROM member m, shape_counts(m.shapes, m.counts) c JOIN shape ON shape.id = c.shape_id COLLATE "C"
  WHERE m.session_id = caught_transactions.id AND (m.truncates OR m.changes >= caught_rows)
  GROUP BY 1, 2, 3 HAVING sum(c.truncates) > 0 OR sum(c.updates + c.deletes) >= caught_rows
$$;

CREATE OR REPLACE FUNCTION caught_rows(s session) RETURNS bigint LANGUAGE sql STABLE AS $$
  SELECT coalesce(s.summary #>> '{caught,threshold}', settings #>> '{witness,observe,caught_rows}')::bigint
  FROM connector WHERE id = s.connector_id
$$;

-- The worst of them, or null.
CREATE OR REPLACE FUNCTION worst_catch(s session) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (SELECT jsonb_build_object('transaction', transaction_id(committed_at, lsn), 'table', table_name, 'rows', changed,
                            'truncated', truncated, 'threshold', threshold)
  FROM caught_rows(s) AS threshold, caught_transactions(s.id, threshold)
  ORDER BY truncated DESC, changed DESC, lsn, table_name LIMIT 1);
END $$;

CREATE OR REPLACE FUNCTION caught_line(catch jsonb) RETURNS text LANGUAGE sql IMMUTABLE
RETURN 'Deedglass caught this: one transaction '
  || CASE WHEN (catch ->> 'truncated')::boolean THEN 'truncated '
          ELSE 'changed ' || (catch ->> 'rows') || CASE catch ->> 'rows' WHEN '1' THEN ' row in ' ELSE ' rows in ' END END
  || (catch ->> 'table') || '.';

-- Names the first 100 of a sealed session's transactions, or of its excluded ones, and pins all of them in two digests.
-- Rows too new to have statistics would be sorted again for each block, so the index is the only way left open.
CREATE OR REPLACE FUNCTION list_transactions(id text, only_excluded boolean, OUT listed jsonb, OUT changes_digest text)
LANGUAGE plpgsql STABLE SET enable_sort = off SET jit = off AS $$
DECLARE
  s session := (SELECT session FROM session WHERE session.id = $1);
  block record;
  named text[];
  total bigint := 0;
  of_commits bytea := '';
  of_changes bytea := '';
BEGIN
  LOOP
    SELECT count(*) AS size, max(lsn) AS last,
           array_agg(transaction_id(committed_at, lsn)) FILTER (WHERE total = 0) AS ids,
           string_agg(pg_lsn_send(lsn) || timestamptz_send(committed_at) || int8send(xid), '') AS commits,
           string_agg(digest || coalesce(images_digest, digest) || int8send(changes) || int8send(kept) || coalesce(
             sha256(convert_to(role, 'UTF8') || decode('00', 'hex') || convert_to(coalesce(application, ''), 'UTF8')), ''), '') AS changes
    INTO block FROM (
      SELECT * FROM tx WHERE connector_id = s.connector_id AND lsn >= s.from_lsn AND lsn < s.to_lsn AND action_id IS NULL
        AND (NOT only_excluded OR EXISTS (SELECT FROM exclusion e WHERE e.session_id = s.id AND e.lsn = tx.lsn OFFSET 0))
      ORDER BY lsn LIMIT 1000) t;
    EXIT WHEN block.size = 0;
    named := coalesce(named, block.ids[:100]);
    total := total + block.size;
    of_commits := chain_hash(of_commits, block.commits);
    of_changes := chain_hash(of_changes, block.changes);
    s.from_lsn := block.last + 1;
  END LOOP;
  listed := jsonb_build_object('count', total, 'ids', coalesce(named, '{}'), 'digest', encode(of_commits, 'hex'));
  changes_digest := encode(of_changes, 'hex');
END $$;
