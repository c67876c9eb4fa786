"""Coordination of each pair of partners in Switchboard, from the turns, with ConvoKit's word lists."""

import csv
from collections.abc import Iterator

import switchboard
from convokit_coordination import IMPORT_MARKERS, compute_coordination, install_convokit, list_differences
from harness import Bench, Row, Timing, time_best_of


def run_benchmark(bench: Bench) -> Iterator[Row]:
    install_convokit(bench.directory)
    database = switchboard.create_database(bench, IMPORT_MARKERS)
    peer_timing = bench.time_python(compute_coordination, bench.directory, database, HOME=str(bench.directory))
    seconds, expected = peer_timing.result
    colloq_timing = time_best_of(
        lambda: bench.time_colloq(database, "COPY (CALL measure_coordination('calls', 'markers')) TO 'out.csv'")
    )
    with (bench.directory / "out.csv").open() as file:
        differences = list_differences(expected, list(csv.DictReader(file)))
    equal_share = sum(difference < 1e-9 for difference in differences) / len(differences)
    assert equal_share > 0.99, f"only {equal_share:.1%} of the scores equal ConvoKit's"
    yield Row(
        "`measure_coordination`, 2,310 speakers", "ConvoKit", Timing(seconds, peer_timing.megabytes), colloq_timing, 20
    )
