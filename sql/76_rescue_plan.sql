-- A rescue is planned in temporary tables that last until commit:
--   plan_rescue   the tables to restore        plan_wanted   the rows they get
-- Its options: {"tables": ["public.orders"], "without_sensitive": true}. Each may be left out.

-- The baseline's tables that the session wrote, altered or lost sight of.
CREATE OR REPLACE FUNCTION plan_rescue_tables(s session, options jsonb) RETURNS void LANGUAGE plpgsql SET client_min_messages = warning AS $$
BEGIN
  DROP TABLE IF EXISTS pg_temp.plan_rescue, pg_temp.plan_wanted;
  CREATE TEMP TABLE plan_rescue ON COMMIT DROP AS
  WITH touched AS MATERIALIZED (
    SELECT (shape).root FROM session_shapes(s.id, false)
    UNION SELECT finding ->> 'table' FROM jsonb_array_elements(s.summary -> 'findings') AS finding
  )
  SELECT (row_number() OVER (ORDER BY b.depth, b.name COLLATE "C"))::int AS id, b.*, shape.columns AS stored, shape.digested,
         '{}'::text[] AS left_out, current,
         CASE WHEN (key -> 'immediate')::boolean THEN places_of(json_texts(key -> 'columns'), shape.columns) END AS key
  FROM baseline_table b LEFT JOIN shape ON shape.id = b.shape_id
  LEFT JOIN catalog_tables((probe_at(s, s.open_probe)).catalog) opened ON opened.relid = b.relid
  LEFT JOIN catalog_tables((latest_probe(s.connector_id)).catalog) current ON current.relid = b.relid,
  stable_key(opened, opened, opened, shape.digested) AS key
  WHERE b.baseline_id = baseline_of(s) AND is_chosen(options, b.root)
    AND (options ->> 'tables' IS NOT NULL OR EXISTS (SELECT FROM touched WHERE root IS NULL OR root = b.root));
  -- `lacks` lists the columns that were gone when a writer inserted the row.
  CREATE TEMP TABLE plan_wanted (table_id int, key bytea, cells text[], lacks int[]) ON COMMIT DROP;
END $$;

-- The transactions in the window that are not the agent's: the excluded ones, and the Gate's.
CREATE OR REPLACE FUNCTION kept_transactions(s session) RETURNS SETOF tx LANGUAGE sql STABLE AS $$
  SELECT * FROM tx t WHERE connector_id = s.connector_id AND lsn >= s.from_lsn AND lsn < s.to_lsn
    AND (action_id IS NOT NULL OR lsn IN (SELECT lsn FROM exclusion WHERE session_id = s.id))
$$;

CREATE OR REPLACE FUNCTION refuse_unknown_changes(s session) RETURNS void LANGUAGE sql AS $$
  INSERT INTO plan_refusal
  SELECT reason, root, 'during the copy, ' || detail FROM plan_rescue WHERE reason IS NOT NULL
  UNION
  SELECT f.reason, r.root, 'a transaction that is left out ' || f.detail
  FROM (SELECT DISTINCT unnest(shapes), kept < changes FROM kept_transactions(s)) AS used (id, is_capped)
  JOIN shape ON shape.id = used.id JOIN plan_rescue r ON r.name = shape.table_name, LATERAL (VALUES
    (is_capped, 'image_cap', 'was larger than the images kept of it (decoder.max_images_per_tx)'),
    (shape.partial, 'coverage', 'was logged without its old rows'),
    (NOT shape.columns @> r.stored AND NOT shape.columns <@ r.stored, 'ddl', 'wrote it while a column may have had another name'),
    (EXISTS (SELECT FROM unnest(r.stored) AS c WHERE c = ANY (shape.digested) AND c <> ALL (r.digested)),
     'sensitive', 'stored a value only as a digest')
  ) AS f (applies, reason, detail) WHERE applies
$$;

-- A row of a table without a key is known by all its values.
CREATE OR REPLACE FUNCTION wanted_key(cells text[], key int[]) RETURNS bytea LANGUAGE sql STABLE
RETURN sha256(convert_to(CASE WHEN key IS NULL THEN cells::text ELSE key_of(cells, key) END, 'UTF8'));

-- Applies one change to plan_wanted, column by column. `places` says where each of the baseline's columns is in its
-- image. Returns what stands against it: it was made to a row that the agent had changed.
CREATE OR REPLACE FUNCTION replay_change(id int, key int[], places int[], operation text, old text[], new text[]) RETURNS text
LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
  at tid;
  cells text[];
  lacks int[] := nullif(array_positions(places, NULL), '{}');
  old_key bytea := wanted_key(old, key);
  new_key bytea;
BEGIN
  IF operation = 'T' THEN
    DELETE FROM plan_wanted w WHERE w.table_id = id;
    RETURN NULL;
  ELSIF operation = 'I' THEN
    cells := new;
  ELSE
    SELECT w.ctid, w.cells, w.lacks INTO at, cells, lacks FROM plan_wanted w WHERE w.table_id = id AND w.key = old_key LIMIT 1;
    IF NOT FOUND THEN
      RETURN 'the agent had added or changed';
    END IF;
    FOR place IN 1 .. cardinality(places) LOOP
      CONTINUE WHEN places[place] IS NULL OR (operation = 'U' AND old[place] IS NOT DISTINCT FROM new[place]);
      IF cells[place] IS DISTINCT FROM old[place] THEN
        RETURN 'the agent had changed';
      END IF;
      cells[place] := new[place];
    END LOOP;
    DELETE FROM plan_wanted WHERE ctid = at;
  END IF;
  IF operation <> 'D' THEN
    new_key := wanted_key(cells, key);
    IF key IS NOT NULL AND EXISTS (SELECT FROM plan_wanted w WHERE w.table_id = id AND w.key = new_key) THEN
      RETURN 'the agent had removed';
    END IF;
    INSERT INTO plan_wanted VALUES (id, new_key, cells, lacks);
  END IF;
  RETURN NULL;
END $$;

-- The rows as of the open, and then the changes of the writers that are left out.
CREATE OR REPLACE FUNCTION load_wanted_rows(s session) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  c record;
  problem text;
  is_indexed boolean := false;
BEGIN
  INSERT INTO plan_wanted
  SELECT id, wanted_key(cells, key), cells FROM (
    SELECT r.id, r.key, (unnest(f.images)::text[])[3:] AS cells
    FROM plan_rescue r JOIN baseline_frame f USING (baseline_id, relid) WHERE f.is_copied ORDER BY r.id, f.place) copied;
  FOR c IN
    WITH shapes AS MATERIALIZED (
      SELECT shape.id AS shape_id, cardinality(shape.columns) AS width, places_of(r.stored, shape.columns) AS places, r.id, r.key, r.root, r.stored
      FROM plan_rescue r JOIN shape ON shape.table_name = r.name
    ), changes AS (
      SELECT 0 AS phase, (f.place << 20) + i.n AS n, i.image
      FROM plan_rescue JOIN baseline_frame f USING (baseline_id, relid), unnest(f.images) WITH ORDINALITY AS i (image, n) WHERE NOT f.is_copied
      UNION ALL
      SELECT 1, n, image FROM images_between(s.connector_id, s.from_lsn, s.to_lsn)
      WHERE lsn IN (SELECT lsn FROM kept_transactions(s)) AND EXISTS (SELECT FROM kept_transactions(s))
    )
    SELECT id, key, root, stored, places, cells[1] AS operation,
           pick(old_cells(cells, width), places) AS old, pick(new_cells(cells, width), places) AS new
    FROM changes JOIN shapes ON shape_id = substr(image, 4, 16) COLLATE "C", CAST(image AS text[]) AS parsed (cells) ORDER BY phase, n
  LOOP
    IF NOT is_indexed THEN
      CREATE INDEX ON plan_wanted (key, table_id);
      ANALYZE plan_wanted (key, table_id);
      is_indexed := true;
    END IF;
    problem := replay_change(c.id, c.key, c.places, c.operation, c.old, c.new);
    CONTINUE WHEN problem IS NULL;
    INSERT INTO plan_refusal VALUES ('conflict', c.root, format('a writer that is left out wrote %s, which %s',
      describe_key(jsonb_populate_record(NULL::undo_target, jsonb_build_object('columns', c.stored, 'key', c.key)), coalesce(c.old, c.new)), problem));
  END LOOP;
END $$;

-- A digest cannot be written back. A column that holds none is restored like any other.
CREATE OR REPLACE FUNCTION leave_out_digests(options jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  UPDATE plan_rescue r SET left_out = ARRAY(
    SELECT name FROM unnest(r.digested) AS name
    WHERE EXISTS (SELECT FROM plan_wanted WHERE table_id = r.id AND cells[array_position(r.stored, name)] IS NOT NULL))
  WHERE digested <> '{}';
  INSERT INTO plan_refusal
  SELECT DISTINCT 'sensitive', root, format('column %I was stored only as a digest', unnest(left_out)) FROM plan_rescue
  WHERE (options ->> 'without_sensitive')::boolean IS NOT TRUE;
END $$;

CREATE OR REPLACE FUNCTION rescue_next_step(reason text, s session) RETURNS text LANGUAGE sql STABLE AS $$
  SELECT CASE
    WHEN reason = 'state' AND s.sealed_at IS NOT NULL THEN
      'Use --undo-sql. A baseline is copied where witness.observe.baseline is true, and kept where the change log is not enough.'
    WHEN reason IN ('state', 'expired', 'incomplete') THEN refusal_next_step(reason, s)
    WHEN reason = 'sensitive' THEN 'Pass --without-sensitive to restore every other column, or name other tables with --table.'
    ELSE 'Include the transactions that are left out (rows they wrote and that are still there are kept aside), or name other tables with --table.'
  END
$$;

-- Plans a session's rescue. Like plan_undo, it returns the refusal, or null.
CREATE OR REPLACE FUNCTION plan_rescue(wanted text, options jsonb) RETURNS jsonb LANGUAGE plpgsql SET jit = off SET work_mem = '16MB' AS $$
DECLARE
  s session := find_session(wanted);
  unknown text := (SELECT min(name) FROM jsonb_array_elements_text(nullif(options -> 'tables', 'null')) AS name
                   WHERE name NOT IN (SELECT root FROM baseline_table WHERE baseline_id = baseline_of(s)));
BEGIN
  PERFORM create_plan_tables('{}');
  -- With no target this plans nothing, and lets the undo's text functions be used.
  PERFORM plan_switches();
  INSERT INTO plan_refusal
  SELECT reason, NULL, detail FROM (VALUES
    (s.sealed_at IS NULL, 'state', format('the session is %s', s.state)),
    (s.frames <> 'held', 'expired', 'Frames expired: undo no longer possible'),
    (baseline_of(s) IS NULL, 'state', 'the session has no baseline' || CASE WHEN s.opened_by_time THEN ', which only "observe start", "observe run" and the API copy' ELSE '' END),
    ('incomplete' = ANY (s.flags), 'incomplete', 'the session was sealed before the decoder had passed its close')
  ) AS r (applies, reason, detail) WHERE applies LIMIT 1;
  IF NOT FOUND THEN
    IF unknown IS NOT NULL THEN
      PERFORM fail('not_found', format('The baseline of %s has no table %s.', s.id, unknown), 'The view deedglass.baselines lists its tables.');
    END IF;
    PERFORM plan_rescue_tables(s, options);
    PERFORM refuse_unknown_changes(s);
    PERFORM load_wanted_rows(s);
    PERFORM leave_out_digests(options);
  END IF;
  RETURN (
    SELECT refusal || jsonb_build_object(
      'message', regexp_replace(refusal ->> 'message', '^The undo', 'The rescue'),
      'hint', (SELECT string_agg(DISTINCT rescue_next_step(reason, s), E'\n') FROM unnest(json_texts(refusal -> 'reasons')) AS reason))
    FROM refusal_message(s) AS refusal);
END $$;
