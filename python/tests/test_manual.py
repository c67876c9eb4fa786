"""The Python in the manual, with the default local model."""

import re
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs/python.md"


def test_the_examples_run(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    variables = {}
    exec("".join(re.findall(r"(?s)```python\n(.*?)```", PAGE.read_text())), variables)  # noqa: S102
    replies = variables["db"].sql("SELECT text FROM utterances WHERE corpus = 'run' AND role = 'assistant'").fetchall()
    assert replies and all(text.startswith("You said: ") for (text,) in replies)
