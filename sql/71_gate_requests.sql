CREATE OR REPLACE FUNCTION find_action(wanted text) RETURNS action LANGUAGE sql STABLE AS $$
  SELECT * FROM find_by_id(NULL::action, wanted, 'gate list')
$$;

CREATE OR REPLACE FUNCTION lock_action(wanted text) RETURNS action LANGUAGE sql AS $$
  SELECT * FROM action WHERE id = (SELECT id FROM find_action(wanted)) FOR NO KEY UPDATE
$$;

-- An action as the API, the CLI and the Console give it.
CREATE OR REPLACE FUNCTION action_json(a action) RETURNS json LANGUAGE sql STABLE AS $$
  SELECT json_build_object(
    'id', a.id, 'session', a.session_id, 'connector', c.name, 'state', a.state, 'verdict', a.outcome -> 'verdict',
    'reason', a.reason, 'options', a.options, 'plan_digest', a.plan_digest, 'footprint', a.footprint, 'partial', a.partial,
    'skipped', a.skipped, 'requested_by', a.requested_by, 'requested_at', iso_time(a.requested_at),
    'decided_by', a.decided_by, 'decided_at', iso_time(a.decided_at),
    'self_countersign_allowed', c.settings #> '{undo,self_countersign}',
    'self_countersigned', a.state <> 'rejected' AND a.decided_by IS NOT DISTINCT FROM a.requested_by,
    'committed', a.committed, 'finished_at', iso_time(a.finished_at),
    'transaction', a.outcome -> 'transaction', 'differences', coalesce(a.outcome -> 'differences', '{}'),
    'not_compared', coalesce(a.outcome -> 'not_compared', '[]'), 'causes', coalesce(a.outcome -> 'causes', '[]'),
    'note', a.outcome -> 'note',
    'record', (SELECT json_build_object('seq', seq, 'hash', encode(hash, 'hex')) FROM deedglass.record WHERE seq = a.record_seq))
  FROM connector c WHERE c.id = a.connector_id
$$;

-- Newest first, from just before the action `before`.
CREATE OR REPLACE FUNCTION list_actions(wanted_session text, wanted_state text, before text, most int) RETURNS SETOF json
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_custom_plan AS $$
DECLARE
  of_session text := CASE WHEN wanted_session IS NOT NULL THEN (find_session(wanted_session)).id END;
  before_seq int := CASE WHEN before IS NOT NULL THEN (find_action(before)).seq END;
BEGIN
  RETURN QUERY SELECT action_json(page.a) FROM (
    SELECT a FROM action a
    WHERE (of_session IS NULL OR a.session_id = of_session) AND (wanted_state IS NULL OR a.state = wanted_state)
      AND (before_seq IS NULL OR a.seq < before_seq)
    ORDER BY a.seq DESC LIMIT most) page;
END $$;

-- Why the log could not show a transaction on this connector, or null. The Gate runs nothing that it cannot check.
CREATE OR REPLACE FUNCTION gate_blindness(id int) RETURNS text LANGUAGE sql STABLE AS $$
  SELECT CASE WHEN removed_at IS NOT NULL THEN 'its connector was removed'
              WHEN NOT (settings #> '{witness,enabled}')::boolean THEN 'witness.enabled is false'
              ELSE (SELECT cause FROM gap WHERE connector_id = c.id AND to_lsn IS NULL) END
  FROM connector c WHERE c.id = gate_blindness.id
$$;

CREATE OR REPLACE FUNCTION state_refusal(s session, problem text, next_step text) RETURNS jsonb LANGUAGE sql STABLE AS $$
  SELECT jsonb_build_object('reasons', ARRAY['state'], 'hint', next_step,
                            'message', format(E'The undo of %s is refused. Nothing was changed.\n[state] %s.', s.id, problem))
$$;

-- Plans as for --undo-sql, except that undo.max_rows cannot be overridden. Returns the refusal, or null.
CREATE OR REPLACE FUNCTION plan_for_gate(s session, options jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
  refusal jsonb := plan_undo(s.id, options - 'max_rows');
  blindness text := gate_blindness(s.connector_id);
BEGIN
  IF refusal IS NULL AND blindness IS NOT NULL THEN
    RETURN state_refusal(s, 'the Gate could not check its own transaction, because ' || blindness,
      format('Get the connector recording again, or run the undo yourself: deedglass observe show %s --undo-sql', s.id));
  END IF;
  RETURN refusal || jsonb_build_object('hint', replace(refusal ->> 'hint', 'Pass --max-rows, raise', 'Raise'));
END $$;

-- Gives {footprint} or {refusal}, and stores nothing.
CREATE OR REPLACE FUNCTION preview_undo(wanted text, options jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
  s session := find_session(wanted);
  refusal jsonb := (
    SELECT state_refusal(s, format('its undo %s is %s', id, state), format('Run "deedglass gate show %s".', id))
    FROM action WHERE session_id = s.id AND state IN ('pending', 'running'));
BEGIN
  refusal := coalesce(refusal, plan_for_gate(s, options));
  IF refusal IS NOT NULL THEN
    RETURN jsonb_build_object('refusal', refusal);
  END IF;
  RETURN jsonb_build_object('footprint', undo_footprint());
END $$;

CREATE OR REPLACE FUNCTION piece_hash(piece text) RETURNS bytea LANGUAGE sql STABLE
RETURN sha256(convert_to(piece, 'UTF8'));

CREATE OR REPLACE FUNCTION check_reason(reason text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
  IF reason !~ '\S' OR length(reason) > 2000 THEN
    PERFORM fail('usage', 'The reason is blank or over 2,000 characters.', 'Say why in a sentence or two. It is sealed in the record.');
  END IF;
  RETURN reason;
END $$;

-- Gives {action} or {refusal}. The session's lock, and then its state, keep its exclusions as they were planned.
CREATE OR REPLACE FUNCTION request_undo(wanted text, actor text, reason text, options jsonb) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
  why text := check_reason(reason);
  s session := lock_session(wanted);
  preview jsonb := preview_undo(s.id, options);
  a action;
BEGIN
  IF preview ? 'refusal' THEN
    RETURN preview;
  END IF;
  INSERT INTO action (id, session_id, connector_id, reason, options, footprint, requested_by, partial, plan_digest)
  SELECT new_id('act'), s.id, s.connector_id, why, options - 'max_rows', preview -> 'footprint', actor,
         EXISTS (SELECT FROM session_shapes(s.id, false) WHERE NOT is_chosen(options, (shape).root)),
         encode(chain_digest(piece_hash(piece) ORDER BY ordinality), 'hex')
  FROM undo_script(s.id) WITH ORDINALITY RETURNING * INTO a;
  UPDATE session SET state = 'undoing' WHERE id = s.id;
  PERFORM append_record('gate.undo_requested', actor, s.id, action_heading(a) || jsonb_build_object(
    'reason', a.reason, 'options', a.options, 'footprint', a.footprint, 'left_out', (list_transactions(s.id, true)).listed));
  RETURN json_build_object('action', action_json(a));
END $$;

-- What every record of an action starts with.
CREATE OR REPLACE FUNCTION action_heading(a action) RETURNS jsonb LANGUAGE sql STABLE AS $$
  SELECT jsonb_build_object('action', a.id, 'session', a.session_id, 'plan_digest', a.plan_digest)
$$;

-- Ends a locked action and seals how. Only a whole undo leaves its session undone.
CREATE OR REPLACE FUNCTION end_action(a action, ending text, kind text, actor text, result jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  written bigint;
BEGIN
  DELETE FROM action_row WHERE action_seq = a.seq;
  DELETE FROM action_target WHERE action_seq = a.seq;
  UPDATE session SET state = CASE WHEN ending = 'done' AND NOT a.partial THEN 'undone' ELSE 'sealed' END WHERE id = a.session_id;
  written := append_record(kind, actor, a.session_id, action_heading(a) || result);
  UPDATE action SET state = ending, finished_at = clock_timestamp(), outcome = result, record_seq = written WHERE id = a.id;
END $$;

CREATE OR REPLACE FUNCTION require_pending(a action) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF a.state <> 'pending' THEN
    PERFORM fail('wrong_state',
      format('Action %s is %s: %s has %s it already.', a.id, a.state, a.decided_by,
             CASE a.state WHEN 'rejected' THEN 'rejected' ELSE 'countersigned' END),
      format('Run "deedglass gate show %s".', a.id));
  END IF;
END $$;

CREATE OR REPLACE FUNCTION reject_action(wanted text, actor text, reason text) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
  a action := lock_action(wanted);
BEGIN
  PERFORM require_pending(a);
  UPDATE action SET decided_by = actor, decided_at = clock_timestamp() WHERE id = a.id;
  PERFORM end_action(a, 'rejected', 'gate.undo_rejected', actor, jsonb_build_object('note', check_reason(reason)));
  RETURN action_json(find_action(a.id));
END $$;
