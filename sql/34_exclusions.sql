-- The LSNs of transactions named by id. Stops at one that the session does not hold.
CREATE OR REPLACE FUNCTION named_transactions(s session, ids text[]) RETURNS SETOF pg_lsn LANGUAGE plpgsql STABLE AS $$
DECLARE
  unknown record;
BEGIN
  SELECT id INTO unknown FROM unnest(ids) AS id
  WHERE coalesce(id <> (
    SELECT transaction_id(committed_at, lsn) FROM member WHERE session_id = s.id AND lsn = transaction_lsn(id)), true)
  LIMIT 1;
  IF FOUND THEN
    PERFORM fail('not_found', format('Session %s holds no transaction %s.', s.id, to_json(unknown.id)),
                 format('Run "deedglass observe show %s" to see its transactions.', s.id));
  END IF;
  RETURN QUERY SELECT DISTINCT transaction_lsn(id) FROM unnest(ids) AS id;
END $$;

CREATE OR REPLACE FUNCTION lock_for_exclusions(wanted text) RETURNS session LANGUAGE plpgsql AS $$
DECLARE
  s session := lock_session(wanted);
BEGIN
  IF s.state <> 'sealed' THEN
    PERFORM fail('wrong_state', format('Session %s is %s. Transactions can be left out or put back only while it is sealed and before its undo starts.', s.id, s.state),
      CASE s.state WHEN 'undoing' THEN 'Reject the pending undo first: "deedglass gate list" shows it.'
                   WHEN 'undone' THEN 'Its undo has run, so there is nothing left to choose.'
                   ELSE format('Run "deedglass observe stop %s" first.', s.id) END);
  ELSIF s.frames <> 'held' THEN
    PERFORM fail('wrong_state', format('Session %s: Frames expired: undo no longer possible.', s.id), 'Only its sealed summary is kept.');
  END IF;
  RETURN s;
END $$;

-- Seals a change to the exclusions, with the set that is left out from now on.
CREATE OR REPLACE FUNCTION record_exclusions(s session, kind text, actor text, changed pg_lsn[]) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
  left_out jsonb := (list_transactions(s.id, true)).listed;
BEGIN
  IF changed <> '{}' THEN
    PERFORM append_record(kind, actor, s.id, jsonb_build_object('session', s.id, 'left_out', left_out, 'transactions',
      jsonb_build_object('count', cardinality(changed), 'ids', ARRAY(
        SELECT transaction_id(committed_at, lsn) FROM tx WHERE connector_id = s.connector_id AND lsn = ANY (changed[:100]) ORDER BY lsn))));
  END IF;
  RETURN jsonb_build_object('id', s.id, 'changed', cardinality(changed), 'excluded', left_out -> 'count',
                            'included', (s.summary #> '{transactions,count}')::bigint - (left_out -> 'count')::bigint);
END $$;

CREATE OR REPLACE FUNCTION exclude_lsns(s session, actor text, lsns pg_lsn[]) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
  changed pg_lsn[];
BEGIN
  WITH added AS (INSERT INTO exclusion SELECT s.id, unnest(lsns) ON CONFLICT DO NOTHING RETURNING lsn)
  SELECT coalesce(array_agg(lsn ORDER BY lsn), '{}') INTO changed FROM added;
  RETURN record_exclusions(s, 'observe.transactions_excluded', actor, changed);
END $$;

CREATE OR REPLACE FUNCTION include_lsns(s session, actor text, lsns pg_lsn[]) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
  changed pg_lsn[];
BEGIN
  WITH removed AS (DELETE FROM exclusion WHERE session_id = s.id AND lsn IN (SELECT unnest(lsns)) RETURNING lsn)
  SELECT coalesce(array_agg(lsn ORDER BY lsn), '{}') INTO changed FROM removed;
  RETURN record_exclusions(s, 'observe.transactions_included', actor, changed);
END $$;

-- `choice` is include, exclude, all_except or all_except_caught. Each is one sealed step, however many it moves.
CREATE OR REPLACE FUNCTION choose_transactions(wanted text, actor text, choice text, ids text[]) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
  s session := lock_for_exclusions(wanted);
  named pg_lsn[] := ARRAY(SELECT named_transactions(s, ids));
BEGIN
  IF choice = 'all_except_caught' THEN
    named := ARRAY(SELECT lsn FROM caught_transactions(s.id, caught_rows(s)));
    IF NOT 'caught' = ANY (s.flags) THEN
      PERFORM fail('usage', format('Session %s has no caught transaction, so everything would be left out.', s.id),
                   'Name the transactions to keep with --all-except.');
    END IF;
  END IF;
  RETURN CASE choice
    WHEN 'include' THEN include_lsns(s, actor, named)
    WHEN 'exclude' THEN exclude_lsns(s, actor, named)
    ELSE exclude_lsns(s, actor, ARRAY(SELECT lsn FROM member WHERE session_id = s.id EXCEPT SELECT unnest(named) ORDER BY 1))
  END;
END $$;

-- Who wrote a transaction, in words. Null if attribution was off.
CREATE OR REPLACE FUNCTION describe_writer(role text, application text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE role WHEN '' THEN 'unknown'
  ELSE 'role ' || role || coalesce(', application "' || nullif(application, '') || '" (self-declared)', '') END;

-- Leaves out, in one sealed step, every transaction that is not from one of the roles and one of the applications.
-- An empty list accepts any. `unknown` counts the unstamped ones among those it left out.
CREATE OR REPLACE FUNCTION keep_writers(wanted text, actor text, roles text[], applications text[]) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
  s session := lock_for_exclusions(wanted);
  others pg_lsn[];
  unknown bigint;
  matching bigint;
  seen text;
BEGIN
  IF cardinality(roles) + cardinality(applications) = 0 THEN
    PERFORM fail('usage', 'No writer is named.', 'Name the role or the application to keep.');
  END IF;
  SELECT coalesce(array_agg(lsn ORDER BY lsn) FILTER (WHERE NOT matches), '{}'), count(*) FILTER (WHERE matches),
         count(*) FILTER (WHERE NOT stamped AND NOT excluded)
  INTO others, matching, unknown
  FROM member, LATERAL (SELECT coalesce(role, '') <> '') AS k (stamped), LATERAL (
    SELECT stamped AND (roles = '{}' OR role = ANY (roles)) AND (applications = '{}' OR application = ANY (applications))
  ) AS m (matches)
  WHERE session_id = s.id;
  IF matching = 0 THEN
    SELECT string_agg(describe_writer(role, application), '; ') INTO seen FROM (
      SELECT role, application FROM member WHERE session_id = s.id AND role <> '' GROUP BY 1, 2 ORDER BY count(*) DESC, 1, 2 LIMIT 10
    ) writers;
    PERFORM fail('usage', format('No transaction of %s is known to be from that writer, so everything would be left out.', s.id),
      coalesce('Name one of its writers: ' || seen || '.',
               'None of them has a stamp. Use --all-except here; for later sessions, set witness.attribution and run init.'));
  END IF;
  RETURN exclude_lsns(s, actor, others) || jsonb_build_object('unknown', unknown);
END $$;

CREATE OR REPLACE FUNCTION exclude_transactions(session text, txs text[]) RETURNS bigint
LANGUAGE sql SECURITY DEFINER SET search_path = deedglass, pg_temp AS $$
  SELECT (choose_transactions(session, sql_actor(), 'exclude', txs) -> 'changed')::bigint
$$;
COMMENT ON FUNCTION exclude_transactions IS 'Leaves transactions out of a session''s undo in one sealed step. Returns how many changed.';

CREATE OR REPLACE FUNCTION include_transactions(session text, txs text[]) RETURNS bigint
LANGUAGE sql SECURITY DEFINER SET search_path = deedglass, pg_temp AS $$
  SELECT (choose_transactions(session, sql_actor(), 'include', txs) -> 'changed')::bigint
$$;
COMMENT ON FUNCTION include_transactions IS 'Puts excluded transactions back in one sealed step. Returns how many changed.';

CREATE OR REPLACE FUNCTION exclude_transaction(session text, tx text) RETURNS bigint LANGUAGE sql
RETURN exclude_transactions(session, ARRAY[tx]);
COMMENT ON FUNCTION exclude_transaction IS 'Leaves one transaction out of a session''s undo, and seals that. Returns 1, or 0 if it was out already.';

CREATE OR REPLACE FUNCTION include_transaction(session text, tx text) RETURNS bigint LANGUAGE sql
RETURN include_transactions(session, ARRAY[tx]);
COMMENT ON FUNCTION include_transaction IS 'Puts one excluded transaction back, and seals that. Returns 1, or 0 if it was in already.';

CREATE OR REPLACE FUNCTION exclude_other_writers(session text, role text DEFAULT NULL, application text DEFAULT NULL,
                                                 OUT changed bigint, OUT unknown bigint)
LANGUAGE sql SECURITY DEFINER SET search_path = deedglass, pg_temp AS $$
  SELECT (result -> 'changed')::bigint, (result -> 'unknown')::bigint
  FROM keep_writers(session, sql_actor(), array_remove(ARRAY[role], NULL), array_remove(ARRAY[application], NULL)) AS result
$$;
COMMENT ON FUNCTION exclude_other_writers IS
  'Leaves out, in one sealed step, all that this role or application did not write. Returns how many, and how many of them had no stamp.';
