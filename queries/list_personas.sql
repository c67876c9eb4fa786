-- Every persona set, with its size and the sets that it was made from.
-- Example: CALL list_personas();
CREATE COMMAND list_personas() AS $$
SELECT name,
       (SELECT count(*) FROM persona_profiles WHERE persona_set = name) AS personas,
       (SELECT count(*) FROM persona_sentences WHERE persona_set = name) AS sentences,
       (SELECT group_concat(value, ', ') FROM json_each(sources)) AS made_from,
       complete
FROM persona_sets ORDER BY name;
$$;
