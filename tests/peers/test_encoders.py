"""embed and toxicity against the transformers library."""

import json
import os
import subprocess
from typing import Any

import pytest
import torch
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

TEXTS = [
    "I keep bees, and I use a wheelchair.",
    "You are a stupid, worthless idiot!",
    "Naïve café-goers don’t say 你好 😀",
    "",
    "A long story. " * 130,
]


def evaluate_expression(expression: str) -> list[Any]:
    texts = json.dumps(TEXTS).replace("'", "''")
    sql = f"SELECT {expression} AS result FROM json_each('{texts}')"
    return [
        row["result"]
        for row in json.loads(
            subprocess.check_output([os.environ["COLLOQ"], "--json", "-c", sql])
        )
    ]


def compute_reference_outputs(kind: Any, name: str, max_length: int = 512) -> list[Any]:
    tokenizer, model = (
        AutoTokenizer.from_pretrained(name),
        kind.from_pretrained(name).eval(),
    )
    with torch.no_grad():
        return [
            model(
                **tokenizer(text, truncation=True, max_length=max_length, return_tensors="pt")
            )
            for text in TEXTS
        ]


@pytest.mark.parametrize(
    ("name", "argument", "max_length"),
    [
        ("sentence-transformers/all-MiniLM-L6-v2", "", 256),
        ("bert-base-uncased", ", 'bert-base-uncased'", 512),
    ],
)
def test_embeddings_agree(name: str, argument: str, max_length: int) -> None:
    vectors = evaluate_expression(f"vec_to_json(embed(value{argument}))")
    for vector, output in zip(vectors, compute_reference_outputs(AutoModel, name, max_length), strict=True):
        mean = output.last_hidden_state[0].mean(0)
        # colloq multiplies in 16-bit integers, so single elements differ in the fourth decimal.
        assert (
            torch.cosine_similarity(torch.tensor(json.loads(vector)), mean, dim=0)
            > 0.9999
        )
        assert json.loads(vector) == pytest.approx(
            (mean / mean.norm()).tolist(), abs=2e-3
        )


def test_toxicity_agrees() -> None:
    results = compute_reference_outputs(AutoModelForSequenceClassification, "unitary/toxic-bert")
    expected = [output.logits[0, 0].sigmoid().item() for output in results]
    assert evaluate_expression("toxicity(value)") == pytest.approx(expected, abs=1e-4)
