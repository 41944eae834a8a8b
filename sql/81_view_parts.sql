-- A view's functions run with the reader's rights, so these are granted. They are no part of the promise.
DO $$
DECLARE
  part text[];
BEGIN
  FOREACH part SLICE 1 IN ARRAY ARRAY[
    ['base32_digit', 'one digit of an id'],
    ['id_time', 'the time part of an id'],
    ['transaction_id', 'a transaction''s id, from its commit time and LSN'],
    ['shape_counts', 'a transaction''s counts, as rows'],
    ['counts_json', 'one table''s counts, as JSON'],
    ['caught_line', 'the sentence for a caught session'],
    ['describe_writer', 'who wrote a transaction, in words'],
    ['unsealed_flags', 'the flags of a session before its seal'],
    ['undo_outlook', 'one row of undo_plans'],
    ['connector_faults', 'whether a decoder runs, and what it cannot see'],
    ['stored_bytes', 'what counts toward decoder.max_store_size'],
    ['operation_name', 'an image''s operation'],
    ['old_cells', 'an image''s old values'],
    ['new_cells', 'an image''s new values']
  ] LOOP
    EXECUTE format('COMMENT ON FUNCTION %I IS %L', part[1], format('Used by the views, and may change: %s.', part[2]));
  END LOOP;
END $$;
