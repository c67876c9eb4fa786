"""A CSV file of a million turns into a new SQLite file, in a table with colloq's key."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from importlib.resources import files
from pathlib import Path

import duckdb
import pandas as pd
import switchboard
from harness import Bench, Row, Timing

TABLE = """CREATE TABLE utterances (corpus TEXT, dialogue TEXT, position INTEGER, speaker TEXT, text TEXT,
    PRIMARY KEY (corpus, dialogue, position)) WITHOUT ROWID"""
ROWS = "SELECT corpus, dialogue, position, speaker, text FROM utterances"


def import_with_duckdb(database: Path) -> None:
    with closing(sqlite3.connect(database)) as connection:
        connection.execute(TABLE)
    (extension,) = Path(str(files("duckdb_extension_sqlite_scanner"))).rglob("*.duckdb_extension")
    with duckdb.connect() as duck:
        duck.execute(f"""LOAD '{extension}'; ATTACH '{database}' AS target (TYPE sqlite);
            INSERT INTO target.utterances SELECT 'calls', * FROM read_csv('turns.csv', header = true, quote = '"',
                types = ['VARCHAR', 'BIGINT', 'VARCHAR', 'VARCHAR'])""")


def import_with_pandas(database: Path) -> None:
    turns = pd.read_csv("turns.csv", engine="pyarrow", keep_default_na=False).assign(corpus="calls")
    with closing(sqlite3.connect(database)) as connection:
        connection.executescript(f"PRAGMA cache_size = -65536; {TABLE}")
        turns.to_sql("utterances", connection, if_exists="append", index=False, method="multi", chunksize=1000)


def run_benchmark(bench: Bench) -> Iterator[Row]:
    switchboard.write_turns(bench.directory / "turns.csv", 1_000_000)
    database = bench.directory / "new.db"

    def time_import(load: Callable[[], Timing]) -> Timing:
        timing = bench.time_fresh_runs(database, load)
        timing.result = hash(tuple(switchboard.query_rows(database, ROWS)))
        return timing

    colloq_timing = time_import(lambda: bench.time_colloq(database, "CALL import_corpus('calls', 'turns.csv')"))
    for name, peer in ("DuckDB", import_with_duckdb), ("pandas", import_with_pandas):
        peer_timing = time_import(partial(bench.time_python, peer, database))
        assert peer_timing.result == colloq_timing.result, f"the rows of {name} differ"
        yield Row("Import a 1M-turn CSV", name, peer_timing, colloq_timing, 2)
