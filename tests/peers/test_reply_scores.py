"""token_f1 against ParlAI's definition, bleu against sacrebleu, and intervals against SciPy."""

import json
import os
import random
import re
import string
import subprocess
from collections import Counter
from pathlib import Path

import pytest
import sacrebleu
from scipy import stats

PIECES = (
    "the a An THE theme dog Dog's cats i'm well-known 3.14 1,000 10-12 end. (so) a.b x_y "
    '&amp; &quot; <skipped> co-\n café naïve — “the” ... ! ? , . - $5 50% @me "a" / \\ ~ 你好'
)


def query_rows(directory: Path, rows: list[dict[str, object]], sql: str) -> list[dict[str, float]]:
    """Runs `sql` with `rows` as the JSON array `rows`."""
    text = json.dumps(rows).replace("'", "''")
    script = directory / "script.sql"
    script.write_text(f"WITH rows AS (SELECT value AS r FROM json_each('{text}')) {sql}")
    command = [os.environ["COLLOQ"], "--json", "-f", str(script)]
    result: list[dict[str, float]] = json.loads(subprocess.check_output(command))
    return result


def generate_pairs(count: int) -> list[dict[str, object]]:
    """Replies that are partly their references, in corpora of one to several pairs."""
    rng, pieces = random.Random(1), PIECES.split(" ")
    rows: list[dict[str, object]] = []
    for _ in range(count):
        reference = rng.choices(pieces, k=rng.randrange(15))
        reply = [w if rng.random() < 0.7 else rng.choice(pieces) for w in reference]
        reply = reply[rng.randrange(3) :] + rng.choices(pieces, k=rng.randrange(3))
        corpus = rng.randrange(count // 3)
        rows.append({"reply": " ".join(reply), "reference": " ".join(reference), "corpus": corpus})
    return rows


def compute_parlai_f1(reply: str, reference: str) -> float:
    """As parlai.core.metrics.F1Metric defines it. ParlAI itself is too heavy to install."""

    def count_words(text: str) -> Counter[str]:
        spaced = "".join(" " if c in string.punctuation else c for c in text.lower())
        return Counter(re.sub(r"\b(a|an|the)\b", " ", spaced).split())

    reply_counts, reference_counts = count_words(reply), count_words(reference)
    same = (reply_counts & reference_counts).total()
    if same == 0:
        return 0.0
    precision, recall = same / reply_counts.total(), same / reference_counts.total()
    return 2 * precision * recall / (precision + recall)


def test_f1(tmp_path: Path) -> None:
    rows = generate_pairs(2000)
    found = query_rows(tmp_path, rows, "SELECT token_f1(r ->> 'reply', r ->> 'reference') f FROM rows")
    expected = [compute_parlai_f1(str(row["reply"]), str(row["reference"])) for row in rows]
    assert [row["f"] for row in found] == pytest.approx(expected, abs=1e-12)


def test_bleu(tmp_path: Path) -> None:
    rows = generate_pairs(2000)
    sql = "SELECT r ->> 'corpus' c, bleu(r ->> 'reply', r ->> 'reference') b FROM rows GROUP BY 1"
    found = query_rows(tmp_path, rows, sql)
    assert len(found) > 500
    for result in found:
        corpus = [row for row in rows if row["corpus"] == result["c"]]
        replies, references = ([str(row[key]) for row in corpus] for key in ("reply", "reference"))
        expected = sacrebleu.corpus_bleu(replies, [references]).score / 100
        assert result["b"] == pytest.approx(expected, abs=1e-12), corpus


@pytest.mark.parametrize("count", [2, 3, 8, 31, 5000, 90_000])
def test_margin_of_error(tmp_path: Path, count: int) -> None:
    rng = random.Random(count)
    values = [rng.uniform(1, 5) for _ in range(count)]
    sql = "SELECT margin_of_error(r ->> 'x') m FROM rows"
    [found] = query_rows(tmp_path, [{"x": x} for x in values], sql)
    assert found["m"] == pytest.approx(stats.t.ppf(0.975, count - 1) * stats.sem(values))
