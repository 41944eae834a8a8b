-- Takes over the tables that init is about to cover, before it changes any of them, so that the original
-- replica identities are known whatever happens next. `facts` has the connector's own columns.
CREATE OR REPLACE FUNCTION register_connector(facts jsonb, tables jsonb, new_settings jsonb, new_digest text) RETURNS int
LANGUAGE plpgsql AS $$
DECLARE
  c connector := jsonb_populate_record(NULL::connector, facts);
BEGIN
  INSERT INTO connector (name, plugin, system_id, database, slot, publication, settings)
  VALUES (c.name, c.plugin, c.system_id, c.database, c.slot, c.publication, '{}')
  ON CONFLICT (name) WHERE removed_at IS NULL DO UPDATE SET settings = '{}', plugin = excluded.plugin,
    -- Until the slot has the new plugin too, a decoder would take it for lost.
    initialised_tables = CASE WHEN connector.plugin = excluded.plugin THEN connector.initialised_tables END
  RETURNING id INTO c.id;
  UPDATE watched_table SET covered = false WHERE connector_id = c.id;
  INSERT INTO watched_table AS w (connector_id, relid, schema_name, table_name, name, root, lineage, columns, generated, key, original_identity)
  SELECT c.id, t.relid, t.schema_name, t.table_name, t.name, t.root, t.lineage, t.columns, t.generated, t.key, coalesce((
    -- Another connector on the same table may be why it is FULL now.
    SELECT o.original_identity FROM watched_table o JOIN connector oc ON oc.id = o.connector_id
    WHERE (oc.system_id, oc.database, o.relid) = (c.system_id, c.database, t.relid) AND o.covered AND t.original_identity = 'FULL'
    ORDER BY oc.id LIMIT 1), t.original_identity)
  FROM jsonb_populate_recordset(NULL::watched_table, tables) t
  ON CONFLICT (connector_id, relid) DO UPDATE
  SET (schema_name, table_name, name, root, lineage, columns, generated, key, covered) =
      (excluded.schema_name, excluded.table_name, excluded.name, excluded.root, excluded.lineage, excluded.columns, excluded.generated,
       excluded.key, true),
      original_identity = CASE excluded.original_identity WHEN 'FULL' THEN w.original_identity ELSE excluded.original_identity END;
  PERFORM apply_settings(c.id, new_settings, new_digest);
  RETURN c.id;
END $$;

-- Init's last step. A connector that had a position keeps it: a new slot that starts later shows as a gap.
CREATE OR REPLACE FUNCTION finish_init(id int, slot_lsn pg_lsn) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO progress (connector_id, lsn) VALUES (id, slot_lsn) ON CONFLICT DO NOTHING;
  UPDATE gap SET to_lsn = slot_lsn WHERE connector_id = id AND to_lsn IS NULL AND from_lsn < slot_lsn;
  IF FOUND THEN
    UPDATE progress SET lsn = slot_lsn WHERE connector_id = id;
  END IF;
  UPDATE connector c SET initialised_tables = settings #> '{witness,watched_tables}',
    initialised_attribution = settings #> '{witness,attribution}' WHERE c.id = $1;
  PERFORM wake_decoder(id);
END $$;

-- Ends a connector and keeps its records. Its unsealed sessions are sealed with what has been stored.
CREATE OR REPLACE FUNCTION retire_connector(id int, actor text, tables_restored boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  decoded pg_lsn := (SELECT lsn FROM progress WHERE connector_id = id);
BEGIN
  PERFORM stop_session(s.id, actor, NULL) FROM session s WHERE s.connector_id = $1 AND s.state = 'open';
  PERFORM settle_sessions(id);
  PERFORM seal_session(lock_session(s.id), decoded, false) FROM session s WHERE s.connector_id = $1 AND s.state = 'closing';
  UPDATE watched_table SET covered = false WHERE connector_id = id AND tables_restored;
  UPDATE connector c SET removed_at = clock_timestamp(), revision = revision + 1 WHERE c.id = $1;
  PERFORM wake_decoder(id);
END $$;
