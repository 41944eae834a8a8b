SELECT md5(string_agg(part, ' ' ORDER BY part COLLATE "C")) FROM (
  SELECT ROW(oid, relforcerowsecurity AND relrowsecurity)::text FROM pg_class WHERE oid = rel UNION ALL
  SELECT ROW(attname, atttypid, atttypmod, attgenerated, attidentity, attnum)::text FROM pg_attribute WHERE attrelid = rel AND attnum > 0 UNION ALL
  SELECT ROW(rulename, ev_type, ev_enabled)::text FROM pg_rewrite WHERE ev_class = rel UNION ALL
  SELECT ROW(tgrelid, tgconstrrelid, tgfoid, tgtype, tgattr, tgenabled)::text FROM pg_trigger WHERE tgrelid = ANY (tree)
) AS parts (part)
