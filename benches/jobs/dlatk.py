"""The stored features again, against the toolkit that the lexica come from."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing

import numpy as np
import switchboard
from harness import TOOLS, Bench, Row, Timing
from switchboard import query_rows

from jobs import features


def run_benchmark(bench: Bench) -> Iterator[Row]:
    database = switchboard.create_database(bench, features.SETUP)
    colloq_timing = features.time_extraction(bench, database)

    # DLATK keeps its databases in ~/sqlite_data.
    path = bench.directory / "sqlite_data/calls.db"
    path.parent.mkdir()
    (lexica,) = TOOLS.glob("dlatk/lib/*/site-packages/dlatk/data/dlatk_lexica.db")
    path.with_name(lexica.name).write_bytes(lexica.read_bytes())
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(f"""
            PRAGMA journal_mode = WAL;
            ATTACH '{database}' AS colloq;
            CREATE TABLE turns (message_id INTEGER PRIMARY KEY, person INTEGER, message TEXT);
            INSERT INTO turns SELECT NULL, dense_rank() OVER (ORDER BY dialogue, speaker) - 1, text FROM utterances;
            CREATE INDEX turns_by_person ON turns (person)""")
    dlatk = [f"{TOOLS}/dlatk/bin/python", f"{TOOLS}/dlatk/bin/dlatkInterface.py", "--db_engine", "sqlite"]
    steps = [
        bench.time_command(*dlatk, *f"-d calls -t turns -g person {step}".split(), HOME=str(bench.directory))
        for step in (
            "--add_ngrams -n 1",
            "--add_lex_table -l dd_emnlp14_ageGender --weighted_lexicon",
            "--add_lex_table -l fb2000_cp --weighted_lexicon",
        )
    ]
    scores = np.zeros_like(colloq_timing.result)
    for (table,) in query_rows(path, "SELECT name FROM sqlite_schema WHERE type = 'table' AND name LIKE 'feat$cat%'"):
        for person, name, score in query_rows(path, f'SELECT group_id, feat, group_norm FROM "{table}"'):
            if name != "_intercept":
                scores[int(person), int(name) + 2 if name.isdigit() else ["age", "gender"].index(name.lower())] = score
    features.check_scores(scores, colloq_timing.result)
    peer_timing = Timing(sum(step.seconds for step in steps), max(step.megabytes for step in steps))
    yield Row(features.JOB, "DLATK", peer_timing, colloq_timing, 200)
