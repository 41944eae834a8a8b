-- Whether the undo may delete and insert rows of a target that it would otherwise only update.
CREATE OR REPLACE FUNCTION may_rewrite(t undo_target) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN t.updates > 0 AND (t.method <> 'in_place' OR t.may_fall_back);

-- The statements the undo may run, by the event bits of pg_trigger.tgtype and the event codes of pg_rewrite.
CREATE OR REPLACE FUNCTION target_events(t undo_target) RETURNS TABLE (event text, trigger_bit int, rule_code text, columns text[])
LANGUAGE sql IMMUTABLE AS $$
  SELECT 'insert', 4, '3', NULL::text[] WHERE t.inserts > 0 OR may_rewrite(t)
  UNION ALL SELECT 'delete', 8, '4', NULL WHERE t.deletes > 0 OR may_rewrite(t)
  UNION ALL SELECT 'update', 16, '2', CASE WHEN may_rewrite(t) THEN t.columns ELSE pick(t.columns, t.written) END WHERE t.written <> '{}'
  UNION ALL SELECT 'update', 16, '2', ARRAY[t.spare_column] WHERE t.spare_column IS NOT NULL
$$;

-- Everything that would fire or filter during the undo, and nothing else, with the lock that silencing it takes.
CREATE OR REPLACE FUNCTION plan_switches() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  CREATE TEMP TABLE plan_switch ON COMMIT DROP AS
  WITH statements AS (
    SELECT (t.current).relid, e.trigger_bit, e.rule_code, e.columns FROM plan_target t, target_events(t) e
    UNION
    -- A foreign key's action runs a statement on its table even when it finds no row there.
    SELECT f.child, CASE WHEN is_delete THEN 8 ELSE 16 END, CASE WHEN is_delete THEN '4' ELSE '2' END,
           CASE WHEN NOT is_delete THEN referring_columns(f.pairs) END
    FROM plan_target t, inbound_keys(t) f, target_events(t) e, LATERAL (SELECT e.event = 'delete' AND f.on_delete = 'c') AS d (is_delete)
    WHERE CASE e.event WHEN 'delete' THEN f.on_delete IN ('c', 'n', 'd')
                       WHEN 'update' THEN f.on_update IN ('c', 'n', 'd') AND pick(t.columns, f.referenced) && e.columns END
  ), firings AS (
    SELECT relid, 0 AS row_bit, trigger_bit, columns FROM statements
    UNION SELECT unnest(t.leaves), 1, e.trigger_bit, e.columns FROM plan_target t, target_events(t) e
  ), switches AS (
    SELECT c.current, 'TRIGGER' AS kind, g.name, g.always, 'SHARE ROW EXCLUSIVE' AS lock
    FROM firings f JOIN plan_catalog c USING (relid),
         jsonb_to_recordset((c.current).triggers) AS g (name text, type int, always boolean, columns text[])
    WHERE g.type & 1 = f.row_bit AND g.type & f.trigger_bit <> 0 AND (f.columns IS NULL OR g.columns = '{}'
      OR g.columns && (f.columns || ARRAY(SELECT name FROM catalog_columns((c.current).columns) WHERE generated)))
    UNION ALL
    SELECT c.current, 'RULE', r.name, r.always, 'ACCESS EXCLUSIVE'
    FROM statements s JOIN plan_catalog c USING (relid), jsonb_to_recordset((c.current).rules) AS r (name text, event text, always boolean)
    WHERE r.event = s.rule_code
  )
  SELECT (current).relid, (current).name AS table_name, lock, format('%s %s', lower(kind), ident(name)) AS what,
         format('DISABLE %s %s', kind, ident(name)) AS turn_off,
         format('ENABLE %s%s %s', CASE WHEN always THEN 'ALWAYS ' END, kind, ident(name)) AS turn_on
  FROM switches
  UNION
  SELECT (current).relid, name, 'ACCESS EXCLUSIVE', 'forced row security', 'NO FORCE ROW LEVEL SECURITY', 'FORCE ROW LEVEL SECURITY'
  FROM plan_target WHERE (current).forces_row_security;
END $$;

-- The foreign keys that the last resort drops and adds again.
CREATE OR REPLACE FUNCTION keys_to_drop() RETURNS TABLE (name text, child_name text, parent_name text) LANGUAGE sql AS $$
  SELECT f.name, f.child_name, min(t.name) FROM plan_target t, inbound_keys(t) f WHERE t.may_fall_back AND f.acts GROUP BY 1, 2 ORDER BY 2, 1
$$;

-- The locks that block more than the undo's own rows.
CREATE OR REPLACE FUNCTION undo_locks() RETURNS SETOF text LANGUAGE sql AS $$
  (SELECT format('%s on %s (blocks %s), to silence %s', lock, table_name,
                 CASE lock WHEN 'ACCESS EXCLUSIVE' THEN 'reads and writes' ELSE 'writes' END, string_agg(what, ', ' ORDER BY what))
   FROM plan_switch GROUP BY table_name, lock ORDER BY table_name, lock)
  UNION ALL
  SELECT format('ACCESS EXCLUSIVE on %s and %s (blocks reads and writes), only if no gentler way works, to drop and add again foreign key %s',
                parent_name, child_name, ident(name))
  FROM keys_to_drop()
$$;
