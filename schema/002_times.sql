-- When each turn was spoken or sent.

-- Seconds from the start of the recording or, if the source has dates, from the earliest turn. NULL if it has no times.
ALTER TABLE utterances ADD COLUMN start_seconds REAL;
-- From the same origin. NULL for a message that has only a time of sending.
ALTER TABLE utterances ADD COLUMN end_seconds REAL;
