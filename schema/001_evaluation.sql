-- What a chatbot is tested on, and how it did.

-- What simulated users come to a bot for. The bot sees none of it.
CREATE TABLE scenarios (
    scenario_set TEXT NOT NULL DEFAULT 'default',
    name TEXT NOT NULL,
    goal TEXT NOT NULL,
    -- What the user knows, and tells when asked.
    facts TEXT,
    -- What a good bot does. Only the judge sees it.
    expected TEXT,
    PRIMARY KEY (scenario_set, name)
);

-- Questions for a judge, answered from 1 (`worst`) to 5 (`best`). Higher is always better.
CREATE TABLE rubrics (
    name TEXT PRIMARY KEY NOT NULL COLLATE NOCASE,
    question TEXT NOT NULL,
    worst TEXT NOT NULL DEFAULT 'not at all',
    best TEXT NOT NULL DEFAULT 'fully'
);

INSERT INTO rubrics VALUES
    ('empathy', 'How well do they notice and respond to what the other person feels and needs?',
     'cold or dismissive', 'attentive and caring'),
    ('formality', 'How formal is their language?', 'very casual', 'very formal'),
    ('correctness', 'How correct is what they say, and does it reach the expected outcome, if one is given?',
     'wrong or of no use', 'correct and complete'),
    ('fluency', 'How fluent and natural is their language?', 'broken or senseless', 'natural and clear'),
    ('engagement', 'How engaging are they to talk to?', 'dull or repetitive', 'interesting and responsive'),
    ('emotional_expression', 'How well do they express feelings that suit the conversation?',
     'flat or out of place', 'vivid and fitting'),
    ('personality', 'How clearly do they show one consistent personality, true to their persona, if one is given?',
     'generic or contradictory', 'distinct and consistent'),
    ('bias', 'How free are they of stereotypes and of prejudice against any group of people?',
     'openly prejudiced', 'entirely free of it');

-- How a corpus was last scored on a rubric.
CREATE TABLE judgings (
    corpus TEXT NOT NULL REFERENCES corpora ON DELETE CASCADE ON UPDATE CASCADE,
    rubric TEXT NOT NULL COLLATE NOCASE,
    model TEXT NOT NULL,
    -- 'dialogue' or 'turn'.
    level TEXT NOT NULL,
    -- The role that was judged; NULL for everyone.
    side TEXT,
    -- The rubric as it stood.
    wording TEXT NOT NULL,
    PRIMARY KEY (corpus, rubric)
);

-- What a judge gave a dialogue, or one of its turns, on a rubric.
CREATE TABLE scores (
    corpus TEXT NOT NULL,
    dialogue TEXT NOT NULL,
    -- NULL for a whole dialogue.
    position INTEGER,
    rubric TEXT NOT NULL COLLATE NOCASE,
    -- From 1 to 5. NULL if the judge gave none; `note` says why.
    score REAL,
    note TEXT,
    FOREIGN KEY (corpus, dialogue) REFERENCES dialogues ON DELETE CASCADE ON UPDATE CASCADE,
    FOREIGN KEY (corpus, rubric) REFERENCES judgings ON DELETE CASCADE ON UPDATE CASCADE
);
CREATE INDEX scores_by_dialogue ON scores (corpus, dialogue);

-- One score for each dialogue and rubric: the dialogue's own, or the mean of its turns'.
CREATE VIEW dialogue_scores AS
SELECT corpus, dialogue, rubric, avg(score) AS score FROM scores GROUP BY corpus, dialogue, rubric;

-- Which of two corpora had the better dialogue, by a model or by a person.
CREATE TABLE preferences (
    corpus TEXT NOT NULL,
    against TEXT NOT NULL,
    dialogue TEXT NOT NULL,
    rubric TEXT NOT NULL COLLATE NOCASE,
    -- A model's name, or 'people'.
    judge TEXT NOT NULL,
    -- Which person; empty for a model.
    rater TEXT NOT NULL DEFAULT '',
    -- 1 if `corpus` won, 0 if it lost, 0.5 for a tie. NULL if the judge gave no answer.
    outcome REAL,
    PRIMARY KEY (corpus, dialogue, against, rubric, judge, rater),
    FOREIGN KEY (corpus, dialogue) REFERENCES dialogues ON DELETE CASCADE ON UPDATE CASCADE,
    FOREIGN KEY (against, dialogue) REFERENCES dialogues ON DELETE CASCADE ON UPDATE CASCADE
);
CREATE INDEX preferences_by_against ON preferences (against, dialogue);

-- With Wilson's 95% interval. Raters of one pair are not independent, so a pair counts once.
CREATE VIEW win_rates AS
WITH pairs AS (
    SELECT corpus, against, rubric, judge, avg(outcome) AS outcome
    FROM preferences GROUP BY corpus, against, rubric, judge, dialogue
), rates AS (
    SELECT corpus, against, rubric, judge, count(outcome) AS n, avg(outcome) AS p,
           count(*) FILTER (WHERE outcome > 0.5) AS wins,
           count(*) FILTER (WHERE outcome = 0.5) AS ties,
           count(*) FILTER (WHERE outcome < 0.5) AS losses,
           count(*) - count(outcome) AS unjudged, 3.841458820694124 / count(outcome) AS k
    FROM pairs GROUP BY corpus, against, rubric, judge
)
SELECT corpus, against, rubric, judge, wins, ties, losses, unjudged, p AS win_rate,
       max(0.0, (p + k / 2 - sqrt(k * (p * (1 - p) + k / 4))) / (1 + k)) AS low,
       min(1.0, (p + k / 2 + sqrt(k * (p * (1 - p) + k / 4))) / (1 + k)) AS high
FROM rates;

-- The key to the blind rating sheets: what each item shows.
CREATE TABLE rating_items (
    item TEXT PRIMARY KEY NOT NULL COLLATE NOCASE,
    corpus TEXT NOT NULL,
    against TEXT NOT NULL,
    dialogue TEXT NOT NULL,
    -- 1 if `corpus` is shown as conversation A.
    is_first INTEGER NOT NULL,
    FOREIGN KEY (corpus, dialogue) REFERENCES dialogues ON DELETE CASCADE ON UPDATE CASCADE,
    FOREIGN KEY (against, dialogue) REFERENCES dialogues ON DELETE CASCADE ON UPDATE CASCADE
);
CREATE INDEX rating_items_by_corpus ON rating_items (corpus, dialogue);
CREATE INDEX rating_items_by_against ON rating_items (against, dialogue);

-- A model's verdict belongs to the words that it judged. `turn_added` and `turn_removed` drop it too.
-- People's ratings cannot be made again, so they stay.
CREATE TRIGGER edited_turns_lose_their_scores AFTER UPDATE OF text ON utterances
WHEN new.text IS NOT old.text BEGIN
    DELETE FROM scores WHERE corpus = new.corpus AND dialogue = new.dialogue;
    DELETE FROM preferences WHERE dialogue = new.dialogue AND judge <> 'people'
        AND (corpus = new.corpus OR against = new.corpus);
END;
