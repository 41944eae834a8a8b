CREATE OR REPLACE FUNCTION key_json(k api_key) RETURNS json LANGUAGE sql STABLE AS $$
  SELECT json_build_object('name', k.name, 'role', k.role, 'created_by', k.created_by,
                           'created_at', iso_time(k.created_at), 'revoked_at', iso_time(k.revoked_at))
$$;

CREATE OR REPLACE FUNCTION create_key(key_name text, key_role text, key_hash bytea, actor text) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
  k api_key;
BEGIN
  -- No capitals, so that two names in the record never look like one.
  IF key_name COLLATE "C" !~ '^[a-z0-9][a-z0-9._@+-]{0,63}$' THEN
    PERFORM fail('usage', format('%s cannot name a key.', to_json(left(key_name, 100))),
                 'Use up to 64 lower-case letters, digits and . _ @ + -, starting with a letter or digit.');
  END IF;
  INSERT INTO api_key (hash, name, role, created_by) VALUES (key_hash, key_name, key_role, actor)
  ON CONFLICT DO NOTHING RETURNING * INTO k;
  IF NOT FOUND THEN
    PERFORM fail('wrong_state', format('There is a key named %s already.', key_name),
                 format('Choose another name, or run "deedglass keys revoke %s" first.', key_name));
  END IF;
  PERFORM append_record('keys.created', actor, NULL, jsonb_build_object('name', k.name, 'role', k.role));
  RETURN key_json(k);
END $$;

CREATE OR REPLACE FUNCTION revoke_key(key_name text, actor text) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
  k api_key;
BEGIN
  UPDATE api_key SET revoked_at = clock_timestamp() WHERE name = key_name AND revoked_at IS NULL RETURNING * INTO k;
  IF NOT FOUND THEN
    -- The name is not repeated: it may be the key itself, pasted by mistake.
    PERFORM fail('not_found', 'No valid key has that name.', 'Run "deedglass keys list" to see the names.');
  END IF;
  PERFORM append_record('keys.revoked', actor, NULL, jsonb_build_object('name', k.name, 'role', k.role));
  RETURN key_json(k);
END $$;
