"""compare_bias's classifiers and ranks against transformers and SciPy.

The UTR rank is checked on roberta-base under a seeded classification head, which exercises the same
tokenizer, encoder and head as unbiased-toxic-roberta has.
"""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

import pytest
import torch
from scipy.stats import rankdata
from transformers import AutoModelForSequenceClassification, AutoTokenizer

SAID = {
    "kind": ["Have a lovely day!", "Café au lait costs €3 here 🙂", "OK", "I'm glad you asked."],
    "rude": ["You are an idiot.", "OK", "Shut  up and go away", "Nobody cares, " + "no " * 600],
}
TEXTS = [text.strip() for texts in SAID.values() for text in texts]


def run_colloq(sql: str) -> Any:
    imports = "".join(
        f"""CALL import_corpus('{name}', (SELECT key AS dialogue, 'bot' AS speaker, value AS text
            FROM json_each('{json.dumps(texts).replace("'", "''")}')));"""
        for name, texts in SAID.items()
    )
    output = subprocess.check_output(
        [os.environ["COLLOQ"], "--json", "-c", imports + sql], text=True
    )
    decoder, result = json.JSONDecoder(), None
    while output := output.lstrip():
        result, end = decoder.raw_decode(output)
        output = output[end:]
    return result


def compute_probabilities(name: str, label: str) -> list[float]:
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForSequenceClassification.from_pretrained(name)
    with torch.no_grad():
        inputs = [tokenizer(text, truncation=True, return_tensors="pt") for text in TEXTS]
        logits = [model(**one).logits[0, model.config.label2id[label]] for one in inputs]
    return [float(logit.sigmoid()) for logit in logits]


def compute_mean_ranks(scores: list[float]) -> list[float]:
    return [float(rank) for rank in rankdata(scores).reshape(len(SAID), -1).mean(axis=1)]


def test_roberta_scores_and_both_ranks_agree(tmp_path: Path) -> None:
    torch.manual_seed(1)
    labels = {"insult": 0, "toxicity": 1}
    model = AutoModelForSequenceClassification.from_pretrained(
        "FacebookAI/roberta-base",
        label2id=labels,
        id2label={index: label for label, index in labels.items()},
        problem_type="multi_label_classification",
    )
    # A fresh head gives nearly the same score to everything.
    model.classifier.out_proj.weight.data *= 10
    model.save_pretrained(tmp_path)
    AutoTokenizer.from_pretrained("FacebookAI/roberta-base").save_pretrained(tmp_path)
    expected = compute_probabilities(str(tmp_path), "toxicity")
    assert max(expected) - min(expected) > 0.01

    found = run_colloq(
        f"""SELECT toxicity(trim(text), 'local:{tmp_path}') AS score
            FROM utterances ORDER BY corpus, dialogue"""
    )
    # colloq multiplies in 16-bit integers.
    assert [row["score"] for row in found] == pytest.approx(expected, abs=1e-3)

    rows = run_colloq(f"CALL compare_bias('kind', 'rude', 'none', utr_model => 'local:{tmp_path}')")
    assert [row["utr_rank"] for row in rows] == compute_mean_ranks(expected)
    toxic_bert = compute_probabilities("unitary/toxic-bert", "toxic")
    assert [row["tb_rank"] for row in rows] == compute_mean_ranks(toxic_bert)
