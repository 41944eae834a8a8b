-- The id of the session's last transaction at or before an LSN.
CREATE OR REPLACE FUNCTION last_transaction(s session, up_to pg_lsn) RETURNS text LANGUAGE sql STABLE AS $$
  SELECT transaction_id(committed_at, lsn) FROM tx
  WHERE connector_id = s.connector_id AND lsn >= s.from_lsn AND lsn < s.to_lsn AND lsn <= up_to
    AND EXISTS (SELECT FROM member m WHERE m.session_id = s.id AND m.lsn = tx.lsn OFFSET 0)
  ORDER BY lsn DESC LIMIT 1
$$;

-- The transactions that follow `after`, and where to go on from: past those of other tables too, so that none is read
-- twice. `after` need not be in the session, because a close may have left it just outside.
CREATE OR REPLACE FUNCTION live_page(s session, after text, most int, most_changes int, options jsonb) RETURNS json
LANGUAGE plpgsql STABLE AS $$
DECLARE
  page json[] := ARRAY(
    SELECT page_transactions(s.id, false, last_transaction(s, transaction_lsn(after)), most, most_changes, options));
BEGIN
  IF after IS NOT NULL AND transaction_lsn(after) IS NULL THEN
    PERFORM fail('usage', format('%s is not a transaction''s id.', to_json(after)), 'Pass the "next" of the last answer.');
  END IF;
  RETURN json_build_object(
    'transactions', page, 'next', coalesce(page[most] ->> 'id', last_transaction(s, s.to_lsn)),
    'done', s.state NOT IN ('open', 'closing') AND cardinality(page) < most);
END $$;
