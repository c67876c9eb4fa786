"""The analysis commands at 10 times Switchboard, against their time and memory on Switchboard multiplied out."""

from collections.abc import Iterator
from functools import partial

import switchboard
from harness import Bench, Row, Timing, time_best_of

from jobs.scale import SLACK

FACTOR = 10
STEPS = {
    "`correlate` of n-grams": "CALL correlate('real', 'age', 'ngrams')",
    "`measure_coordination`": "CALL measure_coordination('real')",
}


def measure_steps(bench: Bench, factor: int) -> dict[str, Timing]:
    database = bench.directory / f"{factor}.db"
    switchboard.write_turns(bench.directory / "turns.csv", factor * len(switchboard.read_turns()))
    # A speaker's id is that in Switchboard, after the number of the copy.
    bench.time_colloq(
        database,
        f"""CALL import_corpus('real', 'turns.csv'); COPY survey FROM '{switchboard.PARTICIPANTS}';
        UPDATE participants SET age = people.age FROM (SELECT speaker_id, avg(age) AS age FROM survey GROUP BY 1) AS people
        WHERE people.speaker_id = CAST(substr(speaker, instr(speaker, '-') + 1) AS INTEGER)""",
    )
    return {step: time_best_of(partial(bench.time_colloq, database, sql)) for step, sql in STEPS.items()}


def run_benchmark(bench: Bench) -> Iterator[Row]:
    base, large = (measure_steps(bench, factor) for factor in (1, FACTOR))
    for step in STEPS:
        expected = Timing(base[step].seconds * FACTOR, base[step].megabytes * FACTOR)
        peer = f"{FACTOR} x its cost at 1x"
        yield Row(f"{step} at {FACTOR}x", peer, expected, large[step], 1 / SLACK, round(expected.megabytes))
