"""Starting, opening a database of a million turns, and answering `SELECT 1`."""

import statistics
import subprocess
import time
from collections.abc import Iterator

import switchboard
from harness import COLLOQ, Bench, Row, Timing

RUNS = 200


def run_benchmark(bench: Bench) -> Iterator[Row]:
    database, path = bench.directory / "large.db", switchboard.write_turns(bench.directory / "turns.csv", 1_000_000)
    bench.time_colloq(database, f"CALL import_corpus('calls', '{path}'); CALL fetch('dlatk')")

    def time_startup(program: str, sql: str) -> Timing:
        line = [program, "-list", "-noheader", str(database), sql]
        timing, seconds = bench.time_command(*line), []
        assert timing.result == "1\n", f"{program} printed {timing.result}"
        for _ in range(RUNS):
            begun = time.perf_counter()
            subprocess.run(line, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, check=True)
            seconds.append(time.perf_counter() - begun)
        return Timing(statistics.median(seconds), timing.megabytes)

    # Older versions of SQLite answer the first without reading the schema.
    for sql in "SELECT 1", "SELECT count(*) FROM corpora":
        yield Row(
            f"Start, open a large database, `{sql}`",
            "sqlite3",
            time_startup("sqlite3", sql),
            time_startup(COLLOQ, sql),
            0.5,
        )
