-- The helpers that are called most are in PL/pgSQL, which keeps its plans between calls.

-- Control characters and the marks that reorder text. The script spells them out, so that it is safe to read in
-- a terminal and survives an editor.
CREATE OR REPLACE FUNCTION unprintable() RETURNS text LANGUAGE sql IMMUTABLE
RETURN '[\x01-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]';

-- A regular expression needs four times the memory of its text, so a very long text is not searched.
CREATE OR REPLACE FUNCTION may_be_unprintable(content text) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN CASE WHEN octet_length(content) > 1000000 THEN true ELSE content ~ unprintable() END;

-- Replaces each such character with `prefix` and four hex digits.
CREATE OR REPLACE FUNCTION spell_out(content text, prefix text) RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
  mark text;
BEGIN
  FOR mark IN
    SELECT DISTINCT m[1] FROM regexp_matches(CASE WHEN octet_length(content) <= 1000000 THEN content
      ELSE (SELECT string_agg(chr(code), '') FROM generate_series(1, 8297) AS code) END, unprintable(), 'g') AS m
  LOOP
    content := replace(content, mark, prefix || lpad(to_hex(ascii(mark)), 4, '0'));
  END LOOP;
  RETURN content;
END $$;

CREATE OR REPLACE FUNCTION literal(content text) RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
  RETURN CASE WHEN may_be_unprintable(content)
  THEN 'E' || spell_out(ltrim(quote_literal(content), 'E'), '\u') ELSE quote_nullable(content) END;
END $$;

-- Makes a name that is quoted already printable.
CREATE OR REPLACE FUNCTION printable_name(quoted text) RETURNS text LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
  IF NOT may_be_unprintable(quoted) THEN
    RETURN quoted;
  END IF;
  RETURN (SELECT string_agg('U&' || spell_out(replace('"' || replace(part, '"', '""') || '"', '\', '\\'), '\'), '.')
          FROM unnest(parse_ident(quoted)) AS part);
END $$;

CREATE OR REPLACE FUNCTION ident(name text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN printable_name(quote_ident(name));

CREATE OR REPLACE FUNCTION comment_line(content text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN rtrim('-- ' || spell_out(content, '\u'));

CREATE OR REPLACE FUNCTION indent(content text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN replace('  ' || replace(content, E'\n', E'\n  '), E'\n  \n', E'\n\n');

CREATE OR REPLACE FUNCTION lines(VARIADIC parts text[]) RETURNS text LANGUAGE sql STABLE
RETURN nullif(array_to_string(parts, E'\n'), '');

CREATE OR REPLACE FUNCTION where_sql(VARIADIC conditions text[]) RETURNS text LANGUAGE sql STABLE
RETURN E'\nWHERE ' || nullif(array_to_string(conditions, E'\n  AND '), '');

CREATE OR REPLACE FUNCTION plural(amount bigint, noun text) RETURNS text LANGUAGE sql STABLE
RETURN amount || ' ' || noun || CASE WHEN amount = 1 THEN '' ELSE 's' END;

-- ONLY keeps a statement off a table's inheritance children, which may share its keys.
CREATE OR REPLACE FUNCTION table_sql(name text, partitioned boolean) RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE WHEN partitioned THEN '' ELSE 'ONLY ' END || printable_name(name);

CREATE OR REPLACE FUNCTION target_sql(t undo_target) RETURNS text LANGUAGE sql IMMUTABLE
RETURN table_sql(t.name, (t.current).partitioned);

-- A staged column: now_status is what the row must hold, was_status what it gets back.
CREATE OR REPLACE FUNCTION staged(t undo_target, side text, place int) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN ident(CASE WHEN octet_length(t.columns[place]) < 60 THEN side || '_' || t.columns[place] ELSE side || ' ' || place END);
END $$;

-- A staged key column is on the `was` side only if the undo changes it.
CREATE OR REPLACE FUNCTION update_side(t undo_target, place int) RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE WHEN place = ANY (t.checked) THEN 'was' ELSE 'now' END;

-- Formats `template` for each column: %1$s is its name, %2$s and %3$s its now and was columns, %4$s its type.
CREATE OR REPLACE FUNCTION each_column(t undo_target, places int[], template text, separator text DEFAULT ', ') RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (
    SELECT string_agg(format(template, ident(t.columns[place]), staged(t, 'now', place), staged(t, 'was', place), t.types[place]), separator)
    FROM unnest(places) AS place);
END $$;

CREATE OR REPLACE FUNCTION equals_sql(operator text) RETURNS text LANGUAGE sql STABLE
RETURN CASE operator WHEN '=' THEN '=' ELSE format('OPERATOR(%s)', operator) END;

-- Joins the live row `t` to a staged row by key: its key now, the key it was, or the key an update leaves it with.
CREATE OR REPLACE FUNCTION key_match(t undo_target, side text, alias text DEFAULT 's', live text DEFAULT 't') RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (
    SELECT string_agg(format('%s.%s %s %s.%s::%s', live, ident(t.columns[place]), equals_sql(equals), alias,
      staged(t, CASE side WHEN 'updated' THEN update_side(t, place) ELSE side END, place), t.types[place]), ' AND ')
    FROM unnest(t.key, t.key_equals) AS k (place, equals));
END $$;

-- The condition under which a staged update concerns a column, or null if all of them do.
CREATE OR REPLACE FUNCTION concerns(t undo_target, place int) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN CASE WHEN place <> ALL (t.always_checked || t.key) THEN format('%s = ANY (s.changed)', literal(t.columns[place])) END;
END $$;

CREATE OR REPLACE FUNCTION when_concerned(condition text, chosen text, otherwise text) RETURNS text LANGUAGE sql STABLE
RETURN CASE WHEN condition IS NULL THEN chosen ELSE format('CASE WHEN %s THEN %s%s END', condition, chosen, ' ELSE ' || otherwise) END;

-- Whether the live row `t` was written after a probe took its snapshot.
CREATE OR REPLACE FUNCTION written_after(snapshot pg_snapshot) RETURNS text LANGUAGE sql STABLE AS $$
  SELECT format('(age(t.xmin) <= age(%L::xid)%s)', pg_snapshot_xmax(snapshot)::xid,
    (SELECT ' OR t.xmin = ANY (' || quote_literal(array_agg(running::xid)::text) || ')' FROM pg_snapshot_xip(snapshot) AS running))
$$;

CREATE OR REPLACE FUNCTION written_since(s session) RETURNS text LANGUAGE sql STABLE AS $$
  SELECT written_after((probe_at(s, s.close_probe)).snapshot)
$$;

CREATE OR REPLACE FUNCTION written_in_window(s session) RETURNS text LANGUAGE sql STABLE AS $$
  SELECT format('%s AND NOT %s', written_after((probe_at(s, s.open_probe)).snapshot), written_since(s))
$$;
