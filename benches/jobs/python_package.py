"""The Python package: data frames in and out, and the same statements as through the program."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import pandas as pd
import switchboard
from harness import Bench, Row, Timing, time_best_of

import colloq

QUERY = "SELECT corpus, dialogue, position, speaker, text FROM utterances"
STATEMENTS = {
    "`SELECT 1`": "SELECT 1",
    "Two features of each speaker": "SELECT sum(length), sum(formality) FROM speaker_features",
    "`correlate` of n-grams": "CALL correlate('calls', 'age', 'ngrams')",
    "`measure_coordination`": "CALL measure_coordination('calls')",
    "Turns to Parquet": "COPY utterances TO 'turns.parquet'",
    "`audit_pii`": "CALL audit_pii('calls')",
    "`resample`, 1,000 personas": """CALL import_personas('p', (SELECT text FROM utterances LIMIT 1000));
        CALL resample('drawn', source => 'p')""",
    "`embed`, 300 turns": "SELECT count(embed(text)) FROM (SELECT text FROM utterances LIMIT 300)",
    "`simulate`, 2 dialogues": "CALL simulate('run', 'calls', method => 'paper', dialogues => 2, turns => 2, max_tokens => 30)",
}


def read_with_pandas(database: Path) -> None:
    with closing(sqlite3.connect(database)) as connection:
        pd.read_sql(QUERY, connection)


def read_with_colloq(database: Path) -> None:
    colloq.connect(database).sql(QUERY).df()


def fetch_with_sqlite3(database: Path) -> None:
    with closing(sqlite3.connect(database)) as connection:
        connection.execute(QUERY).fetchall()


def fetch_with_colloq(database: Path) -> None:
    colloq.connect(database).sql(QUERY).fetchall()


def run_script(database: Path, script: str) -> None:
    with colloq.connect(database) as connection:
        connection.sql(script)


def import_frame(database: Path) -> float:
    """Returns its seconds, without those of reading the frame."""
    frame = pd.read_csv("turns.csv", engine="pyarrow", keep_default_na=False)
    start = time.perf_counter()
    with colloq.connect(database) as connection:
        connection.register("frame", frame)
        connection.sql("CALL import_corpus('calls', (SELECT * FROM frame))")
    return time.perf_counter() - start


def compare_frames(bench: Bench) -> Iterator[Row]:
    switchboard.write_turns(bench.directory / "turns.csv", 1_000_000)
    database = bench.directory / "large.db"
    import_csv = partial(bench.time_python, run_script, database, "CALL import_corpus('calls', 'turns.csv')")
    csv_timing = bench.time_fresh_runs(database, import_csv, 5)
    expected = switchboard.query_rows(database, QUERY)
    frame_timing = bench.time_fresh_runs(database, lambda: Timing(bench.time_python(import_frame, database).result), 5)
    frame = colloq.connect(database).sql(QUERY).df()
    assert list(frame.itertuples(index=False, name=None)) == expected, "the rows differ"
    yield Row("`register` and `import_corpus`, 1M turns", "Importing the CSV", csv_timing, frame_timing, 1)
    for job, peer_name, functions, target in [
        ("`.df()`, 1M turns", "`pandas.read_sql`", (read_with_pandas, read_with_colloq), 2),
        ("`.fetchall()`, 1M turns", "`sqlite3`", (fetch_with_sqlite3, fetch_with_colloq), None),
    ]:
        peer_timing, colloq_timing = (time_best_of(partial(bench.time_python, it, database)) for it in functions)
        yield Row(job, peer_name, peer_timing, colloq_timing, target)


def run_benchmark(bench: Bench) -> Iterator[Row]:
    yield from compare_frames(bench)
    database = switchboard.create_database(bench)

    def time_statement(script: str, is_python: bool) -> Timing:
        copy = switchboard.copy_database(database)
        copy.with_name(f"{copy.name}-replies").unlink(missing_ok=True)
        return bench.time_python(run_script, copy, script) if is_python else bench.time_colloq(copy, script)

    for job, script in STATEMENTS.items():
        program_timing, python_timing = (time_best_of(partial(time_statement, script, it), 2) for it in (False, True))
        yield Row(f"{job}, from Python", "The program", program_timing, Timing(python_timing.seconds), 0.9)
