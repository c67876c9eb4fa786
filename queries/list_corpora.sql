-- Every corpus, with its size.
-- Example: CALL list_corpora();
CREATE COMMAND list_corpora() AS $$
SELECT name, kind, source,
       (SELECT count(*) FROM dialogues WHERE corpus = name) AS dialogues,
       (SELECT count(*) FROM utterances WHERE corpus = name) AS turns,
       complete
FROM corpora ORDER BY name;
$$;
