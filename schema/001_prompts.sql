-- Prompts for simulated speakers, and the trials of Algorithm 1.

-- Jinja templates over age, gender, affect (in words), topic, role and the prompt's slots.
CREATE TABLE prompts (
    name TEXT PRIMARY KEY NOT NULL,
    -- Each speaker's system message.
    system TEXT NOT NULL DEFAULT '',
    -- The message that the first speaker answers.
    opening TEXT NOT NULL,
    recipe TEXT,
    complete INTEGER NOT NULL DEFAULT 1
);

-- The candidates for each slot. They are plain text, not templates.
CREATE TABLE prompt_slots (
    prompt TEXT NOT NULL REFERENCES prompts ON DELETE CASCADE ON UPDATE CASCADE,
    slot TEXT NOT NULL,
    text TEXT NOT NULL,
    -- The candidate in use. A slot with none is empty.
    chosen INTEGER NOT NULL DEFAULT 0,
    -- 'paper', 'built in', 'user', or 'model, round N'.
    origin TEXT NOT NULL DEFAULT 'user',
    PRIMARY KEY (prompt, slot, text)
);

CREATE UNIQUE INDEX one_choice_for_a_slot ON prompt_slots (prompt, slot) WHERE chosen;

-- One row for each simulation that optimize_prompt ran.
CREATE TABLE prompt_trials (
    prompt TEXT NOT NULL REFERENCES prompts ON DELETE CASCADE ON UPDATE CASCADE,
    trial INTEGER NOT NULL,
    -- 'start', 'search', or 'confirm' for speakers that the search never saw.
    stage TEXT NOT NULL,
    round INTEGER NOT NULL,
    -- The slot that was changed, and its text.
    slot TEXT,
    text TEXT,
    -- JSON: the text of every slot.
    slots TEXT NOT NULL,
    -- The simulated corpus.
    corpus TEXT NOT NULL,
    -- The mean error of average; lower is better.
    score REAL NOT NULL,
    -- JSON: for each feature, both means and the error of average.
    errors TEXT NOT NULL,
    kept INTEGER NOT NULL,
    PRIMARY KEY (prompt, trial)
);

-- The baselines, quoted from the DiverseDialogue paper.
INSERT INTO prompts (name, system, opening) VALUES
('none', '',
 'Talk about whatever you like, just imagine you have met someone at a social event and you''re getting to know each other.'),
('paper',
 '{% if gender or age %}Imagine that you are {% if gender %}a {{ gender }}{% endif %}{% if gender and age %} and {% endif %}{% if age %}{{ age }} years old{% endif %}.{% endif %} '
 || '{% if affect %}You feel {{ affect }} feelings.{% endif %} '
 || '{% if gender or age or affect %}You should not explicitly say that you have these characteristics, but your conversation should be typical of someone with these characteristics.{% endif %} '
 || '{{ formality }} {{ length }} {{ style }}',
 'Talk about whatever you like, just imagine you have met someone at a social event and you''re getting to know each other. '
 || '{% if topic %}If it fits the conversation, you should talk about one of the following topics: {{ topic }}.{% endif %}');

INSERT INTO prompt_slots VALUES
('paper', 'formality', 'Please try to use informal language, the way people talk casually.', 1, 'paper'),
('paper', 'formality', '', 0, 'paper'),
('paper', 'formality', 'Please talk like a normal person holding a conversation.', 0, 'paper'),
('paper', 'length', 'Please say at most one or two sentences per turn.', 1, 'paper'),
('paper', 'length', 'Reply with one short sentence of at most ten words.', 0, 'built in'),
('paper', 'style', '', 1, 'paper'),
('paper', 'style', 'You are not an assistant. Talk about your own life, and never offer help or advice.', 0, 'built in');
