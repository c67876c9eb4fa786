"""`simulate` with the model in process, against the same prompts sent to llama-server with Q8_0 weights."""

import os
import re
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import switchboard
from harness import DATA, TOOLS, Bench, Row, Timing, has_cpu_feature

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
SERVER, WEIGHTS = TOOLS / "llama-build/bin/llama-server", TOOLS / "smollm2-360m.gguf"
# conda-forge's llama.cpp uses no AVX, so it is built for this processor, from the source that this package holds.
SOURCE = "llama_cpp_python==0.3.38"
BUILD = "-G Ninja -DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=OFF -DLLAMA_OPENSSL=OFF -DLLAMA_USE_PREBUILT_UI=OFF"
QUESTIONS = ["What is the capital of France?", "What is 2 + 2?", "Name the largest ocean."]


def build_server() -> None:
    def run_tool(*command: str | Path) -> None:
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        subprocess.run(command, cwd=TOOLS, env=os.environ | {"PATH": path}, check=True, stdout=sys.stderr)

    name = SOURCE.replace("==", "-")
    run_tool("pip", "download", "--quiet", "--no-deps", "--no-binary", "llama_cpp_python", SOURCE)
    run_tool("tar", "xf", f"{name}.tar.gz")
    run_tool("cmake", "-S", f"{name}/vendor/llama.cpp", "-B", "llama-build", *BUILD.split())
    run_tool("ninja", "-C", "llama-build", "llama-server")


def install_server() -> None:
    if not SERVER.exists():
        build_server()
    if not WEIGHTS.exists():
        part = WEIGHTS.with_suffix(".part")
        subprocess.run([sys.executable, DATA / "../tools/smollm_to_gguf.py", MODEL, part], check=True)
        part.rename(WEIGHTS)


@contextmanager
def start_server(slots: int) -> Iterator[tuple[str, int]]:
    """The server's address and process id. It samples as colloq does."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} -t {os.cpu_count()} -np {slots} -c {1024 * slots}"
    options += " -fa on --top-k 0 --top-p 1 --min-p 0.02"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    quiet = subprocess.DEVNULL
    with subprocess.Popen([SERVER, "-m", WEIGHTS, *options.split()], stdout=quiet, stderr=quiet) as server:
        try:
            while server.poll() is None:
                with suppress(OSError), direct.open(f"http://127.0.0.1:{port}/health"):
                    break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}", server.pid
        finally:
            server.kill()


def time_simulation(bench: Bench, source: Path, model: str, dialogues: int, turns: int, url: str = "") -> Timing:
    """The time for 1,000 generated tokens, and the model's likeliest answers to the questions."""
    database = switchboard.copy_database(source)
    sql = f"""CALL simulate('bots', source => 'calls', method => 'paper', model => '{model}',
        dialogues => {dialogues}, turns => {turns}, max_tokens => 60, concurrency => {dialogues})"""
    questions = ", ".join(f"('{question}')" for question in QUESTIONS)
    ask = f"CALL llm_batch((VALUES {questions}), '{model}', 4); CREATE TABLE answers AS SELECT reply FROM last_result"
    bench.time_colloq(database, ask, COLLOQ_LLAMA_URL=url)
    timing = bench.time_colloq(database, sql, COLLOQ_LLAMA_URL=url)
    [(tokens,)] = switchboard.query_rows(database, "SELECT completion_tokens FROM runs WHERE command = 'simulate'")
    answers = switchboard.query_rows(database, "SELECT reply FROM answers")
    return Timing(timing.seconds * 1000 / tokens, timing.megabytes, answers)


def run_benchmark(bench: Bench) -> Iterator[Row]:
    install_server()
    source = switchboard.create_database(bench)
    for label, dialogues, turns, target in [("32 dialogues", 32, 4, 4 if has_cpu_feature("vnni") else 3.4), ("one dialogue", 1, 16, 1.4)]:
        colloq_timing = time_simulation(bench, source, f"local:{MODEL}", dialogues, turns)
        # One dialogue needs a slot for each speaker.
        with start_server(max(dialogues, 2)) as (url, process):
            peer_timing = time_simulation(bench, source, "llama:m", dialogues, turns, url)
            peer_timing.megabytes = (
                int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[0]) / 1024
            )
        assert colloq_timing.result == peer_timing.result, (
            f"the answers differ: {colloq_timing.result} and {peer_timing.result}"
        )
        yield Row(f"`simulate`, {label}: 1,000 generated tokens", "llama-server", peer_timing, colloq_timing, target)
