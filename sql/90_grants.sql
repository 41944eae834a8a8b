-- Loaded last. PUBLIC gets nothing, and grants to anyone else are left as they are.
REVOKE ALL ON SCHEMA deedglass FROM PUBLIC;
REVOKE ALL ON ALL TABLES IN SCHEMA deedglass FROM PUBLIC;
REVOKE ALL ON ALL ROUTINES IN SCHEMA deedglass FROM PUBLIC;
GRANT USAGE ON SCHEMA deedglass TO deedglass_reader, deedglass_admin, deedglass_cron;

-- No row values. The functions are those that the views call.
GRANT SELECT ON sessions, session_transactions, undo_plans, records, health TO deedglass_reader, deedglass_admin;
GRANT EXECUTE ON FUNCTION transaction_id, id_time, base32_digit, shape_counts, counts_json, caught_line, unsealed_flags,
  undo_outlook, connector_faults, stored_bytes
  TO deedglass_reader, deedglass_admin;

GRANT SELECT ON session_changes TO deedglass_admin;
GRANT EXECUTE ON FUNCTION old_cells, new_cells, operation_name, open_session, close_session, exclude_transaction,
  exclude_transactions, include_transaction, include_transactions, undo_sql, check_sql
  TO deedglass_admin;

GRANT EXECUTE ON FUNCTION verify_record TO deedglass_reader, deedglass_admin;
GRANT EXECUTE ON FUNCTION purge_session TO deedglass_admin;
GRANT EXECUTE ON FUNCTION seal_stale_sessions, expire_frames TO deedglass_admin, deedglass_cron;

GRANT EXECUTE ON FUNCTION describe_writer TO deedglass_reader, deedglass_admin;
GRANT EXECUTE ON FUNCTION exclude_other_writers, past_session TO deedglass_admin;

GRANT SELECT ON baselines TO deedglass_reader, deedglass_admin;
GRANT EXECUTE ON FUNCTION rescue_sql TO deedglass_admin;
