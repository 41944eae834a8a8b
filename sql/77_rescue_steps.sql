-- The steps of a rescue script's one block. No probe can see a table that is gone or was created again, so these
-- decide from the live catalog, and their text is the same for every session. `step` names what an error stopped.

CREATE OR REPLACE FUNCTION rescue_takes_tables() RETURNS text LANGUAGE sql IMMUTABLE RETURN $sql$
-- Lock the tables that are there, give back old names, and stop if this has run before.
step := 'keep rows aside (an admin can run: CREATE SCHEMA deedglass_rescue AUTHORIZATION ' || quote_ident(current_user) || ')';
IF to_regnamespace('deedglass_rescue') IS NULL THEN CREATE SCHEMA deedglass_rescue; END IF;
IF to_regclass('deedglass_rescue.rescued') IS NULL THEN
  CREATE TABLE deedglass_rescue.rescued (session text, table_name text, relid oid, rows_inserted bigint, rows_kept bigint, kept_in text, at timestamptz);
END IF;
LOCK TABLE deedglass_rescue.rescued IN EXCLUSIVE MODE;
FOR t IN SELECT *, parse_ident(name) AS parts FROM rescue_tables ORDER BY id LOOP
  step := 'take ' || t.name;
  IF to_regclass(t.name) IS NULL AND to_regclass(t.renamed_to) = t.was THEN
    IF t.parts[2] <> (parse_ident(t.renamed_to))[2] THEN EXECUTE format('ALTER TABLE %s RENAME TO %I', t.was::regclass, t.parts[2]); END IF;
    EXECUTE format('ALTER TABLE %s SET SCHEMA %I', t.was::regclass, t.parts[1]);
  END IF;
  CONTINUE WHEN to_regclass(t.name) IS NULL;
  EXECUTE format('LOCK TABLE ONLY %s IN ACCESS EXCLUSIVE MODE', t.name);
  IF EXISTS (SELECT FROM deedglass_rescue.rescued r WHERE r.session = session_id AND r.relid = to_regclass(t.name)) THEN
    RAISE integrity_constraint_violation USING MESSAGE = 'this session has been rescued already (see deedglass_rescue.rescued)';
  END IF;
  FOR c IN SELECT * FROM rescue_columns WHERE table_id = t.id AND renamed_to IS NOT NULL AND to_regclass(t.name) = t.was LOOP
    IF ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = t.was AND attname IN (c.name, c.renamed_to)) = ARRAY[c.renamed_to] THEN
      EXECUTE format('ALTER TABLE %s RENAME %I TO %I', t.name, c.renamed_to, c.name);
    END IF;
  END LOOP;
END LOOP;$sql$;

-- Runs twice: before the rows, when whatever fails is left for later, and after them.
CREATE OR REPLACE FUNCTION rescue_creator() RETURNS text LANGUAGE sql IMMUTABLE RETURN $sql$
-- Creates whatever is missing. What a table cannot do without stops the rescue; anything else is a warning.
CREATE PROCEDURE pg_temp.rescue_create(rows_are_in boolean) LANGUAGE plpgsql AS $create$
DECLARE
  d record; needed text[]; outcome text; made record;
BEGIN
  FOR d IN SELECT * FROM rescue_definitions WHERE state IS NULL AND (before_rows OR rows_are_in) ORDER BY n LOOP
    needed := ARRAY(SELECT state FROM rescue_definitions WHERE id = ANY (d.needs) AND state IS NOT NULL);
    outcome := NULL;
    BEGIN
      PERFORM pg_get_object_address(d.object_type, d.object_names, d.object_args) WHERE d.object_type IS NOT NULL;
      IF FOUND THEN outcome := 'present'; END IF;
    EXCEPTION WHEN insufficient_privilege THEN outcome := 'present'; WHEN syntax_error_or_access_rule_violation OR invalid_schema_name THEN NULL;
    END;
    -- Grants, comments and the like come back with their object.
    CONTINUE WHEN d.object_type IS NULL AND NOT 'created' = ANY (needed) AND d.kind NOT IN ('TABLE ATTACH', 'ROW SECURITY');
    IF outcome IS NULL AND (d.statement IS NULL OR 'absent' = ANY (needed)) THEN
      outcome := 'absent';
      IF d.statement IS NOT NULL THEN RAISE WARNING 'Not created: % %, because it needs a table that is not part of this rescue', d.kind, d.name; END IF;
    ELSIF outcome IS NULL THEN
      BEGIN
        EXECUTE d.statement;
        outcome := 'created';
      EXCEPTION WHEN OTHERS THEN
        IF (d.kind, SQLSTATE) IN (('CONSTRAINT', '42P16'), ('TABLE ATTACH', '42809')) THEN
          outcome := 'present'; -- It has a primary key under another name, or is a partition already.
        ELSIF NOT rows_are_in THEN
          UPDATE rescue_definitions SET problem = SQLERRM WHERE n = d.n;
        ELSIF d.kind ~ '(CONSTRAINT|^INDEX|TABLE ATTACH|TRIGGER|POLICY|ROW SECURITY)$' AND (d.kind, SQLSTATE) <> ('FK CONSTRAINT', '42P01') THEN
          RAISE '% %: %', d.kind, d.name, SQLERRM USING ERRCODE = SQLSTATE;
        ELSE
          RAISE WARNING 'Not created: % %: %', d.kind, d.name, SQLERRM;
        END IF;
      END;
    END IF;
    IF outcome = 'created' AND d.owner <> current_user AND pg_has_role(to_regrole(quote_ident(d.owner)), 'MEMBER') THEN
      made := pg_get_object_address(d.object_type, d.object_names, d.object_args);
      EXECUTE (SELECT format('ALTER %s %s OWNER TO %I', type, identity, d.owner) FROM pg_identify_object(made.classid, made.objid, 0));
    END IF;
    UPDATE rescue_definitions SET state = outcome WHERE n = d.n;
  END LOOP;
END $create$;$sql$;

CREATE OR REPLACE FUNCTION rescue_creates_tables() RETURNS text LANGUAGE sql IMMUTABLE RETURN $sql$
-- Create the missing schemas, types, functions and tables.
step := 'create what is missing';
CALL pg_temp.rescue_create(false);
UPDATE rescue_tables SET rel = to_regclass(name);
FOR t IN SELECT r.*, relkind FROM rescue_tables r LEFT JOIN pg_class ON oid = rel ORDER BY id LOOP
  step := 'restore ' || t.name;
  IF t.rel IS NULL THEN
    RAISE 'it does not exist, and %', coalesce((
      SELECT string_agg(format('%s %s could not be created: %s', kind, name, problem), '; ')
      FROM (SELECT * FROM rescue_definitions WHERE problem IS NOT NULL ORDER BY n LIMIT 3) failed),
      'its definition was not saved: create it first, with your migrations');
  ELSIF t.relkind <> (CASE WHEN t.partitioned THEN 'p' ELSE 'r' END) THEN
    RAISE 'it is now another kind of relation, or is partitioned differently';
  END IF;
END LOOP;$sql$;

CREATE OR REPLACE FUNCTION rescue_silences() RETURNS text LANGUAGE sql IMMUTABLE RETURN $sql$
-- Silence what would fire or filter. Foreign keys are checked in full when they are added again.
CREATE TEMP TABLE rescue_switches ON COMMIT DROP AS
WITH tables AS (SELECT rel FROM rescue_tables UNION SELECT pg_partition_ancestors(rel) FROM rescue_tables),
     modes (enabled, mode) AS (VALUES ('O'::"char", ''), ('A', 'ALWAYS '))
SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname) AS turn_off,
       format('ALTER TABLE %s ADD CONSTRAINT %I %s; COMMENT ON CONSTRAINT %2$I ON %1$s IS %4$L', conrelid::regclass, conname,
              pg_get_constraintdef(oid), obj_description(oid, 'pg_constraint')) AS turn_on, 1 AS n
FROM pg_constraint WHERE contype = 'f' AND conparentid = 0 AND (conrelid IN (TABLE tables) OR confrelid IN (TABLE tables))
UNION ALL
SELECT format('ALTER TABLE ONLY %s DISABLE %s %I', rel, kind, name), format('ALTER TABLE ONLY %s ENABLE %s%s %I', rel, mode, kind, name), 2
FROM (SELECT tgrelid::regclass, 'TRIGGER', tgname, tgenabled FROM pg_trigger
      WHERE (tgconstraint = 0 OR (SELECT contype FROM pg_constraint WHERE oid = tgconstraint) = 't')
        AND tgfoid::regproc::text !~ '^deedglass_[a-z0-9_]+_stamps[.]stamp$' -- The rescue is stamped like any write.
      UNION ALL SELECT ev_class, 'RULE', rulename, ev_enabled FROM pg_rewrite) AS firing (rel, kind, name, enabled)
JOIN modes USING (enabled) WHERE rel IN (SELECT rel FROM rescue_tables WHERE NOT partitioned)
UNION ALL
SELECT format('ALTER TABLE ONLY %s NO FORCE ROW LEVEL SECURITY', rel), format('ALTER TABLE ONLY %s FORCE ROW LEVEL SECURITY', rel), 3
FROM rescue_tables JOIN pg_class ON oid = rel WHERE relforcerowsecurity;
FOR step IN SELECT turn_off FROM rescue_switches ORDER BY n LOOP EXECUTE step; END LOOP;$sql$;

CREATE OR REPLACE FUNCTION rescue_adds_columns() RETURNS text LANGUAGE sql IMMUTABLE RETURN $sql$
-- Add the missing columns, empty for now.
CREATE TEMP VIEW rescue_layout AS
SELECT r.name AS table_name, r.rel, r.was, col.*, a.attnum, a.attgenerated, format_type(a.atttypid, a.atttypmod) AS type_now,
       format('CASE WHEN num_nulls(live.%1$I) = 0 THEN format(''%%s'', live.%1$I) END', col.name) AS as_text
FROM rescue_tables r JOIN rescue_columns col ON col.table_id = r.id LEFT JOIN pg_attribute a ON a.attrelid = r.rel AND a.attname = col.name;
UPDATE rescue_columns SET was_missing = (table_id, name) IN (SELECT table_id, name FROM rescue_layout WHERE attnum IS NULL);
FOR c IN SELECT * FROM rescue_layout ORDER BY table_id, num LOOP
  step := format('restore column %I of %s', c.name, c.table_name);
  IF (c.attgenerated <> '') <> (c.generated_sql IS NOT NULL) THEN
    RAISE 'it is % a generated column', CASE WHEN c.generated_sql IS NULL THEN 'now' ELSE 'no longer' END;
  ELSIF c.was_missing AND c.generated_sql IS NULL AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.rel AND attname = c.name) THEN
    EXECUTE format('ALTER TABLE %s ADD COLUMN %I %s %s', c.rel, c.name, c.type, c.collate_clause);
  ELSIF c.is_left_out AND c.rel <> c.was AND c.default_sql IS NULL THEN
    EXECUTE format('ALTER TABLE %s ALTER %I DROP NOT NULL', c.rel, c.name);
  END IF;
  IF c.default_sql IS NOT NULL AND EXISTS (SELECT FROM rescue_rows WHERE lacks IS NOT NULL AND table_id = c.table_id AND c.place = ANY (lacks)) THEN
    -- Another writer inserted these while the column was gone. Naming the row makes the default run once for each.
    EXECUTE format('UPDATE rescue_rows SET cells[%s] = (SELECT %s FROM (SELECT (%s)::%s AS %I WHERE cells IS NOT NULL OFFSET 0) live)
                    WHERE table_id = %s AND %1$s = ANY (lacks)', c.place, c.as_text, c.default_sql, c.type, c.name, c.table_id);
  END IF;
END LOOP;$sql$;

CREATE OR REPLACE FUNCTION rescue_sets_rows_aside() RETURNS text LANGUAGE sql IMMUTABLE RETURN $sql$
-- Pair each row that is there with an equal one that should be. The others move to deedglass_rescue.
CREATE TEMP TABLE rescue_pairs (table_id int, at tid, cells text[]) ON COMMIT DROP;
FOR t IN SELECT r.*, relname FROM rescue_tables r JOIN pg_class ON oid = rel WHERE NOT partitioned ORDER BY id LOOP
  step := 'compare the rows of ' || t.name;
  SELECT string_agg(as_text, ', ' ORDER BY num) FILTER (WHERE NOT was_missing) AS live,
         string_agg(format('cells[%s]', place), ', ' ORDER BY num) FILTER (WHERE NOT was_missing) AS wanted,
         string_agg(format('%I = p.cells[%s]::%s', name, place, type), ', ') FILTER (WHERE was_missing) AS refills
  INTO c FROM rescue_layout WHERE table_id = t.id AND place IS NOT NULL;
  EXECUTE format('INSERT INTO rescue_pairs SELECT $1, at, cells
    FROM (SELECT *, row_number() OVER (PARTITION BY image) AS copy FROM (
      SELECT ctid AS at, sha256(textsend(ARRAY[%s]::text[]::text)) AS image FROM ONLY %s live) r) there
    FULL JOIN (SELECT *, row_number() OVER (PARTITION BY image) AS copy FROM (
      SELECT cells, sha256(textsend(ARRAY[%s]::text[]::text)) AS image FROM rescue_rows WHERE table_id = $1) r) wanted USING (image, copy)
    WHERE at IS NULL OR cells IS NULL OR $2', c.live, t.rel, c.wanted) USING t.id, c.refills IS NOT NULL;
  ANALYZE rescue_pairs (table_id, at);
  IF EXISTS (SELECT FROM rescue_pairs WHERE table_id = t.id AND cells IS NULL) THEN
    aside := format('deedglass_rescue.%I', t.relname);
    WHILE to_regclass(aside) IS NOT NULL OR to_regtype(aside) IS NOT NULL LOOP
      aside := format('deedglass_rescue.%I', left(t.relname, 14) || '_' || left(md5(random()::text), 6));
    END LOOP;
    -- The application's own types are kept as text, so that dropping them later takes nothing from here.
    EXECUTE format('CREATE TABLE %s AS SELECT %s FROM ONLY %s live WHERE ctid IN (SELECT at FROM rescue_pairs WHERE table_id = %s AND cells IS NULL)',
      aside, (SELECT string_agg(format(CASE WHEN atttypid < 16384 AND attcollation < 16384 THEN '%I' ELSE '%1$I::text COLLATE "default" AS %1$I' END, attname), ', ' ORDER BY attnum)
              FROM pg_attribute WHERE attrelid = t.rel AND attnum > 0 AND NOT attisdropped
                AND attname NOT IN (SELECT name FROM rescue_columns WHERE table_id = t.id AND was_missing)), t.rel, t.id);
    EXECUTE format('DELETE FROM ONLY %s WHERE ctid IN (SELECT at FROM rescue_pairs WHERE table_id = %s AND cells IS NULL)', t.rel, t.id);
    GET DIAGNOSTICS moved = ROW_COUNT;
    UPDATE rescue_tables SET kept_in = aside, rows_kept = moved WHERE id = t.id;
  END IF;
  IF c.refills IS NOT NULL THEN
    step := 'refill the dropped columns of ' || t.name;
    EXECUTE format('UPDATE ONLY %s live SET %s FROM rescue_pairs p WHERE p.table_id = %s AND p.at = live.ctid', t.rel, c.refills, t.id);
  END IF;
END LOOP;

-- A table that was rewritten gets its types back. One that was created again keeps its own, if they can hold the rows.
FOR c IN SELECT * FROM rescue_layout WHERE rel = was AND type_now <> type AND generated_sql IS NULL AND NOT is_left_out ORDER BY table_id, num LOOP
  step := format('give column %I of %s its type %s back', c.name, c.table_name, c.type);
  CONTINUE WHEN (SELECT type_now = type FROM rescue_layout WHERE table_id = c.table_id AND num = c.num);
  EXECUTE format('ALTER TABLE %s %s ALTER %I TYPE %s %s USING %3$I::text::%4$s %6$s', c.rel,
    (SELECT format('ALTER %I DROP DEFAULT,', c.name) FROM pg_attrdef WHERE adrelid = c.rel AND adnum = c.attnum), c.name, c.type, c.collate_clause,
    format(', ALTER %I SET DEFAULT ', c.name) || c.default_sql);
END LOOP;$sql$;

CREATE OR REPLACE FUNCTION rescue_inserts_rows() RETURNS text LANGUAGE sql IMMUTABLE RETURN $sql$
-- Insert the missing rows. In a table that survived, an added column keeps the value it had under the same key.
FOR t IN SELECT * FROM rescue_tables WHERE NOT partitioned ORDER BY id LOOP
  step := format('put the old rows into %s', t.name);
  SELECT string_agg(quote_ident(name), ', ' ORDER BY num) AS names, string_agg(format('p.cells[%s]::%s', place, type_now), ', ' ORDER BY num) AS cells,
         CASE WHEN t.rel = t.was AND t.kept_in IS NOT NULL AND NOT bool_or(was_missing AND place = ANY (t.key))
           THEN string_agg(format('format(''%%s'', kept.%I) COLLATE "C" = p.cells[%s]', name, place), ' AND ') FILTER (WHERE place = ANY (t.key)) END AS same_key
  INTO c FROM rescue_layout WHERE table_id = t.id AND place IS NOT NULL;
  SELECT string_agg(format(', %I', attname), '') AS names, string_agg(format(', kept.%I::%s', attname, format_type(atttypid, atttypmod)), '') AS cells
  INTO added FROM pg_attribute WHERE attrelid = t.rel AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
    AND attname NOT IN (SELECT name FROM rescue_columns WHERE table_id = t.id AND (place IS NOT NULL OR was_missing));
  IF c.same_key IS NOT NULL AND added.names IS NOT NULL THEN
    EXECUTE format('INSERT INTO %s (%s%s) OVERRIDING SYSTEM VALUE SELECT %s%s FROM rescue_pairs p JOIN %s kept ON %s WHERE p.table_id = %s AND p.at IS NULL',
                   t.rel, c.names, added.names, c.cells, added.cells, t.kept_in, c.same_key, t.id);
  END IF;
  EXECUTE format('INSERT INTO %s %s SELECT %s FROM rescue_pairs p WHERE p.table_id = %s AND p.at IS NULL %s', t.rel,
    '(' || c.names || ') OVERRIDING SYSTEM VALUE', c.cells, t.id,
    CASE WHEN added.names IS NOT NULL THEN 'AND NOT EXISTS (SELECT FROM ' || t.kept_in || ' kept WHERE ' || c.same_key || ')' END);
END LOOP;

-- Finish the columns that were missing.
FOR c IN SELECT * FROM rescue_layout WHERE was_missing ORDER BY table_id, num LOOP
  step := format('restore column %I of %s', c.name, c.table_name);
  IF c.generated_sql IS NOT NULL AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.rel AND attname = c.name) THEN
    EXECUTE format('ALTER TABLE %s ADD COLUMN %I %s %s GENERATED ALWAYS AS (%s) STORED', c.rel, c.name, c.type, c.collate_clause, c.generated_sql);
  END IF;
  IF c.default_sql IS NOT NULL THEN EXECUTE format('ALTER TABLE ONLY %s ALTER %I SET DEFAULT %s', c.rel, c.name, c.default_sql); END IF;
  IF c.not_null AND NOT c.is_left_out THEN EXECUTE format('ALTER TABLE %s ALTER %I SET NOT NULL', c.rel, c.name); END IF;
END LOOP;$sql$;

CREATE OR REPLACE FUNCTION rescue_verifies() RETURNS text LANGUAGE sql IMMUTABLE RETURN $sql$
-- Stop unless every column holds exactly the values it should: a narrower type would have cut or rounded them.
FOR t IN SELECT * FROM rescue_tables WHERE NOT partitioned ORDER BY id LOOP
  step := format('put the old rows into %s', t.name);
  SELECT string_agg(as_text, ', ' ORDER BY num) AS live, string_agg(format('cells[%s]', place), ', ' ORDER BY num) AS wanted,
         string_agg(format('column %I was %s and is now %s', name, type, type_now), ', ') FILTER (WHERE type <> type_now) AS retyped
  INTO c FROM rescue_layout WHERE table_id = t.id AND place IS NOT NULL;
  EXECUTE format('SELECT count(*) FROM (SELECT FROM (
      SELECT sha256(textsend(ARRAY[%s]::text[]::text)), 1 FROM ONLY %s live UNION ALL
      SELECT sha256(textsend(ARRAY[%s]::text[]::text)), -1 FROM rescue_rows WHERE table_id = %s
    ) AS r (image, copies) GROUP BY image HAVING sum(copies) <> 0) wrong', c.live, t.rel, c.wanted, t.id) INTO moved;
  IF moved > 0 THEN RAISE 'its columns do not hold the old values exactly%', coalesce(': ' || c.retyped, ''); END IF;
END LOOP;
DROP VIEW rescue_layout;$sql$;

CREATE OR REPLACE FUNCTION rescue_finishes() RETURNS text LANGUAGE sql IMMUTABLE RETURN $sql$
-- Switch everything on again, and add the missing constraints, indexes, triggers and views.
FOR step IN SELECT turn_on FROM rescue_switches WHERE n > 1 ORDER BY n LOOP EXECUTE step; END LOOP;
-- A foreign key may need a unique constraint that is missing, so those that were there go back between the two.
UPDATE rescue_definitions SET state = 'later' WHERE kind = 'FK CONSTRAINT';
step := 'create what is missing';
CALL pg_temp.rescue_create(true);
FOR step IN SELECT turn_on FROM rescue_switches WHERE n = 1 LOOP EXECUTE step; END LOOP;
UPDATE rescue_definitions SET state = CASE WHEN state IS NULL AND object_type IS NOT NULL THEN 'failed' ELSE nullif(state, 'later') END;
step := 'create what is missing';
CALL pg_temp.rescue_create(true);

INSERT INTO deedglass_rescue.rescued
SELECT session_id, name, rel, (SELECT count(*) FROM rescue_pairs WHERE table_id = r.id AND at IS NULL), coalesce(rows_kept, 0), kept_in, now()
FROM rescue_tables r WHERE NOT partitioned;
FOR t IN SELECT * FROM rescue_tables WHERE kept_in IS NOT NULL ORDER BY id LOOP
  RAISE NOTICE 'Rows of % that were not there at the open are kept in % (%).', t.name, t.kept_in, t.rows_kept;
END LOOP;
step := 'move the sequences past the restored keys';$sql$;
