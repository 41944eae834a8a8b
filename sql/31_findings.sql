-- The reasons for a session's ddl and coverage flags. A null table means every watched table.
CREATE OR REPLACE FUNCTION probe_findings(s session) RETURNS TABLE (flag text, table_name text, detail text)
LANGUAGE sql STABLE AS $$
  WITH steps AS (
    SELECT DISTINCT lag(catalog) OVER (ORDER BY lsn) AS before, catalog AS after, unwatched
    FROM probe WHERE connector_id = s.connector_id AND lsn BETWEEN s.open_probe AND coalesce(s.close_probe, s.to_lsn)
  ), changes AS (
    SELECT c.* FROM (SELECT DISTINCT before, after FROM steps WHERE before <> after) step, catalog_changes(before, after) c
  )
  SELECT * FROM changes
  UNION
  SELECT 'coverage', f.table_name, f.detail FROM (SELECT DISTINCT after FROM steps) step, catalog_faults(after) f
  UNION
  SELECT 'coverage', f.* FROM steps, catalog_stale(after) f WHERE before IS NULL
  UNION
  SELECT 'coverage', c.table_name, format('%s was created again, and the new table is not recorded', c.table_name)
  FROM changes c WHERE c.detail = c.table_name || ' was dropped' AND c.table_name IN (
    SELECT jsonb_array_elements_text(body) FROM catalog WHERE digest IN (SELECT unwatched FROM steps))
  UNION
  -- The seal moves an open that was a time up to the first transaction stored, which may lie past what was lost.
  SELECT 'coverage', NULL, cause FROM gap
  WHERE connector_id = s.connector_id AND from_lsn < coalesce(s.close_probe, s.to_lsn)
    AND coalesce(to_lsn > CASE WHEN s.opened_by_time THEN s.open_probe ELSE s.from_lsn END, true)
$$;

-- What the log itself shows and no probe could: a table that was different only for a moment.
CREATE OR REPLACE FUNCTION shape_findings(s session, shapes shape[]) RETURNS TABLE (flag text, table_name text, detail text)
LANGUAGE sql STABLE AS $$
  SELECT 'coverage', root, CASE WHEN inexact IS NULL THEN format('changes to %s were logged without their old rows', table_name)
    ELSE format('wal2json cannot tell NULL from NaN or infinity in %s of %s', array_to_string(inexact, ', '), table_name) END
  FROM unnest(shapes) WHERE partial
  UNION
  SELECT 'ddl', shape.root, format('rows of %s were written with other columns than it had at the open', shape.table_name)
  FROM unnest(shapes) shape
  JOIN catalog_tables((SELECT catalog FROM probe WHERE connector_id = s.connector_id AND lsn = s.open_probe)) t
    ON t.name = shape.table_name
  WHERE ARRAY(SELECT name FROM catalog_columns(t.columns) WHERE NOT generated OR name = ANY (shape.columns)) <> shape.columns
$$;

-- Tables whose changes the session cannot show: the newest 100 by name, and how many there are.
CREATE OR REPLACE FUNCTION not_watched(s session) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (SELECT jsonb_build_object('count', count(*), 'tables', coalesce((array_agg(name ORDER BY place, name))[:100], '{}'))
  FROM (
    SELECT name, min(place) AS place FROM catalog, jsonb_array_elements_text(body) WITH ORDINALITY AS t (name, place)
    WHERE digest IN (
      SELECT unwatched FROM probe WHERE connector_id = s.connector_id AND lsn BETWEEN s.open_probe AND coalesce(s.close_probe, s.to_lsn))
    GROUP BY name
  ) tables);
END $$;

CREATE OR REPLACE FUNCTION overlaps_another(s session) RETURNS boolean LANGUAGE sql STABLE AS $$
  SELECT EXISTS (
    SELECT FROM session o
    WHERE o.connector_id = s.connector_id AND (o.closed_at IS NULL OR o.closed_at >= s.opened_at)
      AND o.id <> s.id AND o.opened_at <= coalesce(s.closed_at, 'infinity'))
$$;

-- Counts, flags and their reasons: the part of a seal that can also be shown while the session is open.
-- Planning it takes longer than running it, so the plans are kept, and held to indexes in case the tables grow.
CREATE OR REPLACE FUNCTION summarise_session(s session) RETURNS jsonb
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
  catch jsonb := worst_catch(s);
BEGIN
  RETURN (WITH shapes AS MATERIALIZED (
    SELECT * FROM session_shapes(s.id, true)
  ), findings AS MATERIALIZED (
    SELECT *, false AS in_transaction FROM probe_findings(s)
    UNION ALL
    SELECT *, flag = 'coverage' FROM shape_findings(s, ARRAY(SELECT shape FROM shapes))
  )
  SELECT jsonb_build_object(
    'counts', (
      SELECT coalesce(jsonb_object_agg(root, counts), '{}') FROM (
        SELECT (shape).root, counts_json(sum(inserts), sum(updates), sum(deletes), sum(truncates)) AS counts
        FROM shapes GROUP BY 1) tables),
    'flags', ARRAY(
      SELECT flag FROM findings UNION SELECT unnest(s.flags)
      UNION SELECT 'caught' WHERE catch IS NOT NULL
      UNION SELECT 'overlap' WHERE overlaps_another(s) ORDER BY 1),
    'caught', catch,
    'findings', (
      SELECT coalesce(jsonb_agg(jsonb_build_object('flag', flag, 'table', table_name, 'detail', detail, 'in_transaction', in_transaction)
                                ORDER BY flag DESC, table_name, detail), '[]') FROM findings),
    'not_watched', not_watched(s)));
END $$;
