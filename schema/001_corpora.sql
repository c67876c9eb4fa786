-- Conversations, the people in them, and the log of commands.
--
-- Files are applied in the order of their names. The number is the format version that a file
-- belongs to; the files of a released version never change.

-- A named set of dialogues, real or simulated.
CREATE TABLE corpora (
    name TEXT PRIMARY KEY NOT NULL,
    kind TEXT NOT NULL DEFAULT 'human' CHECK (kind IN ('human', 'simulated')),
    -- JSON: everything that decided the content. See src/store/job.rs.
    recipe TEXT,
    -- 0 while the run that makes it is unfinished.
    complete INTEGER NOT NULL DEFAULT 1,
    -- For a simulation of a corpus: that corpus, and 'held_out' or 'paper'.
    source TEXT,
    protocol TEXT,
    -- JSON: the features that generation was steered on.
    steered TEXT
);

-- One conversation. The rowid keeps the order of the source.
CREATE TABLE dialogues (
    corpus TEXT NOT NULL REFERENCES corpora ON DELETE CASCADE ON UPDATE CASCADE,
    dialogue TEXT NOT NULL,
    topic TEXT,
    source_dialogue TEXT,
    -- NULL for imported dialogues, and for simulated ones that are still to be finished.
    end_reason TEXT,
    -- JSON: other facts about the dialogue. For a simulated one, what generation saw.
    meta TEXT,
    PRIMARY KEY (corpus, dialogue)
);

-- One person in one dialogue.
CREATE TABLE participants (
    corpus TEXT NOT NULL,
    dialogue TEXT NOT NULL,
    speaker TEXT NOT NULL,
    age NUMERIC,
    gender TEXT,
    -- From 1, extremely negative, to 9, extremely positive.
    affect NUMERIC,
    -- JSON: every other survey column.
    meta TEXT,
    PRIMARY KEY (corpus, dialogue, speaker),
    FOREIGN KEY (corpus, dialogue) REFERENCES dialogues ON DELETE CASCADE ON UPDATE CASCADE
) WITHOUT ROWID;

-- One turn of a dialogue.
CREATE TABLE utterances (
    corpus TEXT NOT NULL,
    dialogue TEXT NOT NULL,
    -- From 1.
    position INTEGER NOT NULL,
    speaker TEXT NOT NULL,
    role TEXT,
    text TEXT NOT NULL,
    -- JSON: other columns of the source. For a simulated turn: cut_off, attempts, latency_ms.
    meta TEXT,
    PRIMARY KEY (corpus, dialogue, position),
    FOREIGN KEY (corpus, dialogue) REFERENCES dialogues ON DELETE CASCADE ON UPDATE CASCADE
) WITHOUT ROWID;

-- One row for each CALL.
CREATE TABLE runs (
    run INTEGER PRIMARY KEY,
    command TEXT NOT NULL,
    -- JSON, defaults included.
    arguments TEXT NOT NULL,
    seed INTEGER,
    model TEXT,
    model_revision TEXT,
    requests INTEGER NOT NULL DEFAULT 0,
    prompt_tokens INTEGER NOT NULL DEFAULT 0,
    completion_tokens INTEGER NOT NULL DEFAULT 0,
    -- 'running' (or killed), 'done', 'failed' or 'interrupted'.
    status TEXT NOT NULL DEFAULT 'running',
    error TEXT,
    started_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ')),
    seconds REAL
);
