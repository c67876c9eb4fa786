"""Each reader of transcripts, logs and surveys, at a usual size and at ten times that."""

import json
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyreadstat
import switchboard
from harness import Bench, Row, Timing

TURN_COUNT = 20_000
TURNS_PER_CHAT = 20
START = datetime(2026, 1, 13, tzinfo=UTC)


def format_clock(seconds: int) -> str:
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.000"


def format_cue(index: int, text: str) -> str:
    return f"{index}\n{format_clock(index)} --> {format_clock(index + 1)}\nSpeaker {index % 2}: {text}\n\n"


def format_tier(index: int, text: str) -> str:
    return f"*SP{index % 2}:\tso {text} \x15{index}000_{index}900\x15\n"


def format_whatsapp_message(index: int, text: str) -> str:
    return f"{START + timedelta(minutes=index):%d/%m/%Y, %H:%M} - P{index % 2}: {text}\n"


def write_lines(format_turn: Callable[[int, str], str], path: Path, texts: list[str]) -> None:
    path.write_text("".join(format_turn(index, text) for index, text in enumerate(texts)))


def write_whisper(path: Path, texts: list[str]) -> None:
    segments = [{"start": index, "end": index + 1, "text": text} for index, text in enumerate(texts)]
    path.write_text(json.dumps({"segments": segments}))


def write_slack(path: Path, texts: list[str]) -> None:
    messages = [{"type": "message", "user": "U1", "ts": f"{index}.5", "text": text} for index, text in enumerate(texts)]
    path.write_text(json.dumps(messages))


def build_chatgpt_tree(texts: list[str]) -> dict[str, Any]:
    messages = [
        {"author": {"role": role}, "content": {"parts": [text]}}
        for role, text in zip(cycle(["user", "assistant"]), texts)
    ]
    nodes = {str(index): {"parent": str(index - 1), "message": message} for index, message in enumerate(messages)}
    return {"current_node": str(len(texts) - 1), "mapping": nodes}


def write_chatgpt(path: Path, texts: list[str]) -> None:
    starts = range(0, len(texts), TURNS_PER_CHAT)
    path.write_text(json.dumps([build_chatgpt_tree(texts[start : start + TURNS_PER_CHAT]) for start in starts]))


def build_frame(texts: list[str]) -> pd.DataFrame:
    dialogues = [index // TURNS_PER_CHAT for index in range(len(texts))]
    return pd.DataFrame({"dialogue": dialogues, "speaker": "a", "text": [text[:200] for text in texts]})


WRITERS: dict[str, Callable[[Path, list[str]], object]] = {
    "subtitles.vtt": partial(write_lines, format_cue),
    "talkbank.cha": partial(write_lines, format_tier),
    "whatsapp.txt": partial(write_lines, format_whatsapp_message),
    "whisper.json": write_whisper,
    "slack.json": write_slack,
    "chatgpt.json": write_chatgpt,
    "pandas.json": lambda path, texts: build_frame(texts).to_json(path),
    "spss.sav": lambda path, texts: pyreadstat.write_sav(build_frame(texts), path, row_compress=True),
    "stata.dta": lambda path, texts: build_frame(texts).to_stata(path, write_index=False, version=118),
}


def time_import(bench: Bench, name: str, turn_count: int) -> Timing:
    WRITERS[name](bench.directory / name, list(islice(cycle(turn[3] for turn in switchboard.read_turns()), turn_count)))
    database = bench.directory / "new.db"
    timing = bench.time_fresh_runs(
        database, lambda: bench.time_colloq(database, f"CALL import_corpus('calls', '{name}')")
    )
    assert switchboard.query_rows(database, "SELECT count(*) FROM utterances") == [(turn_count,)], f"{name} lost turns"
    return timing


def run_benchmark(bench: Bench) -> Iterator[Row]:
    for name in WRITERS:
        small, large = (time_import(bench, name, count) for count in (TURN_COUNT, 10 * TURN_COUNT))
        scaled = Timing(10 * small.seconds, 10 * small.megabytes)
        yield Row(f"Import {10 * TURN_COUNT:,} turns of {name}", "10 x a tenth of the turns", scaled, large, 0.7)
