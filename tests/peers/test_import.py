"""Files as pandas and pyarrow write them."""

import json
import os
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

TURNS = pd.DataFrame(
    {
        "Conversation ID": [7.0, 7.0, 8.0],
        "speaker": pd.Categorical(["007", "5e77", "007"]),
        "text": ['Say "hi",\ncafé', "NA", "None"],
        "age": [34, None, 34],
        "sent": pd.to_datetime(["2024-03-01 10:00"] * 3),
    }
)


def query_rows(directory: Path, sql: str) -> Any:
    """The rows of the script's last result."""
    command = [os.environ["COLLOQ"], "--json", "-c", sql]
    output = subprocess.check_output(command, cwd=directory, text=True)
    return json.loads(output[output.rfind("\n[") + 1 :])


def write_stream(path: Path) -> None:
    table = pa.Table.from_pandas(TURNS)
    with pa.ipc.new_stream(str(path), table.schema) as writer:
        writer.write_table(table)


WRITERS: dict[str, Callable[[Path], object]] = {
    "brotli.parquet": lambda path: TURNS.to_parquet(path, compression="brotli"),
    "binary.parquet": lambda path: TURNS.assign(text=TURNS.text.map(str.encode)).to_parquet(path),
    "columns.json": lambda path: TURNS.to_json(path, date_format="iso"),
    "split.json": lambda path: TURNS.to_json(path, orient="split", date_format="iso"),
    "t.csv": lambda path: TURNS.astype({"Conversation ID": int}).to_csv(path),
    "t.jsonl": lambda path: TURNS.to_json(path, orient="records", lines=True, date_format="iso"),
    "t.json": lambda path: TURNS.to_json(path, orient="table"),
    "t.parquet": TURNS.to_parquet,
    "gzip.parquet": lambda path: TURNS.to_parquet(path, compression="gzip"),
    "t.feather": TURNS.to_feather,
    "stream.arrow": write_stream,
    "t.xlsx": lambda path: TURNS.to_excel(path, startrow=2, startcol=1, index=False),
}


@pytest.mark.parametrize("file", WRITERS)
def test_turns_read_the_same_in_every_format(tmp_path: Path, file: str) -> None:
    WRITERS[file](tmp_path / file)
    rows = query_rows(
        tmp_path,
        f"""CALL import_corpus('c', '{file}');
        SELECT dialogue, speaker, text, age, datetime(u.meta ->> 'sent') AS sent
        FROM utterances AS u JOIN participants USING (corpus, dialogue, speaker)""",
    )
    assert [list(row.values()) for row in rows] == [
        ["7", "007", 'Say "hi",\ncafé', 34, "2024-03-01 10:00:00"],
        ["7", "5e77", "NA", None, "2024-03-01 10:00:00"],
        ["8", "007", "None", 34, "2024-03-01 10:00:00"],
    ]


def test_chat_messages_read_from_parquet(tmp_path: Path) -> None:
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    pq.write_table(pa.table({"messages": [messages[:1], messages]}), tmp_path / "t.parquet")
    sql = """CALL import_corpus('c', 't.parquet');
        SELECT role, text AS content FROM utterances WHERE dialogue = '2'"""
    assert query_rows(tmp_path, sql) == messages
