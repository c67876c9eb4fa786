"""ConvoKit's coordination for the turns of a colloq database, and its word lists as a LIWC dictionary."""

import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

#: colloq's call, after `install_convokit`.
IMPORT_MARKERS = "CALL import_lexicon('markers', 'markers.dic')"
#: Each category's score, by dialogue, speaker and partner.
Scores = dict[tuple[str, ...], dict[str, float]]


def install_convokit(directory: Path) -> None:
    """Installs ConvoKit into `directory`, and writes its word lists there as markers.dic."""
    # Its full requirements bring spaCy and more, which coordination does not use.
    arguments = ["install", "--quiet", "--no-deps", "--target", str(directory), "convokit==5.0.0"]
    subprocess.run([sys.executable, "-m", "pip", *arguments], check=True)
    lines = (directory / "convokit/data/coord-liwc-patterns.txt").read_text().splitlines()
    header, numbers = "", dict[str, set[str]]()
    for number, (category, patterns) in enumerate((line.split("\t") for line in lines), 1):
        header += f"{number}\t{category}\n"
        for pattern in patterns.split("|"):
            term = pattern.replace(r"\b", "") + ("" if pattern.endswith(r"\b") else "*")
            numbers.setdefault(term, set()).add(str(number))
    terms = "".join("\t".join([term, *sorted(categories)]) + "\n" for term, categories in numbers.items())
    (directory / "markers.dic").write_text(f"%\n{header}%\n{terms}")


def compute_coordination(directory: Path, database: Path) -> tuple[float, Scores]:
    """The seconds from reading the turns to the scores, without imports, and those scores."""
    sys.path.insert(0, str(directory))
    from convokit import Coordination, Corpus, Speaker, Utterance

    start = time.perf_counter()
    with closing(sqlite3.connect(database)) as connection:
        turns = connection.execute("SELECT dialogue, position, speaker, text FROM utterances").fetchall()
    speakers = {key: Speaker(id="\t".join(key)) for key in {(turn[0], turn[2]) for turn in turns}}
    utterances = [
        Utterance(
            id=f"{dialogue}-{position}",
            speaker=speakers[dialogue, speaker],
            conversation_id=f"{dialogue}-1",
            reply_to=f"{dialogue}-{position - 1}" if position > 1 else None,
            text=text,
        )
        for dialogue, position, speaker, text in turns
    ]
    corpus, coordination = Corpus(utterances=utterances), Coordination()
    coordination.fit(corpus)
    pairs = coordination.pairwise_scores(corpus, corpus.speaking_pairs())
    scores: Scores = {(*a.id.split("\t"), b.id.split("\t")[1]): score for (a, b), score in pairs.items()}
    return time.perf_counter() - start, scores


def list_differences(expected: Scores, rows: list[dict[str, str]]) -> list[float]:
    """The absolute difference of each of ConvoKit's scores from that in colloq's `rows`."""
    actual = {(row["dialogue"], row["speaker"], row["partner"]): row for row in rows}
    return [
        abs(score - float(actual[dialogue, speaker, partner][category] or "inf"))
        for (dialogue, speaker, partner), scores in expected.items()
        for category, score in scores.items()
    ]
