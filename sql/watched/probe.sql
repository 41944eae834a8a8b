-- Runs on the watched database, as a role with no rights on any table. It reads raw catalogs only, because
-- the catalog's views and pg_get_* functions wait behind table locks.
-- $1 the tables init knows, $2 publication, $3 slot, $4 digests the store holds already, $5 definition.sql
WITH RECURSIVE fence AS MATERIALIZED (
  SELECT clock_timestamp() AS at, pg_logical_emit_message(true, 'deedglass', 'fence') AS lsn
), known AS (
  SELECT * FROM jsonb_to_recordset($1::text::jsonb) AS k (relid oid, name text, root text, covered boolean)
), publication AS (
  SELECT oid, xmin::text AS version,
         pubinsert AND pubupdate AND pubdelete AND pubtruncate AND NOT pubviaroot AS complete
  FROM pg_publication WHERE pubname = $2
), tops (relid, covered, known) AS (
  SELECT relid, covered, true FROM known
  UNION ALL
  -- A foreign key's action fires its table's statement triggers, watched or not.
  SELECT conrelid, false, false FROM pg_constraint
  WHERE contype = 'f' AND confrelid IN (SELECT relid FROM known) AND (confupdtype, confdeltype) <> ('a', 'a')
), descent (rel, member) AS (
  SELECT relid, relid FROM tops
  UNION
  SELECT d.rel, i.inhrelid FROM descent d
  JOIN pg_inherits i ON i.inhparent = d.member
  JOIN pg_class child ON child.oid = i.inhrelid AND child.relispartition
), trees AS (
  SELECT rel, array_agg(member) AS tree FROM descent GROUP BY rel
), members AS (
  SELECT d.member AS rel, bool_or(k.covered) AS covered, bool_or(k.known AND d.member = d.rel) AS known
  FROM descent d JOIN tops k ON k.relid = d.rel GROUP BY d.member
), user_types (rel, type) AS (
  SELECT rel, a.atttypid FROM members JOIN pg_attribute a ON a.attrelid = rel AND a.atttypid >= 16384
  UNION
  SELECT u.rel, inner_type FROM user_types u JOIN pg_type t ON t.oid = u.type,
  LATERAL (
    SELECT t.typelem UNION ALL SELECT t.typbasetype
    UNION ALL SELECT rngsubtype FROM pg_range WHERE rngtypid = t.oid OR rngmultitypid = t.oid
    UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid
  ) AS inside (inner_type)
  WHERE inner_type >= 16384
), type_versions AS (
  -- A JSON list, which an enum's new label only adds to.
  SELECT rel, jsonb_agg(left(md5(part), 12) ORDER BY part COLLATE "C")::text AS types
  FROM user_types, LATERAL (
    SELECT concat_ws(' ', oid, xmin, enumlabel) FROM pg_enum WHERE enumtypid = type
    UNION ALL
    SELECT concat_ws(' ', type, string_agg(concat_ws(':', attname, atttypid, atttypmod), ' ' ORDER BY attnum))
    FROM pg_attribute a JOIN pg_type t ON t.typrelid = a.attrelid WHERE t.oid = type
  ) AS parts (part) GROUP BY rel
), foreign_keys AS (
  SELECT f.confrelid AS rel, jsonb_agg(jsonb_build_object(
    'name', f.conname, 'child', f.conrelid, 'child_name', f.conrelid::regclass::text, 'inherited', f.conparentid <> 0,
    'child_is_partitioned', (SELECT relkind = 'p' FROM pg_class WHERE oid = f.conrelid),
    'on_update', f.confupdtype, 'on_delete', f.confdeltype,
    'pairs', (
      SELECT jsonb_agg(jsonb_build_object('parent', p.attname, 'child', c.attname,
                                          'equals', regexp_replace(op::regoperator::text, '\(.*', '')) ORDER BY n)
      FROM unnest(f.confkey, f.conkey, f.conpfeqop) WITH ORDINALITY AS k (parent_num, child_num, op, n)
      JOIN pg_attribute p ON p.attrelid = f.confrelid AND p.attnum = parent_num
      JOIN pg_attribute c ON c.attrelid = f.conrelid AND c.attnum = child_num)
  ) ORDER BY f.conrelid, f.conname) AS inbound
  FROM pg_constraint f WHERE f.contype = 'f' AND f.confrelid IN (SELECT rel FROM members) GROUP BY f.confrelid
), tables AS (
  SELECT c.oid AS relid, c.oid::regclass::text AS name, m.covered,
    m.known, root::oid, root::text AS root_name,
    c.relkind = 'p' AS partitioned, c.relfilenode AS filenode, c.relreplident = 'f' AS full_images,
    c.relrowsecurity AND c.relforcerowsecurity AS forces_row_security,
    (SELECT xmin::text FROM pg_type WHERE oid = c.reltype) AS version,
    (SELECT string_agg(xmin::text, ' ' ORDER BY inhseqno) FROM pg_inherits WHERE inhrelid = c.oid) AS attachment,
    (SELECT xmin::text FROM pg_namespace WHERE oid = c.relnamespace
       AND (SELECT plugin FROM pg_replication_slots WHERE slot_name = $3) = 'wal2json') AS schema_version,
    r.oid AS published,
    coalesce(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') IS NOT NULL AS filtered,
    -- An unpublished partition hides nothing while it is empty. Its size cannot be read under someone's lock.
    CASE WHEN r.oid IS NOT NULL OR c.relkind = 'p' OR NOT m.covered THEN false
         WHEN c.relkind <> 'r' OR c.oid IN (SELECT relation FROM pg_locks WHERE mode = 'AccessExclusiveLock') THEN true
         ELSE pg_relation_size(c.oid) > 0 END AS hides_rows,
    c.relnatts AS columns_ever, v.types, coalesce(f.inbound, '[]') AS inbound,
    (SELECT jsonb_agg(jsonb_build_object('num', attnum, 'name', attname, 'type', format_type(atttypid, atttypmod),
              'version', xmin::text, 'generated', attgenerated <> '', 'identity', attidentity = 'a') ORDER BY attnum)
     FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped) AS columns,
    (SELECT coalesce(jsonb_agg(jsonb_build_object(
              'immediate', i.indimmediate, 'is_key', i.indisunique AND i.indisvalid AND i.indpred IS NULL AND k.fit_for_key,
              'plain', NOT i.indisexclusion AND i.indexprs IS NULL, 'partial', i.indpred IS NOT NULL,
              'columns', k.names, 'equals', k.equals,
              'reads', ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND (attnum = ANY (i.indkey)
                OR attnum IN (SELECT refobjsubid FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = i.indexrelid))
                ORDER BY attnum)
            ) ORDER BY i.indisprimary DESC, i.indimmediate DESC, k.names), '[]')
     FROM pg_index i, LATERAL (
       SELECT array_agg(a.attname ORDER BY n) AS names, array_agg(o.equals ORDER BY n) AS equals,
              bool_and(coalesce(a.attnotnull AND a.attgenerated = '' AND o.equals IS NOT NULL, false)) AS fit_for_key
       FROM generate_series(0, i.indnkeyatts - 1) AS n
       LEFT JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = i.indkey[n]
       LEFT JOIN LATERAL (
         SELECT regexp_replace(amopopr::regoperator::text, '\(.*', '') AS equals FROM pg_opclass class JOIN pg_amop
           ON amopfamily = opcfamily AND amoplefttype = opcintype AND amoprighttype = opcintype AND amopstrategy = 3
         WHERE class.oid = i.indclass[n] AND opcmethod = 403) AS o ON true) AS k
     WHERE i.indrelid = c.oid AND (i.indisunique OR i.indisexclusion)) AS uniques,
    (SELECT coalesce(jsonb_agg(jsonb_build_object('name', tgname, 'type', tgtype, 'always', tgenabled = 'A',
              'columns', ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum = ANY (tgattr))
            ) ORDER BY tgname), '[]')
     FROM pg_trigger WHERE tgrelid = c.oid AND tgenabled IN ('O', 'A')
       AND tgfoid::regproc::text !~ '^deedglass_\w+_stamps\.stamp$' -- An undo lets the stamp trigger fire.
       AND (tgconstraint = 0 OR (SELECT contype FROM pg_constraint WHERE oid = tgconstraint) = 't')) AS triggers,
    (SELECT coalesce(jsonb_agg(jsonb_build_object('name', rulename, 'event', ev_type, 'always', ev_enabled = 'A')
              ORDER BY rulename), '[]')
     FROM pg_rewrite WHERE ev_class = c.oid AND ev_enabled IN ('O', 'A')) AS rules,
    (/* definition.sql */) AS definition
  FROM members m
  JOIN pg_class c ON c.oid = m.rel
  CROSS JOIN coalesce(pg_partition_root(c.oid), c.oid::regclass) AS root
  LEFT JOIN trees USING (rel)
  LEFT JOIN type_versions v USING (rel)
  LEFT JOIN foreign_keys f USING (rel)
  LEFT JOIN pg_publication_rel r ON r.prrelid = c.oid AND r.prpubid = (SELECT oid FROM publication)
), documents AS MATERIALIZED (
  SELECT jsonb_build_object(
    'publication', (SELECT to_jsonb(publication) FROM publication),
    'tables', (SELECT coalesce(jsonb_agg(tables ORDER BY relid), '[]') FROM tables),
    'definition_query', $5::text,
    -- Dropping an old partition is routine and hides nothing afterwards.
    'stale', ARRAY(
      SELECT k.name FROM known k LEFT JOIN tables t USING (relid)
      WHERE k.covered AND coalesce((t.name, t.root_name) <> (k.name, k.root), k.name = k.root) ORDER BY 1)
  )::text AS catalog, (
    SELECT coalesce(jsonb_agg(c.oid::regclass::text ORDER BY c.oid DESC), '[]')
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind = 'r' AND n.nspname !~ '^(pg_|information_schema$|deedglass)'
      AND c.oid NOT IN (SELECT relid FROM tables WHERE covered AND published IS NOT NULL)
  )::text AS unwatched
)
SELECT jsonb_build_object(
  'at', fence.at, 'lsn', fence.lsn, 'snapshot', pg_current_snapshot(), 'server_started', pg_postmaster_start_time(),
  'catalog', md5(catalog), 'unwatched', md5(unwatched),
  'documents', (SELECT jsonb_object_agg(md5(body), body) FROM unnest(ARRAY[catalog, unwatched]) AS body
                WHERE md5(body) <> ALL ($4::text[])),
  'slot_works', slot.wal_status <> 'lost' AND slot.restart_lsn IS NOT NULL,
  'retained_wal', fence.lsn - slot.restart_lsn
)::text AS probe
FROM fence CROSS JOIN documents LEFT JOIN (
  -- While init changes the plugin, a temporary copy holds the slot's position.
  SELECT * FROM pg_replication_slots WHERE slot_name = $3 OR slot_name = 'copy_' || $3 AND temporary ORDER BY restart_lsn LIMIT 1
) slot ON true
