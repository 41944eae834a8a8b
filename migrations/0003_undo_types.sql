-- Working types of the undo planner. Nothing is stored in them.

-- A table that an undo writes. Columns are named by their place in `columns`, which has no generated ones.
CREATE TYPE deedglass.undo_target AS (
  id int,
  name text,
  -- Ends the names of its staging tables.
  stem text,
  -- As the newest probe saw it.
  current deedglass.catalog_table,
  -- The tables or partitions that hold its rows.
  leaves oid[],
  -- Those, itself and the root above it: a foreign key on any of them binds its rows.
  relations oid[],
  columns text[],
  types text[],
  digested int[],
  identity int[],
  -- Null for a table whose rows are a multiset.
  key int[],
  key_equals text[],
  key_is_deferrable boolean,
  deletes bigint,
  updates bigint,
  inserts bigint,
  -- The columns that some update needs unchanged, that every update does, and that some update writes.
  checked int[],
  always_checked int[],
  written int[],
  -- Unique columns whose values pass from one row to another.
  contested int[],
  -- in_place, by_key or reinsert: the gentlest that can work.
  method text,
  -- Whether it may have to fall back on reinserting, without its inbound foreign keys.
  may_fall_back boolean,
  -- Whether keys pass between rows in a way that only the rows' age can show to be undone.
  has_trades boolean,
  -- Keyless: the column to write unchanged in copies that stay, if a second run could take them for the deleted ones.
  spare_column text
);

-- One row, while its changes are walked backwards.
CREATE TYPE deedglass.undo_walk AS (now text[], back text[], checked boolean[], clash int);
