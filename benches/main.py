"""Runs the jobs in jobs/ and prints one Markdown table.

A job is a module with `run_benchmark(bench) -> Iterator[Row]`.
"""

import argparse
import importlib
import sys
import tempfile
from pathlib import Path

from harness import Bench, Row

JOBS = sorted(path.stem for path in Path(__file__).with_name("jobs").glob("[a-z]*.py"))
ONLY_BY_NAME = {"scale"}
COLUMNS = ["Job", "Peer", "Peer's time", "colloq's time", "Ratio", "Target", "Met", "Peer's memory", "colloq's memory"]


def format_duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def format_cells(row: Row) -> list[str]:
    ratio = row.peer_timing.seconds / row.colloq_timing.seconds
    target, verdict = "none", ""
    if row.target is not None:
        is_met = ratio >= row.target and (row.max_megabytes is None or row.colloq_timing.megabytes <= row.max_megabytes)
        target = f"{row.target:.3g}x" + (f", under {row.max_megabytes} MB" if row.max_megabytes else "")
        verdict = "yes" if is_met else "no"
    times = [format_duration(side.seconds) for side in (row.peer_timing, row.colloq_timing)]
    memories = [f"{side.megabytes:.0f} MB" if side.megabytes else "" for side in (row.peer_timing, row.colloq_timing)]
    ratio_text = f"{ratio:.3g}x" if ratio < 999 else f"{ratio:,.0f}x"
    return [row.job, row.peer, *times, ratio_text, target, verdict, *memories]


def print_row(line: list[str]) -> None:
    print("|", " | ".join(line), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/run", description="Times colloq beside its peers.")
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"{', '.join(JOBS)}; by default all but scale")
    names = parser.parse_args().jobs or [name for name in JOBS if name not in ONLY_BY_NAME]
    if unknown := set(names) - set(JOBS):
        parser.error(f"no job {', '.join(unknown)}; there are {', '.join(JOBS)}")
    print_row(COLUMNS)
    print_row(["---"] * len(COLUMNS))
    failures = []
    for name in names:
        with tempfile.TemporaryDirectory(prefix="colloq-bench-") as directory:
            try:
                for row in importlib.import_module(f"jobs.{name}").run_benchmark(Bench(Path(directory))):
                    print_row(format_cells(row))
            except (AssertionError, RuntimeError) as error:
                failures.append(f"{name} failed: {error}")
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
