-- Runs on the watched database, in a baseline's snapshot and under its locks. $1 is the tables' oids.
-- It adds what pg_dump prints only inside CREATE TABLE, and a rescue needs apart when just a column was dropped.
WITH RECURSIVE ancestry (relid, ancestor) AS (
  SELECT relid, relid FROM unnest($1::oid[]) AS relid
  UNION
  SELECT relid, inhparent FROM ancestry JOIN pg_inherits ON inhrelid = ancestor
)
SELECT c.oid AS relid, c.relkind = 'p' AS partitioned, depth,
  (SELECT coalesce(jsonb_agg(jsonb_build_object(
            'num', attnum, 'name', attname, 'type', format_type(atttypid, atttypmod), 'not_null', attnotnull,
            'collate_clause', CASE WHEN attcollation <> t.typcollation THEN 'COLLATE ' || attcollation::regcollation END,
            CASE attgenerated WHEN '' THEN 'default_sql' ELSE 'generated_sql' END, pg_get_expr(adbin, adrelid)) ORDER BY attnum), '[]')
   FROM pg_attribute JOIN pg_type t ON t.oid = atttypid LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
   WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped) AS columns,
  (SELECT coalesce(jsonb_agg(jsonb_build_object(
            'catalog', tableoid::int8, 'oid', oid::int8, 'name', conname,
            'statement', format('ALTER TABLE %s ADD CONSTRAINT %I %s;', conrelid::regclass, conname, pg_get_constraintdef(oid))
          ) ORDER BY conname), '[]')
   FROM pg_constraint WHERE conrelid = c.oid AND contype = 'c' AND conislocal) AS checks
FROM (SELECT relid, count(*)::int AS depth FROM ancestry GROUP BY relid) a JOIN pg_class c ON c.oid = a.relid
ORDER BY depth, c.oid::regclass::text COLLATE "C"
