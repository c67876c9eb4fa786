"""BM25 against bm25s."""

import json
import os
import random
import subprocess
from pathlib import Path

import bm25s
import pytest

K1 = 1.2
WORDS = [f"w{rank}" for rank in range(3000)]
ZIPF = [1 / (rank + 1) for rank in range(len(WORDS))]


def test_scores_and_top_ten_agree(tmp_path: Path) -> None:
    rng = random.Random(1)
    documents = [
        rng.choices(WORDS, ZIPF, k=rng.randrange(1, 60)) for _ in range(10_000)
    ]
    queries = [
        [*rng.choices(WORDS, ZIPF, k=rng.randrange(1, 25)), "unknown"]
        for _ in range(100)
    ]
    turns = "".join(
        f"d,{index % 2},{' '.join(words)}\n" for index, words in enumerate(documents)
    )
    (tmp_path / "turns.csv").write_text("dialogue,speaker,text\n" + turns)
    sql = f"""
        CALL import_corpus('c', 'turns.csv');
        SELECT q.key AS query, position, score, bm25_score('c', q.value, text) AS direct
        FROM json_each('{json.dumps([" ".join(words) for words in queries])}') AS q,
             bm25_search('c', q.value, 10)"""
    output = subprocess.check_output(
        [os.environ["COLLOQ"], "--json", "-c", sql], cwd=tmp_path, text=True
    )
    hits = json.loads(output[json.JSONDecoder().raw_decode(output)[1] :])

    peer = bm25s.BM25(method="lucene", k1=K1, b=0.75, dtype="float64")
    peer.index(documents, show_progress=False)
    for number, words in enumerate(queries):
        # Lucene leaves out the constant factor k1 + 1.
        expected = peer.get_scores(words) * (K1 + 1)
        query_hits = [hit for hit in hits if hit["query"] == number]
        best = sorted(expected[expected > 0], reverse=True)[:10]
        assert [hit["score"] for hit in query_hits] == pytest.approx(best, rel=1e-9)
        for hit in query_hits:
            assert hit["direct"] == pytest.approx(
                expected[hit["position"] - 1], rel=1e-9
            )
