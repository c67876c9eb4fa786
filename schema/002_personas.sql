-- What resampling and filling changed to keep a persona coherent.

-- A sentence that `resample` reworded, or that `fill_personas` did not take from a donor.
CREATE TABLE persona_edits (
    persona_set TEXT NOT NULL,
    persona TEXT NOT NULL,
    original TEXT NOT NULL,
    -- NULL for a sentence that was left out.
    text TEXT,
    -- What was reworded ('gender', 'partner' or 'place'), or what the sentence contradicts.
    reason TEXT NOT NULL,
    FOREIGN KEY (persona_set, persona) REFERENCES persona_profiles ON DELETE CASCADE ON UPDATE CASCADE
);
CREATE INDEX edits_of_persona ON persona_edits (persona_set, persona);
