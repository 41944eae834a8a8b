-- What the Console needs to draw a page. None of these reads more than a few thousand transactions.
-- Just after a burst the statistics still say that `tx` is small, so the planner is held to its index.
CREATE OR REPLACE FUNCTION holds_many(s session) RETURNS boolean
LANGUAGE sql STABLE SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
  SELECT EXISTS (
    SELECT FROM tx WHERE connector_id = s.connector_id AND lsn >= s.from_lsn AND lsn < s.to_lsn ORDER BY lsn OFFSET 5000)
$$;

-- session_json(), except that a large session with no seal yet comes without its counts, and says so.
CREATE OR REPLACE FUNCTION session_glance(s session) RETURNS json LANGUAGE plpgsql STABLE AS $$
BEGIN
  IF s.summary IS NOT NULL OR NOT holds_many(s) THEN
    RETURN session_json(s);
  END IF;
  s.summary := jsonb_build_object('flags', s.flags, 'counts', '{}'::jsonb, 'findings', '[]'::jsonb,
    'not_watched', '{"count": 0, "tables": []}'::jsonb, 'transactions', '{"count": 0}'::jsonb);
  RETURN session_json(s)::jsonb || '{"uncounted": true}';
END $$;

-- Transactions that stand for all of a session's, each with how many it stands for. The log is cut into even slices,
-- and the first few of each tell how densely it is filled.
CREATE OR REPLACE FUNCTION sample_transactions(s session, slices int, few int)
RETURNS TABLE (lsn pg_lsn, weight numeric) LANGUAGE sql STABLE AS $$
  WITH span AS (
    SELECT min(lsn) AS first, ceil((max(lsn) + 1 - min(lsn)) / slices) AS width
    FROM tx WHERE connector_id = s.connector_id AND lsn >= s.from_lsn AND lsn < s.to_lsn
  )
  SELECT t.lsn, CASE WHEN cardinality(lsns) <= few OR place = 1 THEN 1 ELSE (ending - lsns[1]) / (lsns[few + 1] - lsns[1]) END
  FROM span, generate_series(1, slices) AS slice, LATERAL (SELECT first + width * slice) AS e (ending),
  LATERAL (SELECT ARRAY(
    SELECT lsn FROM tx WHERE connector_id = s.connector_id AND lsn >= ending - width AND lsn < least(ending, s.to_lsn)
    ORDER BY lsn LIMIT few + 1) OFFSET 0) AS l (lsns),
  unnest(lsns) WITH ORDINALITY AS t (lsn, place)
$$;

-- A session's changes in even steps of time: exact, or estimated from a sample where it holds many transactions.
CREATE OR REPLACE FUNCTION session_timeline(wanted text, steps int) RETURNS json
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
  s session := find_session(wanted);
  estimated boolean := holds_many(s);
  ending timestamptz := greatest(coalesce(s.closed_at, (watched_clock(s.connector_id)).earliest), s.opened_at + '1 ms');
BEGIN
  RETURN json_build_object('from', iso_time(s.opened_at), 'to', iso_time(ending), 'estimated', estimated, 'bars', (
    SELECT coalesce(json_agg(bar ORDER BY step), '[]') FROM (
      SELECT least(greatest(width_bucket(extract(epoch FROM m.committed_at), extract(epoch FROM s.opened_at),
                                         extract(epoch FROM ending), steps), 1), steps) - 1 AS step,
             round(sum(kept * c.inserts)) AS insert, round(sum(kept * c.updates)) AS update,
             round(sum(kept * c.deletes)) AS delete, round(sum(kept * c.truncates)) AS truncate,
             round(sum((weight - kept) * (c.inserts + c.updates + c.deletes + c.truncates))) AS excluded
      FROM (
        SELECT * FROM sample_transactions(s, 600, 3) WHERE estimated
        UNION ALL
        SELECT lsn, 1 FROM tx WHERE connector_id = s.connector_id AND lsn >= s.from_lsn AND lsn < s.to_lsn AND NOT estimated
      ) t,
      LATERAL (SELECT committed_at, shapes, counts, CASE WHEN excluded THEN 0 ELSE weight END AS kept
               FROM member WHERE session_id = s.id AND lsn = t.lsn OFFSET 0) m (committed_at, shapes, counts, kept),
      shape_counts(m.shapes, m.counts) c
      GROUP BY 1) bar));
END $$;

-- The `after` of the page that starts `back` transactions before the named one, or before the session's end.
-- Null means the first page.
CREATE OR REPLACE FUNCTION page_start(s session, transaction text, back int) RETURNS text
LANGUAGE sql STABLE SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
  SELECT transaction_id(committed_at, lsn) FROM tx
  WHERE connector_id = s.connector_id AND lsn >= s.from_lsn AND lsn < least(s.to_lsn, transaction_lsn(transaction))
    AND EXISTS (SELECT FROM member m WHERE m.session_id = s.id AND m.lsn = tx.lsn OFFSET 0)
  ORDER BY lsn DESC OFFSET back LIMIT 1
$$;

-- The refusal that counts and flags alone give, or null. Unlike the rest here it sums every transaction, but reads no row.
CREATE OR REPLACE FUNCTION refusal_from_counts(s session, options jsonb) RETURNS jsonb LANGUAGE plpgsql SET jit = off AS $$
BEGIN
  PERFORM create_plan_tables(options);
  INSERT INTO plan_refusal SELECT * FROM undo_refusals(s, options);
  RETURN refusal_message(s);
END $$;
