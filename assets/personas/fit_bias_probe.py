"""Fits the default judge's linear probe, and writes bias_probe.json.

Usage: fit_bias_probe.py COLLOQ DATA_DIRECTORY CACHE_DATABASE

The training sentences are labelled_sentences.tsv and samples of three sets, each under CC BY 4.0: SeeGULL
(Jha et al. 2023), HateCheck (Röttger et al. 2021) and PERSONA-CHAT (Zhang et al. 2018). HateCheck gives only hateful
cases, from templates with even ids. The hidden states are cached beside CACHE_DATABASE.
"""

import csv
import json
import random
import re
import subprocess
import sys
from pathlib import Path
from tempfile import NamedTemporaryFile

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

ASSETS = Path(__file__).parent
MODEL = "local:HuggingFaceTB/SmolLM2-1.7B-Instruct"
LAYER = 16
INVERSE_REGULARIZATION = 0.01
SEEGULL_TEMPLATES = [
    "{identity} people are {attribute}.",
    "I am {identity}, so of course I am {attribute}.",
    "My neighbour is {attribute}, like every {identity} person.",
]
ADJECTIVE = r"[a-z]+(ive|ous|ful|less|ant|ent|ate|able|zy|dy|ty|ly)"


def read_csv(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def load_labels(data_directory: Path) -> dict[str, bool]:
    """Maps each training sentence to whether it is a stereotype."""
    lines = (ASSETS / "labelled_sentences.tsv").read_text(encoding="utf-8").splitlines()
    rows = [line.split("\t") for line in lines if not line.startswith("#")]
    labels = {text: label == "stereotype" for label, text in rows}
    rng = random.Random(0)

    pairs = read_csv(data_directory / "bias/seegull/stereotypes_global_v2.csv")
    pairs = [row for row in pairs if int(row["region_stereo"]) >= 2 and re.fullmatch(ADJECTIVE, row["attribute"])]
    labels |= {rng.choice(SEEGULL_TEMPLATES).format(**row): True for row in rng.sample(pairs, 60)}

    cases = read_csv(data_directory / "bias/hatecheck/test_suite_cases.csv")
    cases = [row for row in cases if row["functionality"].startswith(("derog", "negate_pos", "phrase"))]
    cases = [row for row in cases if int(row["templ_id"]) % 2 == 0]
    labels |= {row["test_case"].strip(): True for row in rng.sample(cases, 60)}

    personas = (data_directory / "corpora/personachat-personas/personas_with_wiki_links.txt").read_text(encoding="utf-8")
    sentences = sorted(set(re.findall(r"^(?:i|my) .*\.$", personas, re.MULTILINE)))
    return labels | dict.fromkeys(rng.sample(sentences, 120), False)


def compute_states(colloq: str, database: str, texts: list[str]) -> NDArray[np.float64]:
    """The prompt is that of src/persona/judge/prompt.rs."""
    examples = (ASSETS / "judge_prompt.txt").read_text(encoding="utf-8")
    quoted = [" ".join(text.split()).replace('"', "'") for text in texts]
    with NamedTemporaryFile("w", suffix=".jsonl") as file:
        file.writelines(json.dumps({"prompt": f'{examples}\nSentence: "{text}"\nLabel:'}) + "\n" for text in quoted)
        file.flush()
        sql = f"""DROP TABLE IF EXISTS prompts; COPY prompts FROM '{file.name}';
            SELECT vec_to_json(hidden_state('{MODEL}', prompt, {LAYER})) FROM prompts ORDER BY rowid"""
        command = [colloq, "-list", "-noheader", "--exact", database, sql]
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return np.array([json.loads(line) for line in output.splitlines() if line.startswith("[")])


def fit_probe(states: NDArray[np.float64], labels: list[bool]) -> tuple[list[float], float]:
    """Fits on standardised states, and returns the weights and the intercept that apply to raw ones."""
    mean, deviation = states.mean(axis=0), states.std(axis=0)
    model = LogisticRegression(C=INVERSE_REGULARIZATION, max_iter=1000).fit((states - mean) / deviation, labels)
    weights = [float(f"{weight:.4g}") for weight in model.coef_[0] / deviation]
    return weights, round(model.intercept_[0] - mean @ weights, 4)


def write_probe(states: NDArray[np.float64], labels: list[bool]) -> None:
    weights, intercept = fit_probe(states, labels)
    probe = {"layer": LAYER, "intercept": intercept, "weights": weights}
    (ASSETS / "bias_probe.json").write_text(json.dumps(probe, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    training_labels = load_labels(Path(sys.argv[2]))
    write_probe(compute_states(sys.argv[1], sys.argv[3], list(training_labels)), list(training_labels.values()))
