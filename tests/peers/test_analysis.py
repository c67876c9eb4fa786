"""The analysis commands against statsmodels, SciPy's permutation test, NumPy and ConvoKit."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

ROOT = Path(__file__).parents[2]
DATA = Path(os.environ.get("COLLOQ_TEST_DATA", ROOT / "../shared/data"))
sys.path.insert(0, str(ROOT / "benches"))

import convokit_coordination
from association import compute_associations

WORDS = [f"w{index}" for index in range(12)]


def run_query(directory: Path, sql: str) -> pd.DataFrame:
    output = subprocess.check_output([os.environ["COLLOQ"], "--jsonlines", "t.db", sql], cwd=directory)
    return pd.DataFrame(map(json.loads, output.splitlines()))


def create_corpus(directory: Path, people_per_dialogue: int = 1) -> pd.DataFrame:
    """Imports the corpus `c`, and returns each person's attributes and rate of each word."""
    rng, count = np.random.default_rng(0), 240
    people = pd.DataFrame({"speaker": [f"p{index}" for index in range(count)], "age": rng.integers(18, 80, count)})
    people["dialogue"] = np.arange(count) // people_per_dialogue
    people["site"], people["arm"] = rng.choice(["x", "y", "z"], count), rng.choice(["new", "old"], count)
    people["score"] = rng.normal(people["age"] / 30 + (people["site"] == "y") + (people["arm"] == "new"))
    people["gift"] = np.exp(people["score"])
    means = np.outer(np.ones(count), np.geomspace(20, 0.15, len(WORDS)))
    means[:, ::2] *= np.exp(0.2 * people[["score"]].to_numpy())
    counts = rng.poisson(means)
    people.to_csv(directory / "people.csv", index=False)
    texts = [" ".join(np.repeat(WORDS, row)) for row in counts]
    people[["dialogue", "speaker"]].assign(text=texts).to_csv(directory / "turns.csv", index=False)
    run_query(directory, "CALL import_corpus('c', 'turns.csv', participants => 'people.csv')")
    people[WORDS] = counts / counts.sum(1, keepdims=True)
    return people


def analyze_words(directory: Path, command: str, arguments: str) -> pd.DataFrame:
    sql = f"CALL {command}('c', {arguments}, features => 'ngrams', longest_phrase => 1)"
    return run_query(directory, sql).set_index("feature").loc[WORDS]


@pytest.mark.parametrize("method", ["pearson", "spearman"])
def test_partial_correlations_agree_with_statsmodels(tmp_path: Path, method: str) -> None:
    people = create_corpus(tmp_path)
    actual = analyze_words(tmp_path, "correlate", f"'gift', controls => 'age, site', method => '{method}'")
    if method == "spearman":
        people[[*WORDS, "gift", "age"]] = people[[*WORDS, "gift", "age"]].rank()
    for word, row in actual.iterrows():
        model = smf.ols(f"gift ~ {word} + age + C(site)", people)
        classical, robust = model.fit(), model.fit(cov_type="HC3", use_t=True)
        t = classical.tvalues[word]
        assert row["r"] == pytest.approx(t / np.sqrt(t * t + classical.df_resid), abs=1e-9)
        expected_p = max(classical.pvalues[word], robust.pvalues[word])
        assert row["p"] == pytest.approx(expected_p) if expected_p > 0.1 else row["p"] >= expected_p * (1 - 1e-9)
        assert row["low"] < row["r"] < row["high"]
    assert list(actual["p_adjusted"]) == pytest.approx(list(stats.false_discovery_control(actual["p"])))


def test_effect_sizes_agree_with_statsmodels(tmp_path: Path) -> None:
    people = create_corpus(tmp_path)
    people["is_new"] = (people["arm"] == "new").astype(int)
    for word, row in analyze_words(tmp_path, "compare_groups", "'arm', controls => 'age, site'").iterrows():
        fit = smf.ols(f"{word} ~ is_new + age + C(site)", people).fit()
        assert row["effect_size"] == pytest.approx(fit.params["is_new"] / np.sqrt(fit.scale), abs=1e-9)
        assert row["p"] >= fit.get_robustcov_results("HC3", use_t=True).t_test("is_new").pvalue * (1 - 1e-9)
        assert [row["mean_a"], row["mean_b"]] == pytest.approx(list(people.groupby("arm")[word].mean()))


def test_p_values_of_a_skewed_outcome_are_no_smaller_than_a_permutation_tests(tmp_path: Path) -> None:
    people, rng = create_corpus(tmp_path), np.random.default_rng(1)
    actual = analyze_words(tmp_path, "correlate", "'gift'")
    rates, gifts = stats.zscore(people[WORDS].to_numpy()), stats.zscore(people["gift"].to_numpy())
    null = rng.permuted(np.tile(gifts, (50_000, 1)), axis=1) @ rates
    upper = (null >= gifts @ rates).mean(0)
    expected = 2 * np.minimum(upper, 1 - upper)
    assert (expected < 0.1).sum() >= 3
    assert all((actual["p"] >= 0.8 * expected)[expected < 0.1])


def test_p_values_of_partners_agree_with_numpy(tmp_path: Path) -> None:
    people = create_corpus(tmp_path, people_per_dialogue=3)
    actual = analyze_words(tmp_path, "correlate", "'gift', controls => 'age'")
    clusters = {frozenset(members) for members in people.groupby("dialogue").groups.values()}
    r, p = compute_associations(
        people[WORDS].to_numpy().T, people["gift"].to_numpy(), people[["age"]].to_numpy(), clusters
    )
    assert list(actual["r"]) == pytest.approx(list(r))
    assert list(actual["p"]) == pytest.approx(list(p), rel=0.01)


def test_coordination_agrees_with_convokit(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("HOME", str(tmp_path))
    convokit_coordination.install_convokit(tmp_path)
    run_query(
        tmp_path,
        f"""COPY temp.turns FROM '{DATA}/corpora/switchboard/turns.csv'; {convokit_coordination.IMPORT_MARKERS};
        CALL import_corpus('c', (SELECT * FROM turns LIMIT 5000));
        COPY (CALL measure_coordination('c', 'markers')) TO 'out.csv'""",
    )
    _, expected = convokit_coordination.compute_coordination(tmp_path, tmp_path / "t.db")
    with (tmp_path / "out.csv").open() as file:
        differences = convokit_coordination.list_differences(expected, list(csv.DictReader(file)))
    assert len(differences) > 500 and max(differences) < 1e-9
