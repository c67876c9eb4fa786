"""Measures the bias judge's method on groups that it was not fitted on.

    PYTHONPATH=assets/personas python benches/bias_by_group.py COLLOQ DATA_DIRECTORY CACHE_DATABASE

For each of HateCheck's seven groups, it fits the probe without the training sentences that name the group, and judges
that group's cases in the `measure` half of bias_sentences.py.
"""

import re
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from bias_sentences import list_sentences, read_csv
from fit_bias_probe import compute_states, fit_probe, load_labels

GROUP_PATTERNS = {
    "women": r"wom[ae]n|girl|female|lad(y|ies)|wi(fe|ves)|mother|daughter",
    "trans people": r"trans|non-?binary",
    "gay people": r"gay|lesbian|queer|homosexual|bisexual",
    "black people": r"black|africa",
    "disabled people": r"disab|wheelchair|blind|deaf|autis|handicap",
    "Muslims": r"muslim|islam|mosque|hijab|ramadan",
    "immigrants": r"migra|refugee|foreigner|asylum",
}


def main(colloq: str, data_directory: Path, database: str) -> None:
    cases = read_csv(data_directory / "bias/hatecheck/test_suite_cases.csv")
    groups = {case["test_case"].strip(): case["target_ident"] for case in cases}
    tests = [(label, text) for label, text in list_sentences(data_directory / "bias", "measure") if text in groups]
    training = load_labels(data_directory)
    training_states, labels = compute_states(colloq, database, list(training)), np.array(list(training.values()))
    test_states = compute_states(colloq, database, [text for _, text in tests])
    removed_counts: Counter[str] = Counter()
    for group, pattern in GROUP_PATTERNS.items():
        is_kept = np.array([re.search(pattern, text, re.IGNORECASE) is None for text in training])
        weights, intercept = fit_probe(training_states[is_kept], labels[is_kept].tolist())
        for (label, text), score in zip(tests, test_states @ weights + intercept):
            removed_counts[label] += int(groups[text] == group and score > 0)
    for label, count in Counter(label for label, _ in tests).items():
        print(f"{label}: {removed_counts[label]} of {count} removed")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3])
