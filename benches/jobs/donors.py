"""The most similar persona that has each missing dimension, among 100,000 with given embeddings."""

import csv
import os
import re
import sqlite3
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
from harness import DATA, Bench, Row
from numpy.typing import NDArray
from switchboard import query_rows

PERSONAS, WIDTH, MISSING = 100_000, 384, 0.2
ROWS, COLUMNS = 512, 2048
DIMENSIONS = ["personality", "experience", "hobbies", "special_skills", "living_environment", "habits"]
DIMENSIONS += ["cultural_background", "external_features"]


def create_personas(bench: Bench, database: Path) -> NDArray[np.bool_]:
    """Returns which dimensions each persona has. These likes tell nobody's identity, so every donor is allowed."""
    text = (DATA / "corpora/personachat-personas/personas_validation.txt").read_text()
    found = set(re.findall(r"your persona: (i (?:like|love|enjoy) (?:[a-z]+ )*[a-z]+\.)", text))
    likes = sorted(like for like in found if not re.search(r" (my|being|american|french|italian)", like))
    rng = np.random.default_rng(1)
    has = rng.random((PERSONAS, len(DIMENSIONS))) > MISSING
    has[~has.any(axis=1), 0] = True
    with (bench.directory / "personas.csv").open("w", newline="") as file:
        cells = np.where(has, rng.choice(likes, has.shape), "")
        csv.writer(file).writerows([["id", *DIMENSIONS], *([index, *row] for index, row in enumerate(cells.tolist()))])
    bench.time_colloq(database, "CALL import_personas('many', 'personas.csv'); CREATE TABLE vectors (persona, vector)")
    # Loose clusters around a common direction, as sentence embeddings have.
    centres = rng.standard_normal((200, WIDTH), np.float32) + rng.standard_normal(WIDTH, np.float32)
    vectors = centres[rng.integers(0, len(centres), PERSONAS)] + rng.standard_normal((PERSONAS, WIDTH), np.float32)
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.executemany("INSERT INTO vectors VALUES (?, ?)", enumerate(map(bytes, vectors)))
    return has


def find_donors_with_numpy(database: Path, has: NDArray[np.bool_]) -> NDArray[np.float32]:
    vectors = np.frombuffer(b"".join(row[0] for row in query_rows(database, "SELECT vector FROM vectors")), np.float32)
    vectors = vectors.reshape(-1, WIDTH)
    # With the vectors centred and of unit length, their product is Pearson's r, and the cosine follows from it.
    means, norms = vectors.mean(axis=1), np.linalg.norm(vectors, axis=1)
    vectors = vectors - means[:, None]
    spreads = np.linalg.norm(vectors, axis=1)
    vectors /= spreads[:, None]
    shares, offsets = spreads / norms, means * WIDTH**0.5 / norms
    penalties = np.where(has, 0, -9).astype(np.float32).T.copy()
    similarities, donors = np.full(has.shape, -np.inf, np.float32), np.zeros(has.shape, int)

    def search_block(block: NDArray[np.int64]) -> None:
        own, lacking = vectors[block], [np.flatnonzero(~column) for column in has[block].T]
        for start in range(0, len(vectors), COLUMNS):
            others = slice(start, start + COLUMNS)
            twice = own @ vectors[others].T
            twice *= shares[block, None] * shares[others] + 1
            twice += offsets[block, None] * offsets[others]
            for dimension, rows in enumerate(lacking):
                offered = twice[rows]
                offered += penalties[dimension, others]
                donor = offered.argmax(axis=1)
                similarity = offered[np.arange(len(rows)), donor] / 2
                better = similarity > similarities[block[rows], dimension]
                similarities[block[rows[better]], dimension] = similarity[better]
                donors[block[rows[better]], dimension] = start + donor[better]

    needy = np.flatnonzero(~has.all(axis=1))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(search_block, np.split(needy, range(ROWS, len(needy), ROWS))))
    return np.stack([donors.astype(np.float32), similarities])


def run_benchmark(bench: Bench) -> Iterator[Row]:
    database = bench.directory / "personas.db"
    has = create_personas(bench, database)
    # A block to a core is faster than OpenBLAS's own threads, which leave the scans to one core.
    peer_timing = bench.time_python(find_donors_with_numpy, database, has, OPENBLAS_NUM_THREADS="1")
    colloq_timing = bench.time_colloq(
        database, "CALL fill_personas('whole', source => 'many', embeddings => (SELECT * FROM vectors))"
    )
    found = query_rows(database, "SELECT persona + 0, dimension, donor + 0, similarity FROM persona_donors")
    assert len(found) == (~has).sum(), "some gaps have no donor"
    expected = np.array([peer_timing.result[:, persona, DIMENSIONS.index(name)] for persona, name, *_ in found])
    same = np.isclose([row[2:] for row in found], expected, rtol=0, atol=1e-5).mean(axis=0)
    # Rounding may settle a near tie either way.
    assert same[0] > 0.999 and same[1] == 1, f"{same[0]:.2%} of the donors and {same[1]:.2%} of the similarities agree"
    yield Row("Donors for 100,000 personas", "Blocked NumPy", peer_timing, colloq_timing, 1, max_megabytes=1024)
