"""Fit the built-in formality weights, and write them to formality.tsv.

Usage: fit_formality.py COLLOQ RATINGS_FOLDER

The directory holds the four files of Pavlick and Tetreault (2016). Every fifth
sentence is left out of the fit, for the test of the weights.
"""

import json
import re
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

FIT = """
CALL train_lexicon('fitted', (SELECT text, rating, rowid FROM ratings));
SELECT term, weight FROM lexicon_terms WHERE lexicon = 'fitted' ORDER BY term;
"""


def read_ratings(directory: Path) -> list[tuple[str, float]]:
    """Each sentence, with its mean rating moved from -3..3 to 0..1."""
    ratings = []
    for genre in ("answers", "blog", "email", "news"):
        for line in (directory / f"{genre}.tsv").read_bytes().splitlines():
            mean, _, _, text = line.decode(errors="ignore").split("\t", 3)
            # Two of the files split contractions, as in "do n't".
            text = re.sub(r" (n't|'s|'m|'re|'ve|'ll|'d)\b", r"\1", text, flags=re.IGNORECASE)
            ratings.append((text, (float(mean) + 3) / 6))
    return ratings


def run_script(colloq: str, ratings: list[tuple[str, float]], sql: str) -> list[str]:
    """Run a script with the ratings in the table `ratings`; return each row as JSON."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "ratings.db"
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("CREATE TABLE ratings (text, rating)")
            database.executemany("INSERT INTO ratings VALUES (?, ?)", ratings)
        script = f"ATTACH :path AS other; {sql}"
        command = [colloq, "--jsonlines", "-p", f"path={path}", "-c", script]
        return subprocess.check_output(command, text=True).splitlines()


def main(colloq: str, directory: str) -> None:
    fitted_on = [row for index, row in enumerate(read_ratings(Path(directory))) if index % 5]
    summary, *terms = run_script(colloq, fitted_on, FIT)
    print(summary)
    lines = [f"{row['term']}\t{row['weight']:.3f}\n" for row in map(json.loads, terms)]
    Path(__file__).with_name("formality.tsv").write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
