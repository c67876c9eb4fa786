-- Whether a result was computed. A computed result never replaces one that was imported or written by hand.

-- 1 if a command computed it; 0 if it was imported or written by hand.
ALTER TABLE corpora ADD COLUMN is_computed INTEGER NOT NULL DEFAULT 0;
-- 1 if a command computed it; 0 if it was imported or written by hand.
ALTER TABLE lexica ADD COLUMN is_computed INTEGER NOT NULL DEFAULT 0;
-- 1 if a command computed it; 0 if it was imported or written by hand.
ALTER TABLE persona_sets ADD COLUMN is_computed INTEGER NOT NULL DEFAULT 0;
-- 1 if a command computed it; 0 if it was imported or written by hand.
ALTER TABLE prompts ADD COLUMN is_computed INTEGER NOT NULL DEFAULT 0;

-- The scenario sets that `draw_scenarios` wrote.
CREATE TABLE computed_scenario_sets (
    name TEXT PRIMARY KEY NOT NULL
) WITHOUT ROWID;

CREATE TRIGGER scenario_set_deleted AFTER DELETE ON scenarios
WHEN NOT EXISTS (SELECT 1 FROM scenarios WHERE scenario_set = old.scenario_set) BEGIN
    DELETE FROM computed_scenario_sets WHERE name = old.scenario_set;
END;
CREATE TRIGGER scenario_set_renamed AFTER UPDATE OF scenario_set ON scenarios
WHEN NOT EXISTS (SELECT 1 FROM scenarios WHERE scenario_set = old.scenario_set) BEGIN
    DELETE FROM computed_scenario_sets WHERE name = old.scenario_set;
END;

-- In format 1, the recipe of an import is missing or is a hash of its content.
UPDATE corpora SET is_computed = 1 WHERE iif(json_valid(recipe), json_type(recipe, '$.content') IS NULL, 0);
UPDATE persona_sets SET is_computed = 1 WHERE iif(json_valid(recipe),
    sources <> '[]' OR json_remove(recipe, '$.content', '$.personas') <> '{}', 0);
UPDATE prompts SET is_computed = 1 WHERE json_valid(recipe);

-- For lexica and scenarios, only the log of calls tells.
UPDATE lexica SET is_computed = 1 WHERE topics_of NOT NULL OR (
    SELECT command <> 'import_lexicon' FROM runs
    WHERE status = 'done' AND command IN ('import_lexicon', 'train_lexicon', 'train_topics')
        AND iif(json_valid(arguments), json_extract(arguments, '$.name'), NULL) = lexica.name
    ORDER BY run DESC LIMIT 1);
INSERT INTO computed_scenario_sets SELECT DISTINCT scenario_set FROM scenarios WHERE scenario_set IN (
    SELECT json_extract(arguments, '$.name') FROM runs
    WHERE status = 'done' AND command = 'draw_scenarios' AND json_valid(arguments));
