-- The frames that hold changes committed from from_lsn up to, but not including, to_lsn.
CREATE OR REPLACE FUNCTION frames_between(id int, from_lsn pg_lsn, to_lsn pg_lsn) RETURNS SETOF frame LANGUAGE sql STABLE AS $$
  SELECT * FROM deedglass.frame WHERE connector_id = id AND last_lsn >= from_lsn AND last_lsn < to_lsn
  UNION ALL
  SELECT * FROM (
    SELECT * FROM deedglass.frame WHERE connector_id = id AND last_lsn >= to_lsn ORDER BY last_lsn, last_ordinal LIMIT 1
  ) straddling WHERE first_lsn < to_lsn
$$;

-- The images in that range. `n` rises in the order of the changes. An image is an array literal: the
-- operation, the shape's id, then the old row's values, the new row's, or both.
CREATE OR REPLACE FUNCTION images_between(id int, from_lsn pg_lsn, to_lsn pg_lsn)
RETURNS TABLE (n bigint, lsn pg_lsn, shape_id text, image text) LANGUAGE sql STABLE AS $$
  SELECT n, lsn, substr(image, 4, 16) COLLATE "C", image FROM (
    SELECT (f.place << 20) + generate_series(1, cardinality(f.lsns)) AS n, unnest(f.lsns) AS lsn, unnest(f.images) AS image
    FROM (
      SELECT row_number() OVER (ORDER BY last_lsn, last_ordinal) AS place, lsns, images
      FROM deedglass.frames_between(id, from_lsn, to_lsn)
    ) f
  ) i WHERE lsn >= from_lsn AND lsn < to_lsn
$$;

CREATE OR REPLACE FUNCTION old_cells(cells text[], width int) RETURNS text[] LANGUAGE sql IMMUTABLE
RETURN CASE WHEN cells[1] IN ('U', 'D') THEN cells[3 : width + 2] END;

CREATE OR REPLACE FUNCTION new_cells(cells text[], width int) RETURNS text[] LANGUAGE sql IMMUTABLE
RETURN CASE cells[1] WHEN 'U' THEN cells[width + 3 :] WHEN 'I' THEN cells[3:] END;

CREATE OR REPLACE FUNCTION operation_name(cells text[]) RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE cells[1] WHEN 'I' THEN 'insert' WHEN 'U' THEN 'update' WHEN 'D' THEN 'delete' ELSE 'truncate' END;

-- The first changes that one transaction made to the chosen tables, unpacking no more frames than they need.
CREATE OR REPLACE FUNCTION first_changes(id int, tx_lsn pg_lsn, most bigint, options jsonb)
RETURNS TABLE (shape shape, operation text, old text[], new text[]) LANGUAGE plpgsql STABLE AS $$
DECLARE
  f record;
  wanted bigint := most;
  given bigint;
BEGIN
  FOR f IN
    SELECT first_lsn, lsns, images FROM frame WHERE connector_id = $1 AND last_lsn >= tx_lsn
      AND last_lsn <= coalesce((SELECT min(last_lsn) FROM frame WHERE connector_id = $1 AND last_lsn > tx_lsn), tx_lsn)
    ORDER BY last_lsn, last_ordinal
  LOOP
    EXIT WHEN wanted = 0 OR f.first_lsn > tx_lsn;
    RETURN QUERY
    SELECT c.shape, operation_name(cells), old_cells(cells, cardinality((c.shape).columns)), new_cells(cells, cardinality((c.shape).columns))
    FROM (
      SELECT known::deedglass.shape AS shape, image::text[] AS cells
      FROM unnest(f.lsns, f.images) AS i (lsn, image),
           LATERAL (SELECT * FROM deedglass.shape WHERE deedglass.shape.id = substr(image, 4, 16) COLLATE "C" OFFSET 0) known
      WHERE lsn = tx_lsn AND is_chosen(options, known.root) LIMIT wanted
    ) c;
    GET DIAGNOSTICS given = ROW_COUNT;
    wanted := wanted - given;
  END LOOP;
END $$;
