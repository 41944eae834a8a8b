-- A session over a range that has gone by. It starts out closing, and seals like any other once the decoder has
-- passed it. `now` is the watched server's time.
CREATE OR REPLACE FUNCTION start_past_session(c connector, label text, actor text, from_time timestamptz, to_time timestamptz,
                                              now timestamptz) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  held pg_lsn := retained_from(c.id);
  before probe;
  after probe;
  new_session text := new_id('obs');
BEGIN
  PERFORM require_observing(c);
  to_time := coalesce(to_time, now);
  IF from_time IS NULL OR NOT (isfinite(from_time) AND isfinite(to_time)) THEN
    PERFORM fail('usage', 'The range has no start or no end.', 'Give the time that it starts at.');
  ELSIF greatest(from_time, to_time) > now THEN
    PERFORM fail('usage', format('%s has not come yet: the watched server''s time is %s.', iso_time(greatest(from_time, to_time)), iso_time(now)),
                 'Check the time zone. A range with no end runs until now.');
  ELSIF from_time >= to_time THEN
    PERFORM fail('usage', format('The range ends at %s, which is not after its start, %s.', iso_time(to_time), iso_time(from_time)),
                 'Give the earlier time first.');
  END IF;
  SELECT * INTO before FROM probe WHERE connector_id = c.id AND at <= from_time ORDER BY at DESC LIMIT 1;
  IF NOT FOUND OR before.lsn < held THEN
    PERFORM fail('wrong_state', format('The store does not cover %s back to %s.', c.name, iso_time(from_time)),
      format('Start the range at %s or later.',
             iso_time(coalesce((SELECT at FROM probe WHERE connector_id = c.id AND lsn >= held ORDER BY lsn LIMIT 1), now))));
  END IF;
  SELECT * INTO after FROM probe WHERE connector_id = c.id AND at >= to_time ORDER BY at LIMIT 1;
  INSERT INTO session (id, connector_id, label, state, made_afterwards, opened_by, closed_by, opened_at, closed_at, closing_since,
                       opened_by_time, closed_by_time, open_probe, from_lsn, to_lsn, note)
  VALUES (new_session, c.id, check_label(label), 'closing', true, actor, actor, from_time, to_time, clock_timestamp(),
          true, true, before.lsn, before.lsn, coalesce(after.lsn, 'FFFFFFFF/FFFFFFFF'),
          CASE WHEN greatest(from_time - before.at, coalesce(after.at, now) - to_time) > 2 * setting_interval(c.settings, 'decoder', 'heartbeat')
            THEN format('No decoder was running at an edge of the range, so its ddl and coverage flags speak for all of %s to %s.',
                        iso_time(before.at), iso_time(coalesce(after.at, now))) END);
  IF NOT settle_session(lock_session(new_session)) THEN
    PERFORM wake_decoder(c.id);
  END IF;
  RETURN new_session;
END $$;

CREATE OR REPLACE FUNCTION past_session(from_time timestamptz, to_time timestamptz DEFAULT NULL, connector text DEFAULT NULL,
                                        label text DEFAULT NULL) RETURNS text
LANGUAGE sql SECURITY DEFINER SET search_path = deedglass, pg_temp AS $$
  SELECT start_past_session(c, label, sql_actor(), from_time, to_time, (watched_clock(c.id)).latest) FROM find_connector(connector) c
$$;
COMMENT ON FUNCTION past_session IS
  'Makes a session over a range that has gone by, and returns its id. It is sealed at once, or when the decoder has passed the range.';
