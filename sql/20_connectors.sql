-- The named connector, or the only one when no name is given.
CREATE OR REPLACE FUNCTION find_connector(wanted text) RETURNS connector LANGUAGE plpgsql STABLE AS $$
DECLARE
  names text[] := ARRAY(SELECT name FROM connector WHERE removed_at IS NULL ORDER BY name);
  match connector;
BEGIN
  IF names = '{}' THEN
    PERFORM fail('not_found', 'There is no connector.', 'Run "deedglass connector postgres init --name NAME --url URL".');
  ELSIF wanted IS NULL AND cardinality(names) > 1 THEN
    PERFORM fail('usage', 'There are several connectors.', format('Name one with --connector: %s.', array_to_string(names, ', ')));
  END IF;
  SELECT * INTO match FROM connector WHERE name = coalesce(wanted, names[1]) AND removed_at IS NULL;
  IF NOT FOUND THEN
    PERFORM fail('not_found', format('There is no connector named %s.', to_json(wanted)),
                 format('Use one of: %s.', array_to_string(names, ', ')));
  END IF;
  RETURN match;
END $$;

CREATE OR REPLACE FUNCTION setting_interval(settings jsonb, VARIADIC path text[]) RETURNS interval LANGUAGE sql IMMUTABLE
RETURN make_interval(secs => (settings #>> path)::float8);

CREATE OR REPLACE FUNCTION init_command(connector_name text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN '"deedglass connector postgres init --name ' || connector_name || ' --url URL"';

-- Asks whoever runs the connector's decoder to probe, and to seal what is due.
CREATE OR REPLACE FUNCTION wake_decoder(connector_id int) RETURNS void LANGUAGE sql
RETURN pg_notify('deedglass_wake', connector_id::text);

CREATE OR REPLACE FUNCTION sensitive_columns(settings jsonb) RETURNS TABLE (table_name text, column_name text)
LANGUAGE sql STABLE AS $$
  SELECT format('%I.%I', c ->> 'schema', c ->> 'table'), c ->> 'column'
  FROM jsonb_array_elements(settings #> '{witness,sensitive_columns}') AS c
$$;

-- Puts a connector's file in force. A changed table list is stored too, and makes `start` ask for init.
CREATE OR REPLACE FUNCTION apply_settings(id int, new_settings jsonb, new_digest text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  c connector;
  unknown text;
BEGIN
  SELECT * INTO STRICT c FROM connector WHERE connector.id = apply_settings.id FOR NO KEY UPDATE;
  -- Only added names are checked, so that a column the agent dropped cannot block an edit made for its undo.
  SELECT string_agg(format('%s.%I', s.table_name, s.column_name), ', ') INTO unknown
  FROM (SELECT * FROM sensitive_columns(new_settings) EXCEPT SELECT * FROM sensitive_columns(c.settings)) s
  WHERE NOT EXISTS (
    SELECT FROM watched_table w
    WHERE w.connector_id = c.id AND w.covered AND s.table_name = ANY (w.lineage) AND s.column_name = ANY (w.columns));
  IF unknown IS NOT NULL THEN
    PERFORM fail('usage', format('witness.sensitive_columns of %s names no column of a watched table: %s.', c.name, unknown),
                 format('Correct the name or, if the column or its table is new, run %s.', init_command(c.name)));
  END IF;
  UPDATE watched_table w
  SET sensitive = ARRAY(SELECT column_name FROM sensitive_columns(new_settings) s WHERE s.table_name = ANY (w.lineage))
  WHERE w.connector_id = c.id AND w.covered;
  UPDATE connector SET settings = new_settings, file_digest = new_digest, revision = revision + 1 WHERE connector.id = c.id;
  PERFORM wake_decoder(c.id);
END $$;
