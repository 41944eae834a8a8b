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

CREATE OR REPLACE FUNCTION exclude_other_writers(session text, role text DEFAULT NULL, application text DEFAULT NULL,
                                                 OUT changed bigint, OUT unknown bigint)
LANGUAGE sql SECURITY DEFINER SET search_path = deedglass, pg_temp AS $$
  SELECT (result -> 'changed')::bigint, (result -> 'unknown')::bigint
  FROM keep_writers(session, sql_actor(), array_remove(ARRAY[role], NULL), array_remove(ARRAY[application], NULL)) AS result
$$;
COMMENT ON FUNCTION exclude_other_writers IS
  'Leaves out, in one sealed step, all that this role or application did not write. Returns how many, and how many of them had no stamp.';
