-- Loaded last. PUBLIC gets nothing, and grants to anyone else are left as they are.
REVOKE ALL ON SCHEMA deedglass FROM PUBLIC;
REVOKE ALL ON ALL TABLES IN SCHEMA deedglass FROM PUBLIC;
REVOKE ALL ON ALL ROUTINES IN SCHEMA deedglass FROM PUBLIC;
GRANT USAGE ON SCHEMA deedglass TO deedglass_reader, deedglass_admin, deedglass_cron;

-- No row values. Apart from verify_record, the functions are those that the views call.
GRANT SELECT ON sessions, session_transactions, undo_plans, baselines, records, health TO deedglass_reader, deedglass_admin;
GRANT EXECUTE ON FUNCTION verify_record, transaction_id, id_time, base32_digit, shape_counts, counts_json, caught_line,
  describe_writer, unsealed_flags, undo_outlook, connector_faults, stored_bytes
  TO deedglass_reader, deedglass_admin;

-- Row values.
GRANT SELECT ON session_changes TO deedglass_admin;
GRANT EXECUTE ON FUNCTION old_cells, new_cells, operation_name, undo_sql, check_sql, rescue_sql TO deedglass_admin;

-- Changes to sessions.
GRANT EXECUTE ON FUNCTION open_session, close_session, past_session, purge_session,
  exclude_transaction, exclude_transactions, exclude_other_writers, include_transaction, include_transactions
  TO deedglass_admin;
GRANT EXECUTE ON FUNCTION seal_stale_sessions, expire_frames TO deedglass_admin, deedglass_cron;
