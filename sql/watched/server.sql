-- Runs as init's role, on the watched database and on the store's server. $1 is the slot and $2 the publication.
SELECT jsonb_build_object(
  'major', current_setting('server_version_num')::int / 10000,
  'systemId', (SELECT system_identifier::text FROM pg_control_system()),
  'isStandby', pg_is_in_recovery(),
  'lsn', CASE WHEN NOT pg_is_in_recovery() THEN pg_current_wal_insert_lsn() END,
  'database', current_database(),
  'encoding', current_setting('server_encoding'),
  'settings', (
    SELECT jsonb_object_agg(name, setting) FROM pg_settings WHERE name IN ('wal_level', 'max_slot_wal_keep_size',
      'max_replication_slots', 'max_wal_senders', 'listen_addresses', 'synchronous_standby_names', 'output_plugin_libraries')),
  'role', (
    SELECT jsonb_build_object('name', quote_ident(rolname), 'isSuperuser', rolsuper, 'createsRoles', rolsuper OR rolcreaterole,
      'createsDatabases', rolsuper OR rolcreatedb, 'replicates', rolsuper OR rolreplication,
      'createsHere', has_database_privilege(current_database(), 'CREATE'),
      -- Amazon RDS hands out replication through this role instead of the attribute.
      'hasRdsReplication', coalesce(pg_has_role(to_regrole('rds_replication'), 'MEMBER'), false))
    FROM pg_roles WHERE rolname = current_user),
  'roles', (
    SELECT coalesce(jsonb_object_agg(rolname, jsonb_build_object('memberOf', ARRAY(
      SELECT roleid::regrole::text FROM pg_auth_members WHERE member = r.oid), 'isOurs', pg_has_role(r.oid, 'USAGE'),
      'canGrant', current_setting('server_version_num')::int < 160000 OR pg_has_role(r.oid, 'MEMBER WITH ADMIN OPTION'))), '{}')
    FROM pg_roles r WHERE rolname LIKE 'deedglass\_%'),
  'storeOwner', (SELECT datdba::regrole::text FROM pg_database WHERE datname = 'deedglass'),
  'schemaOwner', (SELECT nspowner::regrole::text FROM pg_namespace WHERE nspname = 'deedglass'),
  'slotCount', (SELECT count(*) FROM pg_replication_slots),
  'slot', (
    SELECT jsonb_build_object('database', database, 'plugin', plugin, 'lsn', confirmed_flush_lsn,
                              'isLost', wal_status = 'lost' OR restart_lsn IS NULL)
    FROM pg_replication_slots WHERE slot_name = $1),
  'publication', (
    SELECT jsonb_build_object(
      'isComplete', pubinsert AND pubupdate AND pubdelete AND pubtruncate AND NOT pubviaroot
                    AND to_jsonb(p) ->> 'pubgencols' IS DISTINCT FROM 'n',
      'owner', pubowner::regrole::text, 'isOurs', pg_has_role(pubowner, 'USAGE'),
      'tables', ARRAY(SELECT prrelid::regclass::text FROM pg_publication_rel WHERE prpubid = p.oid))
    FROM pg_publication p WHERE pubname = $2))
