"""Age, gender and 2,000 topics for each speaker of Switchboard: stored, and through SQL functions."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
import pipeline
import switchboard
from harness import Bench, Row, Timing, time_best_of
from numpy.typing import NDArray
from switchboard import query_rows

JOB = "Age, gender and 2,000 topics, stored"
FETCH_LEXICA = "CALL fetch('dlatk')"
KEEP_THREE_FEATURES = "DELETE FROM feature_definitions WHERE feature NOT IN ('age', 'gender', 'topic')"
SETUP = f"{FETCH_LEXICA}; {KEEP_THREE_FEATURES}"
STORED = "SELECT age, gender, topic FROM speaker_features ORDER BY dialogue, speaker"
GROUPED = """CREATE TABLE scores_by_group AS
    SELECT lexicon_pooled('age_gender', 'age', text), lexicon_pooled('age_gender', 'gender', text),
           lexicon_vector('fb_topics', text)
    FROM utterances WHERE corpus = 'calls' GROUP BY dialogue, speaker"""


def load_score_matrix(database: Path, sql: str) -> NDArray[np.float64]:
    """A row for each speaker: age, gender, then the topics."""
    return np.array(
        [[age, gender, *np.frombuffer(topics, np.float32)] for age, gender, topics in query_rows(database, sql)]
    )


def check_scores(expected: NDArray[np.float64], actual: NDArray[np.float64]) -> None:
    """The tokenizers differ in rare cases, so a few speakers' scores may."""
    assert expected.shape == actual.shape, f"{expected.shape} scores against {actual.shape}"
    assert np.mean(abs(expected[:, 0] - actual[:, 0]) < 0.1) > 0.97, "the ages differ"
    assert np.mean((expected[:, 1] > 0) == (actual[:, 1] > 0)) > 0.99, "the genders differ"
    assert np.linalg.norm(expected[:, 2:] - actual[:, 2:]) < 0.01 * np.linalg.norm(actual[:, 2:]), "the topics differ"


def time_extraction(bench: Bench, database: Path) -> Timing:
    timing = time_best_of(
        lambda: bench.time_colloq(switchboard.copy_database(database), "CALL extract_features('calls')"), 5
    )
    timing.result = load_score_matrix(database.with_name("copy.db"), STORED)
    return timing


def score_with_scipy(database: Path) -> None:
    texts = switchboard.group_texts_by_speaker(database, "calls")
    counts = pipeline.count_tokens(texts.values())
    people, topics = (pipeline.Lexicon(database, name).score_counts(counts) for name in ("age_gender", "fb_topics"))
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute("PRAGMA synchronous = NORMAL")
        connection.execute("CREATE TABLE peer (dialogue, speaker, age, gender, topic)")
        rows = ((*key, *person.tolist(), vector.tobytes()) for key, person, vector in zip(texts, people, topics))
        connection.executemany("INSERT INTO peer VALUES (?, ?, ?, ?, ?)", rows)


def run_benchmark(bench: Bench) -> Iterator[Row]:
    database = switchboard.create_database(bench, FETCH_LEXICA)
    [(feature_count,)] = query_rows(database, "SELECT count(*) FROM feature_definitions")
    assert feature_count == 12, f"there are {feature_count} default features, not 12"
    all_features = time_extraction(bench, database)
    bench.time_colloq(database, KEEP_THREE_FEATURES)
    colloq_timing, copy = time_extraction(bench, database), database.with_name("copy.db")
    peer_timing = time_best_of(
        lambda: bench.time_python(score_with_scipy, switchboard.copy_database(database), includes_startup=True)
    )
    check_scores(load_score_matrix(copy, STORED.replace("speaker_features", "peer")), colloq_timing.result)
    yield Row(JOB, "A regex and SciPy", peer_timing, colloq_timing, 4)
    np.testing.assert_array_equal(all_features.result, colloq_timing.result)
    yield Row("All twelve features, stored", "A regex and SciPy, for those three", peer_timing, all_features, 4)

    grouped = time_best_of(lambda: bench.time_colloq(switchboard.copy_database(database), GROUPED), 5)
    check_scores(load_score_matrix(copy, "SELECT * FROM scores_by_group"), colloq_timing.result)
    yield Row("The same in a GROUP BY", "`extract_features`", colloq_timing, grouped, 0.5)
