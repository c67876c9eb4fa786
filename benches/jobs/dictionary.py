"""Every category of a dictionary with wildcards, for each speaker of Switchboard."""

import random
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import liwc
import numpy as np
import switchboard
from harness import Bench, Row, time_best_of

# LIWC2015 is sold, so the dictionary is made up in its size.
ENTRIES, CATEGORIES, STEM = 6400, 73, 6
WORD = re.compile(r"\w+(?:['-]+\w+)*")
SETUP = """CALL import_lexicon('liwc', 'made.dic'); DELETE FROM feature_definitions;
    CALL define_feature('categories', lexicon => 'liwc')"""


def write_dictionary(path: Path) -> None:
    """The commonest words, with the long ones as stems. No word matches two entries."""
    words = Counter(word for turn in switchboard.read_turns() for word in WORD.findall(turn[3].lower()))
    terms = (word if len(word) < STEM else word[:STEM] + "*" for word, _ in words.most_common() if word[0].isalpha())
    rng, numbers = random.Random(1), [str(number) for number in range(1, CATEGORIES + 1)]
    entries = [[term, *rng.sample(numbers, rng.randint(1, 5))] for term in dict.fromkeys(terms) if term[-2:-1] != "-"]
    lines = [["%"], *([number, f"c{number:0>2}"] for number in numbers), ["%"], *entries[:ENTRIES]]
    path.write_text("".join("\t".join(line) + "\n" for line in lines))


def score_with_liwc(database: Path) -> list[list[float]]:
    parse, names = liwc.load_token_parser("made.dic")
    scores = []
    for _, texts in sorted(switchboard.group_texts_by_speaker(database, "calls").items()):
        words = WORD.findall(" ".join(texts).lower())
        counts = Counter(category for word in words for category in parse(word))
        scores.append([counts[name] / len(words) for name in names])
    return scores


def run_benchmark(bench: Bench) -> Iterator[Row]:
    write_dictionary(bench.directory / "made.dic")
    database = switchboard.create_database(bench, SETUP)
    peer_timing = time_best_of(lambda: bench.time_python(score_with_liwc, database))
    colloq_timing = time_best_of(
        lambda: bench.time_colloq(switchboard.copy_database(database), "CALL extract_features('calls')"), 5
    )
    stored = switchboard.query_rows(
        database.with_name("copy.db"), "SELECT value FROM features ORDER BY dialogue, speaker"
    )
    scores = np.array([np.frombuffer(value, np.float32) for (value,) in stored])
    assert np.linalg.norm(scores - peer_timing.result) < 0.005 * np.linalg.norm(scores), "the scores differ"
    yield Row("LIWC-style scoring with wildcards", "liwc", peer_timing, colloq_timing, 30)
