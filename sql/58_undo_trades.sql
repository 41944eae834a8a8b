-- A second run must find nothing to do. Values show that, except where the undo gives one row's key to another, which
-- a second run could then take for the first.
--
-- A trade is a line of plan rows, each of which returns to the key that the one before it gives up, and so is undone
-- only with that one. A line that begins with a move to a free key is safe: that key is taken afterwards. What is left
-- is the lines that begin with a delete, and the rings.

-- Whether values alone would stop a second run. Keyless inserts would not, nor keys that only trade places.
CREATE OR REPLACE FUNCTION values_stop_second_run() RETURNS boolean LANGUAGE sql STABLE AS $$
  SELECT NOT skips_conflicts() AND EXISTS (
    SELECT FROM plan_target t WHERE CASE
      WHEN t.key IS NULL THEN t.deletes > 0
      WHEN NOT t.key && t.written THEN t.deletes + t.inserts > 0 OR t.written <> '{}'
      ELSE t.deletes <> t.inserts
        OR EXISTS (SELECT FROM plan_row WHERE target = t.id AND action = 'u' AND back_key = now_key AND written <> '{}')
        OR EXISTS (SELECT now_key FROM plan_row WHERE target = t.id AND now_key IS NOT NULL
                   EXCEPT SELECT back_key FROM plan_row WHERE target = t.id) END)
$$;

-- Follows `successor` from each element in turn that no earlier line has reached. A line is named by its first element.
CREATE OR REPLACE FUNCTION follow_lines(successor int[]) RETURNS TABLE (element int, line int, turn int) LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
  reached boolean[] := array_fill(false, ARRAY[coalesce(cardinality(successor), 0)]);
BEGIN
  FOR head IN 1..cardinality(reached) LOOP
    element := head;
    line := head;
    turn := 0;
    WHILE NOT reached[element] LOOP
      reached[element] := true;
      turn := turn + 1;
      RETURN NEXT;
      element := successor[element];
    END LOOP;
  END LOOP;
END $$;

-- Numbers the rows of the trades that values cannot show to be undone. `turn` counts from 1. It is 0 for the last
-- row of a line whose key no row takes.
CREATE OR REPLACE FUNCTION plan_trades(t undo_target) RETURNS boolean LANGUAGE plpgsql SET enable_nestloop = off AS $$
BEGIN
  WITH movers AS MATERIALIZED (
    SELECT n, action, back_key, now_key, back, now, CASE action WHEN 'u' THEN checked ELSE every_place(t) END AS checked
    FROM plan_row r WHERE target = t.id AND action <> 'r' AND back_key IS DISTINCT FROM now_key
      AND NOT EXISTS (SELECT FROM plan_conflict c WHERE c.n = r.n)
  ), givers AS MATERIALIZED (
    -- The rows that begin a line come first, so that whatever is not reached from them lies in a ring.
    SELECT row_number() OVER (ORDER BY before.n IS NOT NULL, g.n)::int AS element, g.n, g.action, before.n IS NULL AS is_first, taker.n AS taker,
           EXISTS (SELECT FROM unnest(g.checked) AS place
                   WHERE place = ANY (taker.checked) AND g.now[place] IS DISTINCT FROM taker.back[place]) AS differs_from_taker
    FROM movers g LEFT JOIN movers before ON before.now_key = g.back_key LEFT JOIN movers taker ON taker.back_key = g.now_key
    WHERE g.action <> 'i'
  ), turns AS (
    SELECT *, bool_or(is_first AND (action = 'u' OR taker IS NULL OR differs_from_taker)) OVER trade
      OR (NOT bool_or(is_first) OVER trade AND bool_or(differs_from_taker) OVER trade) AS is_safe
    FROM follow_lines((
      SELECT array_agg(successor.element ORDER BY g.element) FROM givers g LEFT JOIN givers successor ON successor.n = g.taker))
    JOIN givers USING (element) WINDOW trade AS (PARTITION BY line)
  )
  UPDATE plan_row r SET trade = line, turn = CASE WHEN taker IS NULL THEN 0 ELSE turns.turn END
  FROM turns WHERE r.target = t.id AND r.n = turns.n AND NOT is_safe;
  RETURN FOUND;
END $$;
