CREATE OR REPLACE FUNCTION find_session(wanted text) RETURNS session LANGUAGE sql STABLE AS $$
  SELECT * FROM find_by_id(NULL::session, wanted, 'observe list')
$$;

CREATE OR REPLACE FUNCTION lock_session(wanted text) RETURNS session LANGUAGE sql AS $$
  SELECT * FROM session WHERE id = (SELECT id FROM find_session(wanted)) FOR NO KEY UPDATE
$$;

-- Stops unless the connector's settings allow a session.
CREATE OR REPLACE FUNCTION require_observing(c connector) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF NOT ((c.settings #> '{witness,enabled}')::boolean AND (c.settings #> '{witness,observe,enabled}')::boolean) THEN
    PERFORM fail('usage', format('Observe mode is switched off for %s.', c.name),
                 'Set witness.enabled and witness.observe.enabled to true in its file.');
  ELSIF c.initialised_tables IS NULL THEN
    PERFORM fail('wrong_state', format('The set-up of %s did not finish.', c.name), format('Run %s again.', init_command(c.name)));
  ELSIF NOT (c.initialised_tables @> (c.settings #> '{witness,watched_tables}')
         AND c.initialised_tables <@ (c.settings #> '{witness,watched_tables}')) THEN
    PERFORM fail('usage', format('witness.watched_tables of %s has changed since init.', c.name), format('Run %s.', init_command(c.name)));
  ELSIF c.initialised_attribution <> c.settings #> '{witness,attribution}' THEN
    PERFORM fail('usage', format('witness.attribution of %s has changed since init.', c.name), format('Run %s.', init_command(c.name)));
  END IF;
END $$;

-- Stops unless everything that init covered is still being recorded.
CREATE OR REPLACE FUNCTION require_coverage(c connector, p probe) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  faults text[] := ARRAY(SELECT detail FROM coverage_faults(c.id, p.catalog) WHERE NOT is_new);
BEGIN
  IF faults <> '{}' THEN
    PERFORM fail('wrong_state',
      format('A session on %s would miss changes: %s%s.', c.name, array_to_string(faults[:10], '; '),
             CASE WHEN cardinality(faults) > 10 THEN format('; and %s more', cardinality(faults) - 10) END),
      format('Run %s to cover the tables again.', init_command(c.name)));
  END IF;
END $$;

CREATE OR REPLACE FUNCTION check_label(label text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
  IF length(label) > 500 THEN
    PERFORM fail('usage', format('The label has %s characters.', length(label)), 'Keep it to 500.');
  END IF;
  RETURN label;
END $$;

-- Opens at a probe's fence or, given none, at this moment by the watched server's clock.
CREATE OR REPLACE FUNCTION start_session(connector_name text, label text, actor text, fence pg_lsn) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
  c connector := find_connector(connector_name);
  p probe := coalesce((SELECT probe FROM probe WHERE connector_id = c.id AND lsn = fence), latest_probe(c.id));
  new_session text := new_id('obs');
BEGIN
  PERFORM require_observing(c);
  IF fence IS NULL AND (p.lsn IS NULL OR decoder_pid(c.id) IS NULL) THEN
    PERFORM fail('unavailable', format('No decoder is running for %s.', c.name),
                 'Start "deedglass serve", or open the session with "deedglass observe start".');
  END IF;
  PERFORM require_coverage(c, p);
  PERFORM require_room(c);
  INSERT INTO session (id, connector_id, label, opened_by, opened_at, opened_by_time, open_probe, from_lsn)
  VALUES (new_session, c.id, check_label(label), actor,
          CASE WHEN fence IS NULL THEN greatest((watched_clock(c.id)).earliest, p.at) ELSE p.at END, fence IS NULL, p.lsn, p.lsn);
  UPDATE session SET note = 'It has no baseline, because it was opened from SQL.'
  WHERE id = new_session AND fence IS NULL AND (c.settings #> '{witness,observe,baseline}')::boolean;
  RETURN new_session;
END $$;

-- Closes at a probe's fence or, given none, at this moment. Closing again changes nothing.
CREATE OR REPLACE FUNCTION stop_session(wanted text, actor text, fence pg_lsn) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  s session := find_session(wanted);
  at timestamptz := (SELECT at FROM probe WHERE connector_id = s.connector_id AND lsn = fence);
BEGIN
  PERFORM close_overdue_sessions(s.connector_id);
  UPDATE session
  SET state = 'closing', closed_by = actor, closing_since = clock_timestamp(), closed_by_time = fence IS NULL,
      closed_at = coalesce(at, (watched_clock(s.connector_id)).latest), close_probe = fence, to_lsn = coalesce(fence, to_lsn)
  WHERE id = s.id AND state = 'open';
  IF fence IS NULL THEN
    PERFORM wake_decoder(s.connector_id);
  END IF;
  RETURN s.id;
END $$;

-- Opens a session that begins exactly where a closed one ends, so that no transaction falls between them. It does not
-- ask for coverage or room: whatever is wrong is better recorded and flagged. Asked again, it gives the same session.
CREATE OR REPLACE FUNCTION continue_session(wanted text, actor text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  s session := lock_session(wanted);
  c connector := (SELECT connector FROM connector WHERE id = s.connector_id);
  successor text := (SELECT id FROM session WHERE continues = s.id);
  -- A close that is still only a time may lie anywhere after the open. Some overlap is better than a hole.
  edge pg_lsn := CASE WHEN s.sealed_at IS NOT NULL OR NOT s.closed_by_time THEN s.to_lsn ELSE s.from_lsn END;
BEGIN
  IF s.state = 'open' OR successor IS NOT NULL THEN
    RETURN coalesce(successor, s.id);
  ELSIF c.removed_at IS NOT NULL THEN
    PERFORM fail('wrong_state', format('Connector %s was removed, and records nothing.', c.name), format('Run %s.', init_command(c.name)));
  ELSIF s.made_afterwards OR s.frames <> 'held' THEN
    PERFORM fail('wrong_state', format('Session %s was made afterwards or has lost its frames, so it cannot be continued.', s.id),
                 'Open a new one with "deedglass observe start".');
  END IF;
  INSERT INTO session (id, connector_id, label, opened_by, opened_at, opened_by_time, open_probe, from_lsn, continues, note)
  VALUES (new_id('obs'), c.id, s.label, actor, s.closed_at + '1 microsecond', false,
          coalesce((SELECT max(lsn) FROM probe WHERE connector_id = c.id AND lsn <= edge), s.open_probe), edge, s.id,
          format('Continues %s, which %s closed while its command was still running.', s.id, s.closed_by))
  RETURNING id INTO successor;
  PERFORM append_record('observe.session_continued', actor, s.id,
                        jsonb_build_object('session', s.id, 'closed_by', s.closed_by, 'continued_as', successor));
  RETURN successor;
END $$;

CREATE OR REPLACE FUNCTION overdue_sessions(connector_id int) RETURNS TABLE (id text, longest interval) LANGUAGE sql AS $$
  SELECT s.id, longest FROM session s JOIN connector c ON c.id = s.connector_id,
    setting_interval(c.settings, 'witness', 'observe', 'max_session') AS longest
  WHERE c.id = $1 AND s.state = 'open' AND s.opened_at + longest < (watched_clock(c.id)).earliest
$$;

CREATE OR REPLACE FUNCTION close_overdue_sessions(id int) RETURNS void LANGUAGE plpgsql AS $$
#variable_conflict use_column
BEGIN
  UPDATE session s
  SET state = 'closing', closed_by = 'deedglass', closing_since = clock_timestamp(), closed_by_time = true,
      closed_at = opened_at + o.longest,
      note = format('Closed automatically: it was open for longer than witness.observe.max_session (%s).', o.longest)
  FROM (SELECT o.* FROM overdue_sessions($1) o JOIN session USING (id) FOR NO KEY UPDATE OF session SKIP LOCKED) o
  WHERE s.id = o.id AND s.state = 'open';
  IF FOUND THEN
    PERFORM wake_decoder(id);
  END IF;
END $$;

CREATE OR REPLACE FUNCTION open_session(connector text DEFAULT NULL, label text DEFAULT NULL) RETURNS text
LANGUAGE sql SECURITY DEFINER SET search_path = deedglass, pg_temp AS $$
  SELECT start_session(connector, label, sql_actor(), NULL)
$$;
COMMENT ON FUNCTION open_session IS 'Opens a session now and returns its id. Needs a running decoder (deedglass serve).';

CREATE OR REPLACE FUNCTION close_session(id text) RETURNS text
LANGUAGE sql SECURITY DEFINER SET search_path = deedglass, pg_temp AS $$
  SELECT stop_session(id, sql_actor(), NULL)
$$;
COMMENT ON FUNCTION close_session IS 'Closes a session now and returns its id. A running decoder seals it as soon as this commits.';
