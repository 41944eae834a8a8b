-- Runs on the watched database, as init's role. The tables that $1 names, their partitions and their children,
-- with all that init checks and changes. $2 is the publication.
WITH RECURSIVE wanted AS (
  SELECT * FROM jsonb_to_recordset($1::text::jsonb) AS w (schema text, "table" text)
), chosen (relid) AS (
  SELECT c.oid FROM wanted w JOIN pg_namespace n ON n.nspname = w.schema JOIN pg_class c ON c.relnamespace = n.oid
  WHERE CASE WHEN w."table" IS NOT NULL THEN c.relname = w."table"
    ELSE c.relkind IN ('r', 'p') AND c.relpersistence = 'p' AND NOT c.relispartition
      AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e') END
  UNION
  SELECT inhrelid FROM chosen JOIN pg_inherits ON inhparent = relid
), lineage (relid, ancestor) AS (
  SELECT relid, relid FROM chosen
  UNION
  SELECT relid, inhparent FROM lineage JOIN pg_inherits ON inhrelid = ancestor
), published AS (
  -- The other publications that send a table's updates or deletes, whether by name, by schema or with all tables.
  SELECT l.relid, p.pubname, bool_or(to_jsonb(r) ->> 'prattrs' IS NOT NULL) AS lists_columns,
         bool_or(to_jsonb(p) ->> 'pubgencols' = 'n') AS skips_generated
  FROM lineage l
  JOIN pg_class a ON a.oid = l.ancestor AND (a.oid = l.relid OR a.relkind = 'p')
  JOIN pg_publication p ON p.pubname <> $2 AND (p.pubupdate OR p.pubdelete)
  LEFT JOIN pg_publication_rel r ON r.prpubid = p.oid AND r.prrelid = a.oid
  WHERE p.puballtables OR r.oid IS NOT NULL OR EXISTS (
    SELECT FROM pg_depend member JOIN pg_depend schema USING (classid, objid)
    WHERE member.refclassid = 'pg_publication'::regclass AND member.refobjid = p.oid
      AND schema.refclassid = 'pg_namespace'::regclass AND schema.refobjid = a.relnamespace)
  GROUP BY 1, 2
), lineages AS (
  SELECT relid, array_agg(ancestor::regclass::text) AS lineage FROM lineage GROUP BY relid
)
SELECT c.oid AS relid, n.nspname::text AS schema_name, c.relname::text AS table_name, c.oid::regclass::text AS name,
  coalesce(pg_partition_root(c.oid), c.oid::regclass)::text AS root, lineage, c.relkind::text AS kind,
  c.relpersistence = 'p' AND c.oid >= 16384 AS is_logged, c.relowner::regrole::text AS owner,
  pg_has_role(c.relowner, 'USAGE') AS is_ours, c.relpages::float8 * current_setting('block_size')::int AS bytes,
  coalesce(a.columns, '{}') AS columns, coalesce(a.generated, '{}') AS generated, coalesce(a.virtual, '{}') AS virtual,
  ARRAY(SELECT attname::text FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey)
        WHERE indrelid = c.oid AND indisprimary) AS key,
  CASE WHEN c.relkind = 'r' THEN CASE c.relreplident WHEN 'f' THEN 'FULL' WHEN 'n' THEN 'NOTHING' WHEN 'd' THEN 'DEFAULT'
    ELSE coalesce((SELECT 'USING INDEX ' || quote_ident(relname) FROM pg_index JOIN pg_class ON oid = indexrelid
                   WHERE indrelid = c.oid AND indisreplident), 'NOTHING') END END AS original_identity,
  (SELECT CASE WHEN coalesce(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') IS NULL THEN 'whole' ELSE 'filtered' END
   FROM pg_publication_rel r JOIN pg_publication p ON p.oid = r.prpubid WHERE r.prrelid = c.oid AND p.pubname = $2) AS published,
  (SELECT coalesce(jsonb_agg(jsonb_build_object('name', quote_ident(pubname), 'lists_columns', lists_columns,
                                                'skips_generated', skips_generated)), '[]')
   FROM published WHERE relid = c.oid) AS other_publications
FROM lineages JOIN pg_class c ON c.oid = relid JOIN pg_namespace n ON n.oid = c.relnamespace,
LATERAL (
  SELECT array_agg(attname::text ORDER BY attnum) AS columns,
         array_agg(attname::text ORDER BY attnum) FILTER (WHERE attgenerated <> '') AS generated,
         array_agg(attname::text ORDER BY attnum) FILTER (WHERE attgenerated = 'v') AS virtual
  FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
) a
ORDER BY c.oid::regclass::text COLLATE "C"
