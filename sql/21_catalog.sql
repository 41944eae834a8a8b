-- Reads the documents that watched/probe.sql makes.
CREATE OR REPLACE FUNCTION catalog_tables(catalog_digest text) RETURNS SETOF catalog_table LANGUAGE sql STABLE ROWS 50 AS $$
  SELECT t.* FROM catalog, jsonb_populate_recordset(NULL::catalog_table, body -> 'tables') t WHERE digest = catalog_digest
$$;

CREATE OR REPLACE FUNCTION catalog_columns(columns jsonb)
RETURNS TABLE (num int, name text, type text, version text, generated boolean, identity boolean)
LANGUAGE sql IMMUTABLE AS $$
  SELECT * FROM jsonb_to_recordset(columns) AS c (num int, name text, type text, version text, generated boolean, identity boolean)
$$;

CREATE OR REPLACE FUNCTION catalog_part(catalog_digest text, part text) RETURNS jsonb LANGUAGE sql STABLE AS $$
  SELECT nullif(body -> part, 'null') FROM catalog WHERE digest = catalog_digest
$$;

-- Why a table that should be recorded was not, at the time of one probe. A null table means all of them.
CREATE OR REPLACE FUNCTION catalog_faults(catalog_digest text) RETURNS TABLE (table_name text, detail text, is_new boolean)
LANGUAGE sql STABLE AS $$
  SELECT NULL, CASE WHEN p IS NULL THEN 'the publication does not exist'
                    ELSE 'the publication leaves out some kinds of change' END, false
  FROM catalog_part(catalog_digest, 'publication') p WHERE (p -> 'complete')::boolean IS NOT TRUE
  UNION ALL
  SELECT t.root_name, fault, NOT t.known
  FROM catalog_tables(catalog_digest) t, LATERAL (SELECT CASE
    WHEN NOT t.known THEN CASE WHEN t.hides_rows THEN format('its new partition %s holds rows and is not recorded', t.name) END
    WHEN t.published IS NULL THEN format('%s is not in the publication', t.name)
    WHEN t.filtered THEN format('the publication filters the rows or columns of %s', t.name)
    WHEN NOT t.full_images THEN format('the replica identity of %s is not FULL', t.name)
  END) AS f (fault)
  WHERE t.covered AND NOT t.partitioned AND fault IS NOT NULL
$$;

-- Tables that init covered and that were gone, or no longer the same table, at the time of one probe.
CREATE OR REPLACE FUNCTION catalog_stale(catalog_digest text) RETURNS TABLE (table_name text, detail text)
LANGUAGE sql STABLE AS $$
  SELECT name, format('%s was dropped, recreated, renamed or detached after init', name)
  FROM jsonb_array_elements_text(catalog_part(catalog_digest, 'stale')) AS name
$$;

CREATE OR REPLACE FUNCTION column_layout(columns jsonb) RETURNS text[] LANGUAGE sql IMMUTABLE AS $$
  SELECT ARRAY(SELECT ROW(num, name, type, generated)::text FROM catalog_columns(columns))
$$;

-- ALTER COLUMN TYPE … USING logs no row. It alone changes both a column's catalog row and the table's file.
CREATE OR REPLACE FUNCTION was_rewritten(before catalog_table, after catalog_table) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
  SELECT before.filenode <> after.filenode AND EXISTS (
    SELECT FROM catalog_columns(before.columns) b JOIN catalog_columns(after.columns) a USING (num) WHERE a.version <> b.version)
$$;

-- What happened between two probes that the change log cannot show.
CREATE OR REPLACE FUNCTION catalog_changes(before text, after text) RETURNS TABLE (flag text, table_name text, detail text)
LANGUAGE sql STABLE AS $$
  SELECT 'coverage', NULL, 'the publication was altered, dropped or recreated'
  WHERE catalog_part(before, 'publication') IS DISTINCT FROM catalog_part(after, 'publication')
  UNION ALL
  SELECT f.flag, coalesce(b.root_name, a.root_name), coalesce(b.name, a.name) || ' ' || f.what
  FROM catalog_tables(before) b FULL JOIN catalog_tables(after) a USING (relid),
  LATERAL (VALUES
    ('ddl', CASE
      WHEN a.relid IS NULL THEN CASE WHEN b.covered THEN 'was dropped' END
      WHEN b.relid IS NULL THEN CASE WHEN a.covered AND a.root <> a.relid THEN 'was added as a partition' END
      WHEN NOT b.covered OR a = b THEN NULL
      WHEN a.name <> b.name THEN 'was renamed to ' || a.name
      WHEN a.attachment IS DISTINCT FROM b.attachment THEN 'was detached or attached'
      WHEN a.columns_ever <> b.columns_ever OR column_layout(a.columns) <> column_layout(b.columns)
        THEN 'had columns added, dropped, renamed or retyped'
      WHEN was_rewritten(b, a) THEN 'was rewritten, which changes values without logging them'
      WHEN a.types IS DISTINCT FROM b.types THEN 'uses a type that was altered'
      WHEN a.version <> b.version THEN 'was renamed and renamed back, or changed owner'
      WHEN a.schema_version <> b.schema_version THEN 'is in a schema that was altered, and wal2json misses writes under another name'
    END),
    ('coverage', CASE
      WHEN a.relid IS NULL OR a.partitioned THEN NULL
      WHEN b.covered IS NOT TRUE THEN CASE WHEN a.covered AND a.known THEN 'was recorded for only part of the window' END
      WHEN NOT a.covered THEN 'stopped being watched'
      WHEN a.published <> b.published THEN 'left the publication for a time'
    END)
  ) AS f (flag, what)
  WHERE f.what IS NOT NULL
$$;
