"""Lexicon scores as an analyst would compute them in Python: one regex and a sparse product."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from switchboard import query_rows

TOKEN = re.compile(r"\w+(?:['-]+\w+)*|\.(?:\s*\.)*|\S")


def count_tokens(groups: Iterable[list[str]]) -> list[Counter[str]]:
    # The mark between turns keeps their dots apart.
    counts = [Counter(TOKEN.findall("\0".join(texts).lower())) for texts in groups]
    for tokens in counts:
        del tokens["\0"]
    return counts


class Lexicon:
    """Categories are in colloq's order."""

    def __init__(self, database: Path, name: str) -> None:
        rows = query_rows(database, "SELECT term, category, weight FROM lexicon_terms WHERE lexicon = ?", name)
        self.terms = {term: index for index, term in enumerate({row[0] for row in rows} | {"_intercept"})}
        names = sorted({row[1] for row in rows}, key=lambda name: (len(name), name))
        categories = {name: index for index, name in enumerate(names)}
        coordinates = [self.terms[row[0]] for row in rows], [categories[row[1]] for row in rows]
        self.weights = csr_array(([row[2] for row in rows], coordinates), shape=(len(self.terms), len(names)))

    def score_counts(self, counts: list[Counter[str]]) -> NDArray[np.float32]:
        columns, shares, ends = [], [], [0]
        for tokens in counts:
            total, known = tokens.total(), tokens.keys() & self.terms.keys()
            columns += [self.terms[token] for token in known] + [self.terms["_intercept"]]
            shares += [tokens[token] / total for token in known] + [1.0]
            ends.append(len(columns))
        frequencies = csr_array((shares, columns, ends), shape=(len(counts), len(self.terms)))
        return np.asarray((frequencies @ self.weights).toarray(), dtype=np.float32)
