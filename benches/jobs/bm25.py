"""A BM25 index of Switchboard's turns, and the ten best turns for each of many queries."""

import os
import random
import re
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path

import bm25s
import numpy as np
import switchboard
from harness import Bench, Row, Timing, time_best_of

QUERIES, K1, B = 10_000, 1.2, 0.75
# FTS5 scores every turn that has any of the words, so it gets a share of the queries and its time is scaled.
FTS5_QUERIES = 100
WORD = r"\w+(?:['-]+\w+)*"
TEXTS = "SELECT text FROM utterances WHERE corpus = 'calls'"
INDEX = "SELECT count(*) FROM bm25_search('calls', 'debt')"
SEARCH = "SELECT total(score) FROM queries, bm25_search('calls', query, 10) GROUP BY queries.rowid"


def search_with_bm25s(database: Path, queries: list[str]) -> tuple[float, float, list[float]]:
    def build_index(texts: list[str]) -> bm25s.BM25:
        built = bm25s.BM25(k1=K1, b=B, method="lucene", backend="numba")
        built.index(bm25s.tokenize(texts, token_pattern=WORD, stopwords=None, show_progress=False), show_progress=False)
        return built

    def search_index(built: bm25s.BM25, texts: list[str]) -> list[float]:
        words = [re.findall(WORD, text) for text in texts]
        scores = built.retrieve(words, k=10, n_threads=os.cpu_count(), show_progress=False).scores
        return list(scores.sum(axis=1) * (K1 + 1))

    # numba compiles on first use, which is not timed.
    search_index(build_index(queries[:100]), queries[:2])
    start = time.perf_counter()
    built = build_index([text for (text,) in switchboard.query_rows(database, TEXTS)])
    indexed = time.perf_counter()
    totals = search_index(built, queries)
    return indexed - start, time.perf_counter() - indexed, totals


def search_with_fts5(database: Path, queries: list[str]) -> tuple[float, float, list[float]]:
    connection, start = sqlite3.connect(database), time.perf_counter()
    connection.executescript(f"""PRAGMA temp_store = MEMORY;
        CREATE VIRTUAL TABLE temp.turns USING fts5(text, content = '', tokenize = "ascii tokenchars '''-'");
        INSERT INTO turns {TEXTS}""")
    indexed = time.perf_counter()
    sql = "SELECT -total(score) FROM (SELECT bm25(turns) AS score FROM turns(?) ORDER BY score LIMIT 10)"
    either = [" OR ".join(f'"{word}"' for word in query.split()) for query in queries[:FTS5_QUERIES]]
    totals = [connection.execute(sql, [query]).fetchone()[0] for query in either]
    return indexed - start, (time.perf_counter() - indexed) * len(queries) / FTS5_QUERIES, totals


def run_benchmark(bench: Bench) -> Iterator[Row]:
    # Runs of two to eight words from the turns themselves, common words included.
    rng, turns = random.Random(1), [re.findall(WORD, turn[3].lower()) for turn in switchboard.read_turns()]
    chosen = rng.sample([words for words in turns if len(words) >= 12], QUERIES)
    queries = [" ".join(words[4 : 4 + rng.randint(2, 8)]) for words in chosen]
    (bench.directory / "queries.csv").write_text("\n".join(["query", *queries]))
    database = switchboard.create_database(bench, "CREATE TABLE queries (query TEXT); COPY queries FROM 'queries.csv'")

    index = time_best_of(lambda: bench.time_colloq(database, INDEX), 5)
    search = time_best_of(lambda: bench.time_colloq(database, SEARCH))
    search.seconds -= index.seconds
    totals = np.array(search.result.split(), dtype=float)
    # FTS5's idf is not Lucene's, and is lower for common words.
    for name, peer, tolerance in ("bm25s with numba", search_with_bm25s, 0.01), ("FTS5", search_with_fts5, 0.25):
        timing = bench.time_python(peer, database, queries)
        indexing, searching, expected = timing.result
        agree = np.isclose(totals[: len(expected)], expected, rtol=tolerance)
        assert agree.mean() > 0.9, f"the scores of {name} differ for {1 - agree.mean():.0%} of the queries"
        yield Row("BM25: index 119,161 turns", name, Timing(indexing, timing.megabytes), index, 5)
        yield Row("BM25: top 10 for 10,000 queries", name, Timing(searching, timing.megabytes), search, 2)
