"""The gate's JUnit file in a standard parser, and bounded intervals against SciPy."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from junitparser import Failure, JUnitXml
from scipy import stats

MARKUP = ']]></failure><script>"&amp;'
SCRIPT = """
CALL import_sample('old');
CALL import_sample('new');
INSERT INTO run_checks SELECT name, '', :markup, 'sql', 'SELECT 1', 1 FROM corpora;
INSERT INTO check_results
SELECT corpus, dialogue, :markup, corpus = 'old', char(27, 65535) || :markup FROM dialogues;
CALL check_regression('old', 'new', margin => 0.5, junit => 'gate.xml');
"""


def compute_interval(values: list[float], minimum: float, maximum: float) -> list[float]:
    scale = f"value, {minimum}, {maximum}"
    sql = f"SELECT mean_low({scale}), mean_high({scale}) FROM json_each('{json.dumps(values)}')"
    output = subprocess.check_output([os.environ["COLLOQ"], "--json", "-c", sql])
    return list(json.loads(output)[0].values())


def test_junitparser_reads_the_file(tmp_path: Path) -> None:
    command = [os.environ["COLLOQ"], "-p", f"markup={MARKUP}", "-c", SCRIPT]
    assert subprocess.run(command, cwd=tmp_path, check=False).returncode == 3
    [suite] = JUnitXml.fromfile(str(tmp_path / "gate.xml"))
    cases = {case.name: case for case in suite}
    # The required check, its rate, the rate of all checks, and two error rates.
    assert (len(cases), suite.tests, suite.failures) == (5, 5, 3)
    assert sum(case.is_passed for case in suite) == 2
    assert all(case.classname and case.time == 0 for case in suite)
    [failure] = cases[f"required check '{MARKUP}'"].result
    assert isinstance(failure, Failure)
    assert failure.message == "regression: failed in 12 of 12 dialogues"
    assert f"failed: {MARKUP}" in failure.text


@pytest.mark.parametrize(("passed", "count"), [(0, 1), (2, 2), (3, 10), (199, 200), (900, 5000)])
def test_binary_values_give_the_clopper_pearson_interval(passed: int, count: int) -> None:
    expected = stats.binomtest(passed, count).proportion_ci(method="exact")
    values = [1.0] * passed + [0.0] * (count - passed)
    assert compute_interval(values, 0, 1) == pytest.approx(list(expected), abs=1e-6)


@pytest.mark.parametrize("count", [3, 10, 100])
def test_scores_give_gaffkes_interval(count: int) -> None:
    rng = np.random.default_rng(count)
    values = rng.choice([1.0, 2.0, 3.0, 4.0, 5.0], count, p=[0.1, 0.1, 0.1, 0.3, 0.4]).tolist()
    weights = rng.dirichlet(np.ones(count + 1), 100_000)
    low, high = np.quantile(weights @ [*values, 1], 0.025), np.quantile(weights @ [*values, 5], 0.975)
    assert compute_interval(values, 1, 5) == pytest.approx([low, high], abs=0.1)
