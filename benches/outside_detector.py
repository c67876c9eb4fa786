"""How well a frozen RoBERTa tells a simulation from its source, computed without colloq.

    python benches/outside_detector.py DATABASE RUN...

It uses transformers and scikit-learn: layer 9 of roberta-base, the mean over a turn's tokens, standardised, then
logistic regression (C = 0.003) in six folds by dialogue. A conversation's score is the mean of its turns' scores.
"""

import json
import random
import re
import sqlite3
import sys
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from transformers import AutoModel, AutoTokenizer

MODEL = "FacebookAI/roberta-base"
LAYER = 9
FOLDS = 6
BATCH_SIZE = 32

#: The turns of each dialogue.
Sample = list[list[str]]


class Encoder:
    def __init__(self) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(MODEL)
        self.model = AutoModel.from_pretrained(MODEL, num_hidden_layers=LAYER, add_pooling_layer=False)
        self.vectors: dict[str, NDArray[np.float32]] = {}

    def encode_texts(self, texts: list[str]) -> NDArray[np.float32]:
        missing = sorted(set(texts) - self.vectors.keys(), key=len)
        for start in range(0, len(missing), BATCH_SIZE):
            batch = missing[start : start + BATCH_SIZE]
            inputs = self.tokenizer(batch, padding=True, truncation=True, return_tensors="pt")
            with torch.inference_mode():
                states = self.model(**inputs).last_hidden_state
            mask = inputs["attention_mask"].unsqueeze(-1)
            self.vectors.update(zip(batch, ((states * mask).sum(1) / mask.sum(1)).numpy(), strict=True))
        return np.stack([self.vectors[text] for text in texts])


def compute_aucs(encoder: Encoder, first: Sample, second: Sample) -> tuple[float, float]:
    """The AUC for turns and for conversations. The dialogues at one index share a fold."""
    conversations = [
        (label, index, turns) for label, side in enumerate([first, second]) for index, turns in enumerate(side)
    ]
    rows = [(label, index, text) for label, index, turns in conversations for text in turns]
    features = encoder.encode_texts([text for _, _, text in rows])
    labels, indices = np.array([row[:2] for row in rows]).T
    scores = np.zeros(len(rows))
    for fold in range(FOLDS):
        is_test = indices % FOLDS == fold
        classifier = make_pipeline(StandardScaler(), LogisticRegression(C=0.003, max_iter=1000))
        scores[is_test] = classifier.fit(features[~is_test], labels[~is_test]).decision_function(features[is_test])
    means = [
        (label, scores[(labels == label) & (indices == index)].mean()) for label, index, turns in conversations if turns
    ]
    return roc_auc_score(labels, scores), roc_auc_score(*zip(*means, strict=True))


@dataclass
class Run:
    simulated: Sample
    #: The turns that each simulated dialogue is scored against.
    real: Sample
    #: The same turns of as many other real dialogues.
    control: Sample
    end_reasons: list[str]


def load_run(database: sqlite3.Connection, name: str) -> Run:
    """A table `SOURCE_pii`, if present, holds the result of `audit_pii`, and is applied to the real turns."""
    (source,) = database.execute("SELECT source FROM corpora WHERE name = ?", [name]).fetchone()
    has_audit = database.execute("SELECT 1 FROM sqlite_schema WHERE name = ?", [f"{source}_pii"]).fetchone()

    def load_texts(corpus: str, dialogue: str, turn_count: int, is_one_sided: bool) -> list[str]:
        sql = "SELECT role, text FROM utterances WHERE corpus = ? AND dialogue = ? ORDER BY position LIMIT ?"
        turns = database.execute(sql, [corpus, dialogue, turn_count])
        texts = [text for role, text in turns if role == "user" or not is_one_sided]
        if has_audit and corpus == source:
            sql = f'SELECT value, surrogate FROM "{source}_pii" WHERE dialogue = ?'
            for value, surrogate in database.execute(sql, [dialogue]):
                texts = [re.sub(rf"(?i)\b{re.escape(value)}\b", surrogate, text) for text in texts]
        return texts

    sql = "SELECT dialogue, source_dialogue, end_reason, meta FROM dialogues WHERE corpus = ? ORDER BY rowid"
    # A second simulation of one source dialogue would put its real turns in two folds.
    dialogues = list({row[1]: row for row in database.execute(sql, [name])}.values())
    used = {row[1] for row in dialogues}
    others = [
        id for (id,) in database.execute("SELECT dialogue FROM dialogues WHERE corpus = ?", [source]) if id not in used
    ]
    random.Random(0).shuffle(others)
    run = Run([], [], [], [])
    for dialogue, source_dialogue, end_reason, meta_json in dialogues:
        meta = json.loads(meta_json)
        is_one_sided = "scored" in meta
        count = meta["scored"]["turns"] if is_one_sided else meta["held_out_turns"]
        run.simulated.append(load_texts(name, dialogue, count, is_one_sided))
        run.real.append(load_texts(source, source_dialogue, count, is_one_sided))
        run.control.extend([load_texts(source, others.pop(), count, is_one_sided)] if others else [])
        run.end_reasons.append(end_reason)
    return run


def describe_lengths(sample: Sample) -> str:
    lengths = np.array([len(text.split()) for turns in sample for text in turns])
    return f"{len(lengths)} turns of {lengths.mean():.1f} words, {(lengths <= 3).mean():.1%} with up to three"


def print_report(encoder: Encoder, name: str, run: Run) -> None:
    # If the run uses most of its source, the control is one half of the real dialogues against the other.
    half = len(run.real) // 2
    control = (run.real, run.control) if len(run.control) >= half else (run.real[:half], run.real[half:])
    print(f"{name}: {len(run.real)} dialogues")
    print("  AUC, turn and conversation: {:.3f}, {:.3f}".format(*compute_aucs(encoder, run.real, run.simulated)))
    print("  two human samples:          {:.3f}, {:.3f}".format(*compute_aucs(encoder, *control)))
    print(f"  real:      {describe_lengths(run.real)}\n  simulated: {describe_lengths(run.simulated)}")
    print("  ends:", {reason: run.end_reasons.count(reason) for reason in sorted(set(run.end_reasons), key=str)})


def main() -> None:
    database, encoder = sqlite3.connect(sys.argv[1]), Encoder()
    for name in sys.argv[2:]:
        print_report(encoder, name, load_run(database, name))


if __name__ == "__main__":
    main()
