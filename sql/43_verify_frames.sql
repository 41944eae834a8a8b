CREATE OR REPLACE FUNCTION short_digest(facts text) RETURNS text LANGUAGE sql STABLE
RETURN left(encode(sha256(convert_to(facts, 'UTF8')), 'hex'), 16);

-- A shape's id, as the decoder makes it.
CREATE OR REPLACE FUNCTION shape_digest(s shape) RETURNS text LANGUAGE sql STABLE AS $$
  SELECT CASE WHEN s.inexact <> '{}' THEN short_digest(format('["%s",%s]', exact, to_json(s.inexact))) ELSE exact END
  FROM short_digest(
    format('[%s,%s,%s,%s,%s]', to_json(s.table_name), to_json(s.root), to_json(s.columns), to_json(s.digested), to_json(s.partial))) AS exact
$$;

-- The digest of each transaction's images in a range, holding one frame and one block at a time.
CREATE OR REPLACE FUNCTION recompute_digests(id int, from_lsn pg_lsn, to_lsn pg_lsn) RETURNS TABLE (lsn pg_lsn, digest bytea)
LANGUAGE plpgsql STABLE AS $$
DECLARE
  block_bytes constant int := 1 << 20;
  f record;
  piece record;
  pending bytea;
  hashed int;
BEGIN
  FOR f IN SELECT lsns, images FROM frames_between(id, from_lsn, to_lsn) ORDER BY last_lsn, last_ordinal LOOP
    FOR piece IN
      SELECT i.lsn, string_agg(int4send(octet_length(image)) || convert_to(image, 'UTF8'), '') AS bytes
      FROM (SELECT unnest(f.lsns), unnest(f.images)) AS i (lsn, image) WHERE i.lsn >= from_lsn AND i.lsn < to_lsn GROUP BY 1 ORDER BY 1
    LOOP
      IF piece.lsn = lsn THEN
        pending := pending || piece.bytes;
      ELSE
        IF lsn IS NOT NULL THEN
          digest := chain_hash(digest, pending);
          RETURN NEXT;
        END IF;
        lsn := piece.lsn;
        digest := '';
        pending := piece.bytes;
      END IF;
      CONTINUE WHEN length(pending) <= block_bytes;
      hashed := 0;
      WHILE length(pending) - hashed > block_bytes LOOP
        digest := chain_hash(digest, substr(pending, hashed + 1, block_bytes));
        hashed := hashed + block_bytes;
      END LOOP;
      pending := substr(pending, hashed + 1);
    END LOOP;
  END LOOP;
  IF lsn IS NOT NULL THEN
    digest := chain_hash(digest, pending);
    RETURN NEXT;
  END IF;
END $$;

-- The session's transactions whose images do not have the digest that is stored for them. This and the next group
-- instead of joining: on rows too new to have statistics, a join is planned as a quadratic loop.
CREATE OR REPLACE FUNCTION altered_transactions(s session) RETURNS SETOF pg_lsn LANGUAGE sql STABLE AS $$
  SELECT lsn FROM (
    SELECT lsn, encode(coalesce(images_digest, digest), 'hex') AS stored, '' AS found FROM member WHERE session_id = s.id
    UNION ALL
    SELECT lsn, NULL, encode(digest, 'hex') FROM recompute_digests(s.connector_id, s.from_lsn, s.to_lsn)
  ) sides GROUP BY lsn HAVING max(stored) <> max(found)
$$;

-- Those whose counts disagree with their images. Past the image cap, the counts can only be no smaller.
CREATE OR REPLACE FUNCTION miscounted_transactions(s session) RETURNS SETOF pg_lsn LANGUAGE sql STABLE AS $$
  SELECT lsn FROM (
    SELECT lsn, operation, sum(counted) AS counted, sum(seen) AS seen,
           max(changes) AS changes, max(kept) AS kept, bool_or(truncates) AS truncates
    FROM (
      SELECT lsn, shapes[(place + 3) / 4] AS shape_id, substr('IUDT', (place::int - 1) % 4 + 1, 1) COLLATE "C" AS operation,
             counted, 0 AS seen, changes, kept, truncates
      FROM member, unnest(counts) WITH ORDINALITY AS c (counted, place) WHERE session_id = s.id AND (counted <> 0 OR place = 1)
      UNION ALL
      SELECT lsn, right(opening, 16), left(opening, 1), 0, seen, NULL, NULL, NULL
      FROM frames_between(s.connector_id, s.from_lsn, s.to_lsn) f, LATERAL (
        SELECT lsn, substr(image, 2, 18) COLLATE "C" AS opening, count(*) AS seen
        FROM (SELECT unnest(f.lsns), unnest(f.images)) AS i (lsn, image) GROUP BY 1, 2) in_frame
    ) sides GROUP BY lsn, shape_id, operation
  ) operations GROUP BY lsn
  HAVING max(changes) IS NOT NULL AND (
    bool_or(seen > counted) OR sum(counted) <> max(changes) OR sum(seen) <> max(kept)
    OR bool_or(truncates) <> bool_or(operation = 'T' AND counted > 0))
$$;

-- What is wrong with the frames, transactions and exclusions of a session that should hold them all.
CREATE OR REPLACE FUNCTION frame_problems(s session, seal jsonb, left_out jsonb) RETURNS SETOF text
LANGUAGE sql STABLE SET jit = off SET work_mem = '16MB' AS $$
  SELECT 'its transactions are not the ones that were sealed' FROM list_transactions(s.id, false) t
  WHERE (t.listed, t.changes_digest) IS DISTINCT FROM (seal -> 'transactions', seal ->> 'changes_digest')
  UNION ALL
  SELECT 'the transactions left out are not those that the record names' FROM list_transactions(s.id, true) t
  WHERE t.listed IS DISTINCT FROM left_out OR (SELECT count(*) FROM exclusion WHERE session_id = s.id) <> (left_out -> 'count')::bigint
  UNION ALL
  SELECT 'its counts are not the ones that were sealed' WHERE seal -> 'counts' IS DISTINCT FROM (
    SELECT coalesce(jsonb_object_agg(root, counts), '{}') FROM (
      SELECT (shape).root, counts_json(sum(inserts), sum(updates), sum(deletes), sum(truncates)) AS counts
      FROM session_shapes(s.id, true) GROUP BY 1) tables)
  UNION ALL
  SELECT format('the table shape %s does not match its id', (shape).id) FROM session_shapes(s.id, true) WHERE shape_digest(shape) <> (shape).id
  UNION ALL
  SELECT * FROM baseline_problems(s, seal)
  UNION ALL
  SELECT 'a frame''s bounds do not match its contents' WHERE EXISTS (
    SELECT FROM frames_between(s.connector_id, s.from_lsn, s.to_lsn)
    WHERE (first_lsn, last_lsn) IS DISTINCT FROM (lsns[1], lsns[cardinality(lsns)]))
  UNION ALL
  SELECT format('the %s of %s transaction(s) were changed or removed, first of %s', what, total,
                (SELECT transaction_id(committed_at, lsn) FROM tx WHERE connector_id = s.connector_id AND tx.lsn = bad.lsn))
  FROM (
    SELECT 'row images', count(*), min(lsn) FROM altered_transactions(s) AS lsn
    UNION ALL SELECT 'counts', count(*), min(lsn) FROM miscounted_transactions(s) AS lsn
  ) AS bad (what, total, lsn) WHERE total > 0
$$;
