"""Running a program or a Python function in a process of its own, for its time and its peak memory."""

import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

COLLOQ = os.environ["COLLOQ"]
DATA = Path(os.environ["COLLOQ_TEST_DATA"])
TOOLS = Path(os.environ["COLLOQ_BENCH_TOOLS"])


@dataclass
class Timing:
    seconds: float
    megabytes: float = 0
    #: What a program printed, or what a function returned.
    result: Any = None


@dataclass
class Row:
    job: str
    peer: str
    peer_timing: Timing
    colloq_timing: Timing
    #: The least ratio of the peer's time to colloq's. None for a peer that is less accurate than colloq.
    target: float | None
    max_megabytes: int | None = None


def has_cpu_feature(name: str) -> bool:
    """Whether one of the processor's flags contains `name`, as avx512_bf16 contains bf16."""
    return name in Path("/proc/cpuinfo").read_text()


def time_best_of(run: Callable[[], Timing], times: int = 3) -> Timing:
    return min((run() for _ in range(times)), key=lambda timing: timing.seconds)


@dataclass
class Bench:
    #: An empty directory, removed after the job. Every process starts in it.
    directory: Path

    def time_command(self, *arguments: str | Path, **environment: str) -> Timing:
        """Times a whole process."""
        memory = self.directory / "memory.txt"
        # A direct child would inherit this process's peak memory.
        line = ["/usr/bin/time", "-f", "%M", "-o", str(memory), *map(str, arguments)]
        # Otherwise this process would pay for writing out what the last one left in the page cache.
        os.sync()
        start = time.perf_counter()
        process = subprocess.run(
            line, cwd=self.directory, env=os.environ | environment, input=b"", capture_output=True, check=False
        )
        seconds = time.perf_counter() - start
        if process.returncode != 0:
            raise RuntimeError(f"{arguments[0]}: {process.stderr.decode()[-2000:]}")
        return Timing(seconds, int(memory.read_text()) / 1024, process.stdout.decode())

    def time_fresh_runs(self, output_path: str | Path, run: Callable[[], Timing], times: int = 3) -> Timing:
        """The best of several runs, each without the file that the last one made."""

        def run_once() -> Timing:
            (self.directory / output_path).unlink(missing_ok=True)
            return run()

        return time_best_of(run_once, times)

    def time_colloq(self, database: str | Path, sql: str, **environment: str) -> Timing:
        """Times a whole process. The result is CSV without a header."""
        mirror = str(DATA / "mirror")
        return self.time_command(COLLOQ, "--csv", "--noheader", database, sql, COLLOQ_MIRROR=mirror, **environment)

    def time_python(
        self, function: Callable[..., Any], *arguments: Any, includes_startup: bool = False, **environment: str
    ) -> Timing:
        """Times a module's function in a new process: without Python's start and imports, unless `includes_startup`."""
        pickle_path = self.directory / "call.pickle"
        pickle_path.write_bytes(pickle.dumps((function, arguments)))
        process = self.time_command(sys.executable, __file__, pickle_path, **environment)
        seconds, result = pickle.loads(pickle_path.read_bytes())
        return Timing(process.seconds if includes_startup else seconds, process.megabytes, result)


def run_pickled_call(pickle_path: Path) -> None:
    function, arguments = pickle.loads(pickle_path.read_bytes())
    start = time.perf_counter()
    result = function(*arguments)
    pickle_path.write_bytes(pickle.dumps((time.perf_counter() - start, result)))


if __name__ == "__main__":
    run_pickled_call(Path(sys.argv[1]))
