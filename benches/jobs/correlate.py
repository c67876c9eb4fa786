"""Switchboard's 1- to 3-grams against age, from the turns to the corrected p-values."""

import csv
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
import switchboard
from association import compute_associations
from harness import TOOLS, Bench, Row, Timing, time_best_of
from pipeline import TOKEN
from scipy import stats

JOB = "`correlate`, 1- to 3-grams of Switchboard"
MIN_SHARE = 0.05
#: r and p of each term.
Results = dict[str, tuple[float, float]]


def correlate_with_numpy(database: Path) -> Results:
    texts, dialogues = defaultdict(list), defaultdict(set)
    ages = dict(switchboard.query_rows(database, "SELECT speaker, avg(age) FROM participants GROUP BY speaker"))
    indices = {speaker: index for index, speaker in enumerate(ages)}
    for dialogue, speaker, text in switchboard.query_rows(database, "SELECT dialogue, speaker, text FROM utterances"):
        texts[speaker].append(text)
        dialogues[dialogue].add(indices[speaker])
    # The NUL between two turns is a token, and an n-gram that contains it is dropped.
    people = [TOKEN.findall("\0".join(texts[speaker]).lower()) for speaker in ages]
    terms, blocks = list[str](), []
    for length in (1, 2, 3):
        counts = [Counter(zip(*(tokens[start:] for start in range(length)))) for tokens in people]
        users = Counter[tuple[str, ...]]()
        for ngrams in counts:
            users.update(ngrams.keys())
        frequent = [ngram for ngram, count in users.items() if count >= MIN_SHARE * len(people) and "\0" not in ngram]
        rows, block = {ngram: row for row, ngram in enumerate(frequent)}, np.zeros((len(frequent), len(people)))
        for column, ngrams in enumerate(counts):
            known = ngrams.keys() & rows.keys()
            total = sum(count for ngram, count in ngrams.items() if "\0" not in ngram)
            block[[rows[ngram] for ngram in known], column] = [ngrams[ngram] / total for ngram in known]
        terms += map(" ".join, frequent)
        blocks.append(block)
    clusters = set(map(frozenset, dialogues.values()))
    r, p = compute_associations(np.vstack(blocks), np.array([*ages.values()]), np.empty((len(ages), 0)), clusters)
    stats.false_discovery_control(p)
    return dict(zip(terms, zip(r.tolist(), p.tolist())))


def correlate_with_dlatk(bench: Bench, database: Path) -> Timing:
    """The result has each term's r. DLATK's p-values are from Student's t alone."""
    # DLATK keeps its databases in ~/sqlite_data.
    path = bench.directory / "sqlite_data/calls.db"
    path.parent.mkdir()
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(f"""
            PRAGMA journal_mode = WAL;
            ATTACH '{database}' AS colloq;
            CREATE TABLE turns (message_id INTEGER PRIMARY KEY, person INTEGER, message TEXT);
            INSERT INTO turns SELECT NULL, speaker, text FROM utterances;
            CREATE INDEX turns_by_person ON turns (person);
            CREATE TABLE people (person INTEGER PRIMARY KEY, age REAL);
            INSERT INTO people SELECT speaker, avg(age) FROM participants GROUP BY speaker""")
    dlatk = [f"{TOOLS}/dlatk/bin/python", f"{TOOLS}/dlatk/bin/dlatkInterface.py", "--db_engine", "sqlite"]
    steps = [
        bench.time_command(
            *dlatk, *f"-d calls -t turns -g person --group_freq_thresh 1 {step}".split(), HOME=str(bench.directory)
        )
        for step in (
            f"--add_ngrams -n 1 2 3 --combine_feat_tables 1to3gram --feat_occ_filter --set_p_occ {MIN_SHARE}",
            "-f feat$1to3gram$turns$person$0_05 --outcome_table people --outcomes age --correlate --csv --output_name dlatk",
        )
    ]
    with (bench.directory / "dlatk.csv").open() as file:
        rows = [row for row in csv.reader(file) if len(row) > 2]
    correlations = {row[0]: float(row[1]) for row in rows[1:] if row[0] != "feature"}
    return Timing(sum(step.seconds for step in steps), max(step.megabytes for step in steps), correlations)


def run_benchmark(bench: Bench) -> Iterator[Row]:
    database = switchboard.create_database(bench)
    colloq_timing = time_best_of(lambda: bench.time_colloq(database, "CALL correlate('calls', 'age', 'ngrams')"))
    actual = {row[0]: (float(row[2]), float(row[3])) for row in csv.reader(colloq_timing.result.splitlines())}

    peer_timing = time_best_of(lambda: bench.time_python(correlate_with_numpy, database), 2)
    shared = actual.keys() & peer_timing.result.keys()
    errors = np.array(
        [
            [actual[term][0] - peer_timing.result[term][0], np.log(actual[term][1] / peer_timing.result[term][1])]
            for term in shared
        ]
    )
    # The regular expression splits a few tokens differently.
    assert len(shared) > 0.99 * len(actual) and all(np.quantile(abs(errors), 0.99, axis=0) < [0.002, 0.05]), errors
    yield Row(JOB, "NumPy and SciPy, the same test", peer_timing, colloq_timing, 2)

    peer_timing = correlate_with_dlatk(bench, database)
    differences = [
        abs(actual[term][0] - peer_timing.result[term]) for term in actual.keys() & peer_timing.result.keys()
    ]
    assert len(differences) > 0.9 * len(actual) and np.quantile(differences, 0.99) < 1e-3, max(differences)
    yield Row(JOB, "DLATK", peer_timing, colloq_timing, 20)
