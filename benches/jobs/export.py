"""A million turns from SQLite to an Arrow file."""

from collections.abc import Iterator
from pathlib import Path

import adbc_driver_sqlite.dbapi as adbc
import pyarrow as pa
import switchboard
from harness import Bench, Row, time_best_of

JOB = "1M rows to Arrow"
SQL = "SELECT corpus, dialogue, position, speaker, text FROM utterances"


def export_with_adbc(database: Path) -> None:
    with adbc.connect(str(database)) as connection, connection.cursor() as cursor:
        cursor.adbc_statement.set_options(**{"adbc.sqlite.query.batch_rows": "16384"})
        batches = cursor.execute(SQL).fetch_record_batch()
        with pa.ipc.new_file("theirs.arrow", batches.schema) as writer:
            for batch in batches:
                writer.write_batch(batch)


def run_benchmark(bench: Bench) -> Iterator[Row]:
    database, path = bench.directory / "large.db", switchboard.write_turns(bench.directory / "turns.csv", 1_000_000)
    bench.time_colloq(database, f"CALL import_corpus('calls', '{path}')")
    peer_timing = bench.time_fresh_runs("theirs.arrow", lambda: bench.time_python(export_with_adbc, database), 5)
    colloq_timing = bench.time_fresh_runs(
        "ours.arrow", lambda: bench.time_colloq(database, f"COPY ({SQL}) TO 'ours.arrow'"), 5
    )
    tables = [pa.ipc.open_file(bench.directory / f"{name}.arrow").read_all() for name in ("theirs", "ours")]
    assert len(tables[0]) == 1_000_000 and tables[0].equals(tables[1]), "the tables differ"
    yield Row(JOB, "ADBC and pyarrow", peer_timing, colloq_timing, 2)
    stepping = time_best_of(lambda: bench.time_command("sqlite3", database, ".mode off", SQL), 5)
    yield Row(JOB, "Or: sqlite3 stepping through the rows", stepping, colloq_timing, 1 / 1.2)
