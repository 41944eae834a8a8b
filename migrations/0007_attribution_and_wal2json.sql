-- From the transaction's stamp. The role is '' if attribution was on and there was no stamp, and null if it was off.
ALTER TABLE deedglass.tx ADD role text, ADD application text;

-- The value of witness.attribution that init last acted on.
ALTER TABLE deedglass.connector ADD initialised_attribution jsonb NOT NULL DEFAULT 'false';

-- Columns where wal2json left it open which held NULL and which NaN or an infinity. Such a shape is also `partial`.
ALTER TABLE deedglass.shape ADD inexact text[];

-- Only under wal2json, which knows a table by its name and so misses what is written while its schema has another.
ALTER TYPE deedglass.catalog_table ADD ATTRIBUTE schema_version text;
