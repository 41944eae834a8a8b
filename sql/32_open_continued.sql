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
