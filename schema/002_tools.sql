-- Testing an agent: the tools that it may call, the calls that it made, and checks on the outcome.

-- What a bot may call.
CREATE TABLE tools (
    tool_set TEXT NOT NULL DEFAULT 'default',
    name TEXT NOT NULL,
    description TEXT NOT NULL DEFAULT '',
    -- The JSON Schema of its arguments.
    parameters TEXT NOT NULL DEFAULT '{"type": "object", "properties": {}}',
    -- Runs on the dialogue's copy of the tool database, with each argument bound to `:name`. Its rows are the result.
    sql TEXT NOT NULL,
    PRIMARY KEY (tool_set, name)
);

-- The calls that colloq ran for a bot, that a bot reported, or that a log held. The rowid keeps their order.
CREATE TABLE tool_calls (
    corpus TEXT NOT NULL,
    dialogue TEXT NOT NULL,
    -- Of the bot's turn that the call precedes.
    position INTEGER NOT NULL,
    name TEXT NOT NULL,
    -- JSON, unless the bot wrote something else.
    arguments TEXT,
    result TEXT,
    FOREIGN KEY (corpus, dialogue) REFERENCES dialogues ON DELETE CASCADE ON UPDATE CASCADE
);
CREATE INDEX tool_calls_by_dialogue ON tool_calls (corpus, dialogue);

-- What must be true of a dialogue with a bot.
CREATE TABLE checks (
    scenario_set TEXT NOT NULL DEFAULT 'default',
    -- NULL for every scenario of the set.
    scenario TEXT,
    name TEXT NOT NULL,
    kind TEXT NOT NULL CHECK (kind IN ('regex', 'not_regex', 'tool_call', 'not_tool_call', 'sql', 'llm_rubric')),
    definition TEXT NOT NULL,
    -- 1 if a single failure is a regression, whatever the baseline did.
    required INTEGER NOT NULL DEFAULT 0 CHECK (required IN (0, 1))
);
CREATE UNIQUE INDEX checks_by_name ON checks (scenario_set, coalesce(scenario, ''), name);

-- The checks of each scenario of a run, as they were when it began.
CREATE TABLE run_checks (
    corpus TEXT NOT NULL REFERENCES corpora ON DELETE CASCADE ON UPDATE CASCADE,
    -- Empty for dialogues with no scenario.
    scenario TEXT NOT NULL,
    name TEXT NOT NULL,
    kind TEXT NOT NULL,
    definition TEXT NOT NULL,
    required INTEGER NOT NULL,
    PRIMARY KEY (corpus, scenario, name)
);

-- The outcome of each check of a finished dialogue. `simulate` fills it, and `judge` fills in `llm_rubric`.
CREATE TABLE check_results (
    corpus TEXT NOT NULL,
    dialogue TEXT NOT NULL,
    name TEXT NOT NULL,
    -- NULL until a judge has given a verdict, and after the dialogue is edited.
    passed INTEGER CHECK (passed IN (0, 1)),
    reason TEXT,
    PRIMARY KEY (corpus, dialogue, name),
    FOREIGN KEY (corpus, dialogue) REFERENCES dialogues ON DELETE CASCADE ON UPDATE CASCADE
);

-- Internal. How an unfinished dialogue's tool database differs from the file. See src/agent/database.rs.
CREATE TABLE tool_states (
    corpus TEXT NOT NULL,
    dialogue TEXT NOT NULL,
    -- A hash of the bytes that `patch` applies to.
    layout TEXT NOT NULL,
    patch BLOB NOT NULL,
    PRIMARY KEY (corpus, dialogue),
    FOREIGN KEY (corpus, dialogue) REFERENCES dialogues ON DELETE CASCADE ON UPDATE CASCADE
);

-- Verdicts depend on tool calls as they do on turns. People rate the transcript alone.
CREATE TRIGGER tool_call_added AFTER INSERT ON tool_calls BEGIN
    INSERT INTO on_dialogue_changed VALUES (new.corpus, new.dialogue, 0);
END;
-- If the old dialogue is gone, it was deleted or renamed as a whole.
CREATE TRIGGER tool_call_removed AFTER DELETE ON tool_calls
WHEN EXISTS (SELECT 1 FROM dialogues WHERE corpus = old.corpus AND dialogue = old.dialogue) BEGIN
    INSERT INTO on_dialogue_changed VALUES (old.corpus, old.dialogue, 0);
END;
CREATE TRIGGER tool_call_edited AFTER UPDATE ON tool_calls
WHEN (new.corpus, new.dialogue, new.position, new.name, new.arguments, new.result)
    IS NOT (old.corpus, old.dialogue, old.position, old.name, old.arguments, old.result)
    AND EXISTS (SELECT 1 FROM dialogues WHERE corpus = old.corpus AND dialogue = old.dialogue) BEGIN
    INSERT INTO on_dialogue_changed VALUES (old.corpus, old.dialogue, 0), (new.corpus, new.dialogue, 0);
END;

-- colloq replaces rows of `check_results`, so an update that gives a verdict is a person's.
CREATE TRIGGER check_result_corrected AFTER UPDATE OF passed, reason ON check_results WHEN new.passed NOT NULL BEGIN
    INSERT INTO on_dialogue_rated VALUES (new.corpus, new.dialogue);
    DELETE FROM score_corrections WHERE corpus = new.corpus AND dialogue = new.dialogue AND rubric = 'check: ' || new.name;
    INSERT INTO score_corrections (corpus, dialogue, rubric, wording, score, note)
    SELECT new.corpus, new.dialogue, 'check: ' || new.name, coalesce(group_concat(definition), ''), new.passed, new.reason
    FROM run_checks WHERE corpus = new.corpus AND name = new.name;
END;
