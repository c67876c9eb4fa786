"""The error aggregates, the detector and the formality weights, against other tools and real ratings."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

ROOT = Path(__file__).parents[2]
DATA = Path(os.environ.get("COLLOQ_TEST_DATA", ROOT / "../shared/data"))
sys.path.insert(0, str(ROOT / "assets"))


def query_rows(tmp_path, pairs, columns):
    with closing(sqlite3.connect(tmp_path / "pairs.db")) as database, database:
        database.execute("CREATE TABLE pairs (h, s)")
        database.executemany("INSERT INTO pairs VALUES (?, ?)", pairs)
    sql = f"ATTACH '{tmp_path}/pairs.db' AS other; SELECT {columns} FROM pairs"
    output = subprocess.check_output([os.environ["COLLOQ"], "--json", "-c", sql])
    return list(json.loads(output)[0].values())


ERRORS = "average_error(h, s), error_of_average(h, s), error_of_dispersion(h, s)"


def test_scalars_agree_with_numpy_and_scipy(tmp_path):
    rng = np.random.default_rng(1)
    h, s = rng.normal(20, 4, 500).round(1), rng.gamma(9, 3, 500).round(1)
    others = "wasserstein(h, s), ks_statistic(h, s), stddev(h), median(s), percentile(s, 90), corr(h, s)"
    expected = [
        np.mean(abs(h - s) / abs(h)),
        abs(h.mean() - s.mean()) / abs(h.mean()),
        abs(s.std(ddof=1) - h.std(ddof=1)) / h.std(ddof=1),
        stats.wasserstein_distance(h, s),
        stats.ks_2samp(h, s).statistic,
        h.std(ddof=1),
        np.median(s),
        np.percentile(s, 90),
        np.corrcoef(h, s)[0, 1],
    ]
    found = query_rows(tmp_path, zip(h.tolist(), s.tolist()), f"{ERRORS}, {others}")
    assert found == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("speakers", [48, 1100])
def test_vectors_of_2000_dimensions_agree_with_numpy(tmp_path, speakers):
    rng = np.random.default_rng(2)
    h, s = (rng.gamma(shape, 1e-4, (speakers, 2000)).astype("<f4") for shape in (0.5, 0.7))
    found = query_rows(tmp_path, [(a.tobytes(), b.tobytes()) for a, b in zip(h, s)], ERRORS)
    h, s, norm = h.astype(float), s.astype(float), np.linalg.norm
    expected = [
        np.mean(norm(h - s, axis=1) / norm(h, axis=1)),
        norm(h.mean(0) - s.mean(0)) / norm(h.mean(0)),
        norm(np.cov(s.T) - np.cov(h.T)) / norm(np.cov(h.T)),
    ]
    assert found == pytest.approx(expected, rel=1e-9)


def test_formality_predicts_ratings_that_it_was_not_fitted_on():
    from fit_formality import read_ratings, run_script

    left_out = read_ratings(DATA / "lexica/formality_pavlick")[::5]
    score = "max(0, min(1, lexicon_score('pavlick_formality', 'formality', text)))"
    rows = run_script(os.environ["COLLOQ"], left_out, f"SELECT {score} AS score FROM ratings")
    scores = [json.loads(row)["score"] for row in rows]
    assert stats.pearsonr(scores, [rating for _, rating in left_out]).statistic >= 0.65


def test_the_detector_agrees_with_scikit_learn(tmp_path):
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GroupKFold, cross_val_score

    # Openings against later turns of the same calls: different, but not by much.
    part = "SELECT dialogue, speaker, text FROM utterances WHERE corpus = 'all' AND dialogue < '2400'"
    sql = f"""
        CALL import_corpus('all', '{DATA}/corpora/switchboard/turns.csv');
        CALL import_corpus('a', ({part} AND position <= 12));
        CALL import_corpus('b', ({part} AND position BETWEEN 13 AND 24));
        SELECT corpus, dialogue, (SELECT json_group_array(token) FROM tokens(text)) AS tokens
        FROM utterances WHERE corpus <> 'all';
        CALL detect('a', 'b', coherence => false, encoder => 'none')"""
    output = subprocess.check_output([os.environ["COLLOQ"], "--jsonlines", "-c", sql], text=True)
    *turns, detected = [json.loads(line) for line in output.splitlines()][3:]
    vectorizer = TfidfVectorizer(tokenizer=json.loads, token_pattern=None, ngram_range=(1, 2), min_df=2)
    aucs = cross_val_score(
        LogisticRegression(),
        vectorizer.fit_transform(turn["tokens"] for turn in turns),
        [turn["corpus"] == "b" for turn in turns],
        groups=[turn["dialogue"] for turn in turns],
        cv=GroupKFold(5),
        scoring="roc_auc",
    )
    # The folds are drawn differently.
    assert detected["auc"] == pytest.approx(aucs.mean(), abs=0.02)


def test_the_encoder_detector_agrees_with_transformers_and_scikit_learn(tmp_path):
    sys.path.insert(0, str(ROOT / "benches"))
    from outside_detector import Encoder, compute_aucs

    # Users' first two turns against their next two.
    part = (
        "SELECT dialogue, speaker, text FROM utterances WHERE corpus = 'all' AND role = 'user' AND dialogue IN chosen"
    )
    sql = f"""
        CALL import_corpus('all', '{DATA}/chats/halie/turns.csv');
        CREATE VIEW chosen AS SELECT dialogue FROM dialogues WHERE corpus = 'all' ORDER BY dialogue LIMIT 120;
        CALL import_corpus('a', ({part} AND position <= 4));
        CALL import_corpus('b', ({part} AND position BETWEEN 5 AND 8));
        SELECT corpus, json_group_array(text) AS texts FROM utterances WHERE corpus <> 'all' GROUP BY corpus, dialogue;
        CALL detect('a', 'b', coherence => false, encoder => 'local:FacebookAI/roberta-base')"""
    output = subprocess.check_output([os.environ["COLLOQ"], "--jsonlines", "-c", sql], text=True)
    *dialogues, detected = [json.loads(line) for line in output.splitlines()][3:]
    sides = ([json.loads(row["texts"]) for row in dialogues if row["corpus"] == name] for name in "ab")
    turn_auc, conversation_auc = compute_aucs(Encoder(), *sides)
    # The folds are drawn differently.
    assert detected["encoder_auc"] == pytest.approx(turn_auc, abs=0.03)
    assert detected["conversation_auc"] == pytest.approx(conversation_auc, abs=0.04)


@pytest.mark.parametrize("n", [3, 4, 30, 1000, 10**5, 10**7])
def test_correlation_p_values_agree_with_scipy(tmp_path, n):
    t_values = np.array([0, 0.01, 1, 1.7, 1.8, 3, 10, 30])
    correlations = (t_values / np.sqrt(n - 2 + t_values**2)).tolist()
    actual = query_rows(tmp_path, [(0, 0)], ", ".join(f"corr_p_value({r}, {n})" for r in correlations))
    assert actual == pytest.approx(2 * stats.t.sf(t_values, n - 2), rel=1e-6, abs=0)
