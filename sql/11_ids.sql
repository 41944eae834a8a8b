-- An id is a prefix, the time in milliseconds as 10 base-32 digits, and 16 hex digits.
CREATE OR REPLACE FUNCTION base32_digit(number bigint, place int) RETURNS text LANGUAGE sql IMMUTABLE
RETURN chr(get_byte('0123456789abcdefghjkmnpqrstvwxyz'::bytea, (number >> (5 * place) & 31)::int));

CREATE OR REPLACE FUNCTION id_time(at timestamptz) RETURNS text LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
  ms bigint := round(date_part('epoch', at) * 1e6)::bigint / 1000;
BEGIN
  RETURN deedglass.base32_digit(ms, 9) || deedglass.base32_digit(ms, 8) || deedglass.base32_digit(ms, 7)
      || deedglass.base32_digit(ms, 6) || deedglass.base32_digit(ms, 5) || deedglass.base32_digit(ms, 4)
      || deedglass.base32_digit(ms, 3) || deedglass.base32_digit(ms, 2) || deedglass.base32_digit(ms, 1)
      || deedglass.base32_digit(ms, 0);
END $$;

CREATE OR REPLACE FUNCTION new_id(prefix text) RETURNS text LANGUAGE sql
RETURN prefix || '_' || id_time(clock_timestamp()) || left(md5(gen_random_uuid()::text), 16);

CREATE OR REPLACE FUNCTION transaction_id(committed_at timestamptz, lsn pg_lsn) RETURNS text LANGUAGE sql IMMUTABLE
RETURN 'dtx_' || id_time(committed_at) || encode(pg_lsn_send(lsn), 'hex');

-- The commit LSN inside a transaction's id, or null if the text is no such id.
CREATE OR REPLACE FUNCTION transaction_lsn(id text) RETURNS pg_lsn LANGUAGE sql IMMUTABLE
RETURN CASE WHEN id ~ '^dtx_[0-9a-z]{10}[0-9a-f]{16}$' THEN (substr(id, 15, 8) || '/' || substr(id, 23))::pg_lsn END;

CREATE OR REPLACE FUNCTION iso_time(at timestamptz) RETURNS text LANGUAGE sql STABLE
RETURN to_char(at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"');

-- The row with this id in the table whose type `match` has. 'last' names the newest.
CREATE OR REPLACE FUNCTION find_by_id(INOUT match anyelement, wanted text, listing_verb text) LANGUAGE plpgsql STABLE AS $$
BEGIN
  EXECUTE format('SELECT * FROM %s %s', pg_typeof(match), CASE wanted WHEN 'last' THEN 'ORDER BY seq DESC LIMIT 1' ELSE 'WHERE id = $1' END)
  INTO match USING wanted;
  IF match.id IS NULL THEN
    PERFORM fail('not_found', format('There is no %s %s.', pg_typeof(match), to_json(wanted)),
                 format('Run "deedglass %s" to see the %ss.', listing_verb, pg_typeof(match)));
  END IF;
END $$;
