-- Stops unless this admin may countersign the action now.
CREATE OR REPLACE FUNCTION require_countersigner(a action, actor text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM require_pending(a);
  IF actor = a.requested_by AND NOT (SELECT (settings #> '{undo,self_countersign}')::boolean FROM connector WHERE id = a.connector_id) THEN
    PERFORM fail('forbidden', format('%s asked for this undo, so a different admin has to countersign it.', actor),
      'Have another admin do it with their own key ("deedglass keys create"). A team of one can set undo.self_countersign: true.');
  END IF;
END $$;

-- Whoever runs an action holds this lock for as long as they live. Without it, the action is anyone's to finish.
CREATE OR REPLACE FUNCTION runner_lock(a action) RETURNS bigint LANGUAGE sql IMMUTABLE AS $$
  SELECT (hashtext('deedglass.gate')::bigint << 32) + a.seq
$$;

-- Of any number of admins, one gets past this. The caller's connection becomes the action's runner.
CREATE OR REPLACE FUNCTION countersign_action(wanted text, actor text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  a action := lock_action(wanted);
BEGIN
  PERFORM require_countersigner(a, actor);
  PERFORM pg_advisory_lock(runner_lock(a));
  -- So that the server frees the lock of a runner whose machine has vanished.
  SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;
  UPDATE action SET state = 'running', decided_by = actor, decided_at = clock_timestamp() WHERE id = a.id;
  PERFORM append_record('gate.undo_countersigned', actor, a.session_id, action_heading(a) || jsonb_build_object(
    'requested_by', a.requested_by, 'self_countersigned', actor = a.requested_by, 'footprint', a.footprint));
END $$;

-- Plans again. If that gives the script that was countersigned, leaves it in the temporary table gate_script and
-- keeps the plan for the verdict. Otherwise returns the refusal.
CREATE OR REPLACE FUNCTION stage_action(wanted text) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
  a action := lock_action(wanted);
  s session := find_session(a.session_id);
  refusal jsonb := plan_for_gate(s, a.options);
BEGIN
  IF refusal IS NOT NULL THEN
    RETURN refusal;
  END IF;
  CREATE TEMP TABLE gate_script AS SELECT ordinality AS n, part, piece FROM undo_script(s.id) WITH ORDINALITY;
  IF a.plan_digest <> (SELECT encode(chain_digest(piece_hash(piece) ORDER BY n), 'hex') FROM gate_script) THEN
    RETURN state_refusal(s, 'the plan is no longer the one that was asked for, because its tables, keys or triggers have changed',
                         'Ask for the undo again, so that the new plan is the one countersigned.');
  END IF;
  CREATE INDEX ON gate_script (n);
  INSERT INTO action_target SELECT a.seq, id, name, columns, pick(columns, digested), key, deletes + inserts = 0 FROM plan_target;
  INSERT INTO action_row SELECT a.seq, n, target, checked, now, back FROM plan_row WHERE action <> 'r';
  RETURN NULL;
END $$;

-- The last step before COMMIT. It fails if the action was given up for dead, and its runner then must not commit.
CREATE OR REPLACE FUNCTION enter_in_ledger(wanted text, its_xid xid8, its_marker_hash bytea, skipped_rows bigint[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
  IF skipped_rows <> '{}' THEN
    DELETE FROM action_row WHERE action_seq = (SELECT seq FROM find_action(wanted)) AND n IN (SELECT unnest(skipped_rows));
  END IF;
  UPDATE action a
  SET xid = its_xid, marker_hash = its_marker_hash, skipped = cardinality(skipped_rows), partial = partial OR skipped_rows <> '{}',
      from_lsn = (latest_probe(a.connector_id)).lsn
  WHERE id = wanted AND state = 'running' AND xid IS NULL;
  IF NOT FOUND THEN
    PERFORM fail('wrong_state', format('Action %s is no longer running.', wanted), format('Run "deedglass gate show %s".', wanted));
  END IF;
END $$;

-- The action that claims a decoded transaction. It takes both: anyone can send a marker, and a crash can reuse an xid.
-- Only what committed is decoded, so that is noted here, where retention cannot take it away.
CREATE OR REPLACE FUNCTION claim_transaction(id int, short_xid bigint, marker bytea) RETURNS text LANGUAGE sql AS $$
  UPDATE action a SET committed = true
  WHERE connector_id = claim_transaction.id AND marker_hash = sha256(marker) AND xid::xid::text::bigint = short_xid RETURNING a.id
$$;

-- For an action that certainly did not commit. `causes` are refusal reasons or a SQLSTATE, never a message.
CREATE OR REPLACE FUNCTION fail_action(wanted text, causes text[]) RETURNS void LANGUAGE sql AS $$
  SELECT end_action(a, 'failed', 'gate.undo_failed', a.decided_by, jsonb_build_object('causes', causes))
  FROM lock_action(wanted) a WHERE a.state = 'running'
$$;

CREATE OR REPLACE FUNCTION complete_action(a action, result jsonb) RETURNS void LANGUAGE sql AS $$
  SELECT end_action(a, 'done', 'gate.undo_executed', a.decided_by, result || jsonb_build_object(
    'requested_by', a.requested_by, 'self_countersigned', a.decided_by = a.requested_by, 'footprint', a.footprint -> 'tables',
    'partial', a.partial, 'skipped', a.skipped))
$$;

-- Ends a running action if the log can tell how it ended. Returns false if it has to wait for a later probe.
CREATE OR REPLACE FUNCTION settle_action(wanted text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  a action := find_action(wanted);
  decoded pg_lsn;
  claimed tx;
  ended_by pg_lsn;
  blindness text;
BEGIN
  IF a.state <> 'running' OR NOT pg_try_advisory_xact_lock(runner_lock(a)) THEN
    RETURN true;
  END IF;
  a := lock_action(a.id);
  IF a.state <> 'running' OR a.xid IS NULL THEN
    PERFORM fail_action(a.id, '{interrupted}');
    RETURN true;
  END IF;
  -- In this order, so that a transaction stored meanwhile is not taken for one that is missing.
  blindness := gate_blindness(a.connector_id);
  decoded := (SELECT lsn FROM progress WHERE connector_id = a.connector_id);
  SELECT * INTO claimed FROM tx WHERE action_id = a.id;
  IF FOUND THEN
    PERFORM complete_action(a, judge_transaction(a, claimed));
    RETURN true;
  END IF;
  -- A probe takes its snapshot before its fence, so a transaction that it sees as ended lies before the fence.
  ended_by := (SELECT min(lsn) FROM probe WHERE connector_id = a.connector_id AND lsn > a.from_lsn AND pg_visible_in_snapshot(a.xid, snapshot));
  IF blindness IS NULL AND (ended_by <= decoded) IS NOT TRUE THEN
    RETURN false;
  END IF;
  blindness := coalesce(blindness, (
    SELECT min(cause) FROM gap WHERE connector_id = a.connector_id AND from_lsn < ended_by AND to_lsn > a.from_lsn));
  IF a.committed THEN
    PERFORM complete_action(a, jsonb_build_object('verdict', NULL, 'note', coalesce(blindness, 'the store does not hold its transaction')));
  ELSIF blindness IS NULL THEN
    PERFORM fail_action(a.id, '{interrupted}');
  ELSE
    PERFORM end_action(a, 'unknown', 'gate.undo_unknown', a.decided_by, jsonb_build_object('note', blindness));
  END IF;
  RETURN true;
END $$;

-- Running actions that have no runner.
CREATE OR REPLACE FUNCTION interrupted_actions() RETURNS SETOF action LANGUAGE sql AS $$
  SELECT * FROM action a WHERE state = 'running' AND NOT EXISTS (
    SELECT FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 1 AND (classid::bigint << 32) + objid::bigint = runner_lock(a)
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))
  ORDER BY seq
$$;
