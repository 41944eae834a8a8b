CREATE OR REPLACE FUNCTION chain_hash(previous bytea, content bytea) RETURNS bytea LANGUAGE sql IMMUTABLE
RETURN sha256(previous || content);

-- Digests any amount of data, block by block, in flat memory.
CREATE OR REPLACE AGGREGATE chain_digest(bytea) (SFUNC = chain_hash, STYPE = bytea, INITCOND = '');

-- Appends to the hash chain. The lock lasts until commit, so callers do their long work first.
CREATE OR REPLACE FUNCTION append_record(kind text, actor text, session_id text, body jsonb) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
  head record;
  entry text;
BEGIN
  PERFORM pg_advisory_xact_lock(hashtext('deedglass.record'), 0);
  SELECT r.seq, r.hash INTO head FROM deedglass.record r ORDER BY r.seq DESC LIMIT 1;
  head.seq := coalesce(head.seq, 0) + 1;
  entry := jsonb_build_object('seq', head.seq, 'kind', kind, 'at', iso_time(clock_timestamp()), 'actor', actor, 'body', body);
  INSERT INTO deedglass.record
  VALUES (head.seq, kind, session_id, entry, chain_hash(coalesce(head.hash, ''), convert_to(entry, 'UTF8')));
  PERFORM pg_notify('deedglass_record', head.seq::text);
  RETURN head.seq;
END $$;

CREATE OR REPLACE FUNCTION refuse_record_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  RAISE EXCEPTION 'The record is append-only.' USING ERRCODE = 'insufficient_privilege';
END $$;

CREATE OR REPLACE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON deedglass.record
FOR EACH STATEMENT EXECUTE FUNCTION refuse_record_change();

-- Newest first, from just before the record `before`.
CREATE OR REPLACE FUNCTION list_records(of_session text, of_kind text, before bigint, most int) RETURNS SETOF json
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_custom_plan AS $$
DECLARE
  wanted text := CASE WHEN of_session IS NOT NULL THEN (find_session(of_session)).id END;
BEGIN
  RETURN QUERY
  SELECT json_build_object('seq', seq, 'kind', kind, 'at', iso_time(at), 'actor', actor, 'session_id', session_id, 'body', body, 'hash', hash)
  FROM records
  WHERE (wanted IS NULL OR session_id = wanted) AND (of_kind IS NULL OR kind = of_kind) AND (before IS NULL OR seq < before)
  ORDER BY seq DESC LIMIT most;
END $$;
