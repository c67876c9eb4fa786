"""The errors of 2,000 topics over 2,310 pairs of speakers, with intervals and the human floor, from the turns."""

import csv
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pipeline
import switchboard
from harness import Bench, Row, time_best_of
from numpy.typing import NDArray

Matrix = NDArray[np.float32]
# As in colloq.
DRAWS, PAIR_DRAWS, GRAM_ROWS = 200, 1000, 1200
COLUMNS = (
    "average_error, error_of_average, error_of_dispersion, error_of_average_high, floor_of_average, floor_of_dispersion"
)


def resample_errors(rows: Matrix, dialogues: NDArray[np.int64], a: Matrix, b: Matrix) -> list[Matrix]:
    """Both errors for each pair of weightings, with the dispersion from the Gram matrix of a share of the rows."""
    mean_a, mean_b = ((side / side.sum(1, keepdims=True)) @ rows for side in (a, b))
    averages = np.linalg.norm(mean_a - mean_b, axis=1) / np.linalg.norm(mean_a, axis=1)
    kept = dialogues % -(-len(rows) // GRAM_ROWS) == 0
    centred = rows[kept] - rows[kept].mean(0)
    gram = centred @ centred.T
    counts = [side[:, kept].sum(1) for side in (a, b)]
    u = [side[:, kept] / count[:, None] for side, count in zip((a, b), counts)]
    linear, squared = ([shares @ matrix for shares in u] for matrix in (gram, gram * gram))

    def compute_inner_product(i: int, j: int) -> Matrix:
        biased = (u[i] * (squared[j] - linear[j] ** 2) - u[j] * linear[i] ** 2).sum(1) + (u[i] * linear[j]).sum(1) ** 2
        return np.asarray(biased * counts[i] / (counts[i] - 1) * counts[j] / (counts[j] - 1))

    return [
        averages,
        np.sqrt(
            abs(compute_inner_product(0, 0) - 2 * compute_inner_product(0, 1) + compute_inner_product(1, 1))
            / compute_inner_product(0, 0)
            * kept.mean()
        ),
    ]


def compare_with_numpy(database: Path) -> list[float]:
    rng, topics = np.random.default_rng(1), pipeline.Lexicon(database, "fb_topics")
    real, other = (switchboard.group_texts_by_speaker(database, name) for name in ("real", "other"))
    h, s, first, second = (
        topics.score_counts(pipeline.count_tokens(groups))
        for groups in (
            real.values(),
            (other[speaker] for speaker in real),
            (texts[: len(texts) // 2] for texts in real.values()),
            (texts[len(texts) // 2 :] for texts in real.values()),
        )
    )
    pairs = np.linalg.norm(h - s, axis=1) / np.linalg.norm(h, axis=1)
    of_average = np.linalg.norm(h.mean(0) - s.mean(0)) / np.linalg.norm(h.mean(0))
    cov_h, cov_s = (centred.T @ centred for centred in (h - h.mean(0), s - s.mean(0)))
    of_dispersion = np.linalg.norm(cov_s - cov_h) / np.linalg.norm(cov_h)

    ids, dialogues = np.unique([dialogue for dialogue, _ in real], return_inverse=True)
    speakers, people = np.unique([speaker for _, speaker in real], return_inverse=True)
    shares = np.full(len(speakers), 1 / len(speakers))
    drawn = rng.multinomial(len(speakers), shares, PAIR_DRAWS)[:, people].astype(np.float32)
    np.quantile(drawn @ pairs / drawn.sum(1), [0.025, 0.975])
    drawn, both = drawn[:DRAWS], np.tile(people, 2)
    spreads = resample_errors(np.vstack([h, s]), both, np.hstack([drawn, 0 * drawn]), np.hstack([0 * drawn, drawn]))
    median, high = np.quantile(spreads[0], [0.5, 0.975])
    dealt = rng.integers(0, 2, (DRAWS, len(ids)))[:, dialogues].astype(np.float32)
    dealt, both = np.hstack([dealt, 1 - dealt]), np.tile(dialogues, 2)
    floors = [np.median(spread) for spread in resample_errors(np.vstack([first, second]), both, dealt, 1 - dealt)]
    return [float(x) for x in (pairs.mean(), of_average, of_dispersion, of_average + high - median, *floors)]


def run_benchmark(bench: Bench) -> Iterator[Row]:
    database, count = bench.directory / "pair.db", len(switchboard.read_turns())
    for name in ("real", "other"):
        path = switchboard.write_turns(bench.directory / f"{name}.csv", count, shortened=name == "other")
        bench.time_colloq(database, f"CALL import_corpus('{name}', '{path}')")
    bench.time_colloq(database, "CALL fetch('dlatk')")
    peer_timing = time_best_of(lambda: bench.time_python(compare_with_numpy, database), 2)
    sql = f"CALL compare('real', 'other', features => 'topic'); SELECT {COLUMNS} FROM last_result"
    colloq_timing = time_best_of(lambda: bench.time_colloq(database, sql))
    found = np.array(list(csv.reader(colloq_timing.result.splitlines()))[-1], dtype=float)
    # The last three come from random draws.
    assert np.allclose(found, peer_timing.result, rtol=[0.01] * 3 + [0.15] * 3), f"{found} against {peer_timing.result}"
    yield Row("`compare`, 2,310 speakers and 2,000 topics", "NumPy and SciPy", peer_timing, colloq_timing, 2)
