"""Each step at 10 and 100 times Switchboard, against its time on Switchboard multiplied out."""

import os
from collections.abc import Iterator
from functools import partial

import switchboard
from harness import Bench, Row, Timing

# Caches hold less of a larger input, so half as much again still counts as in step.
SLACK, MEGABYTES = 1.5, 2048
STEPS = {
    "Import": "CALL import_corpus('real', 'turns.csv')",
    "Features": "CALL extract_features('real')",
    "Search": "SELECT * FROM bm25_search('real', 'credit card debt')",
    "Export turns": "COPY utterances TO 'out' (FORMAT parquet)",
    "Export features": "COPY speaker_features TO 'out' (FORMAT arrow)",
}
PAIR_STEPS = {
    "`compare`": "CALL compare('real', 'other', paired => true)",
    "`detect`": "CALL detect('real', 'other', paired => true, coherence => false, encoder => 'none')",
}
ADD = """INSERT INTO dialogues (corpus, dialogue) VALUES ('real', 'new');
    INSERT INTO utterances (corpus, dialogue, position, speaker, text) VALUES ('real', 'new', 1, 'a', 'Hello there.');
    SELECT length FROM speaker_features WHERE corpus = 'real' AND dialogue = 'new'"""


def measure_steps(bench: Bench, times: int) -> dict[str, Timing]:
    database, count = bench.directory / f"{times}.db", times * len(switchboard.read_turns())
    bench.time_colloq(database, "CALL fetch('dlatk')")
    switchboard.write_turns(bench.directory / "turns.csv", count)
    timings = {
        step: bench.time_fresh_runs("out", partial(bench.time_colloq, database, sql), 1) for step, sql in STEPS.items()
    }
    (bench.directory / "out").unlink()
    timings["Add"] = bench.time_colloq(database, ADD)
    assert timings["Add"].result == "2.0\n", "the new dialogue was not scored"
    switchboard.write_turns(bench.directory / "turns.csv", count, shortened=True)
    bench.time_colloq(database, "CALL import_corpus('other', 'turns.csv')")
    timings |= {step: bench.time_colloq(database, sql) for step, sql in PAIR_STEPS.items()}
    database.unlink()
    return timings


def run_benchmark(bench: Bench) -> Iterator[Row]:
    base = measure_steps(bench, 1)
    for times in map(int, os.environ.get("COLLOQ_BENCH_TIMES", "10 100").split()):
        timings = measure_steps(bench, times)
        for step in STEPS | PAIR_STEPS:
            linear_timing = Timing(base[step].seconds * times)
            yield Row(
                f"{step} at {times}x", f"{times} x its time at 1x", linear_timing, timings[step], 1 / SLACK, MEGABYTES
            )
        yield Row(
            f"Add a dialogue and score it at {times}x", "Scoring them all", timings["Features"], timings["Add"], 10
        )
