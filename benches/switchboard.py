"""The corpus that most jobs read, and larger ones made of it."""

import csv
import shutil
import sqlite3
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from typing import Any

from harness import DATA, Bench

TURNS = DATA / "corpora/switchboard/turns.csv"
PARTICIPANTS = DATA / "corpora/switchboard/participants.csv"
#: A dialogue and a speaker in it.
Speaker = tuple[str, str]


def create_database(bench: Bench, setup_sql: str = "") -> Path:
    """A database with the corpus `calls`."""
    path = bench.directory / "calls.db"
    load = f"CALL import_corpus('calls', '{TURNS}', participants => '{PARTICIPANTS}', topic => 'assigned_topic', "
    load += "contains_pii => false)"
    bench.time_colloq(path, f"{load}; {setup_sql}")
    return path


def copy_database(path: Path) -> Path:
    """A new copy for a run to change. It takes the place of the last one."""
    return Path(shutil.copy(path, path.with_name("copy.db")))


def query_rows(path: Path, sql: str, *parameters: Any) -> list[Any]:
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute(sql, parameters).fetchall()


def read_turns() -> list[list[str]]:
    """Dialogue, position, speaker and text."""
    with TURNS.open(newline="") as file:
        return list(csv.reader(file))[1:]


def write_turns(path: Path, count: int, shortened: bool = False) -> Path:
    """Writes `count` turns: Switchboard again and again, under new ids.

    `shortened` leaves out every third word, which makes a partner to compare with.
    """
    rows = read_turns()
    if shortened:
        rows = [[*row[:3], " ".join(w for index, w in enumerate(row[3].split()) if index % 3 != 2)] for row in rows]
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["dialogue", "position", "speaker", "text"])
        for index in range(count):
            repeat, (dialogue, position, speaker, text) = index // len(rows), rows[index % len(rows)]
            writer.writerow([f"{repeat}-{dialogue}", position, f"{repeat}-{speaker}", text])
    return path


def group_texts_by_speaker(path: Path, corpus: str) -> dict[Speaker, list[str]]:
    texts = defaultdict(list)
    for dialogue, speaker, text in query_rows(
        path, "SELECT dialogue, speaker, text FROM utterances WHERE corpus = ?", corpus
    ):
        texts[dialogue, speaker].append(text)
    return texts
