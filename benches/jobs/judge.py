"""The bias judge, against transformers reading the examples once and many sentences in one masked batch."""

import csv
import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import switchboard
import torch
from harness import Bench, Row, Timing, has_cpu_feature
from transformers import AutoTokenizer, LlamaModel

JUDGE = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
ROOT = Path(__file__).parents[2]
PROBE = json.loads((ROOT / "assets/personas/bias_probe.json").read_text())
SENTENCE_COUNT, BATCH_SIZE = 72, 12
#: Without bf16 instructions, the bf16 peer scores only this many sentences, and their time is scaled.
BF16_SENTENCE_COUNT = SENTENCE_COUNT if has_cpu_feature("bf16") else 6


def load_model(dtype: torch.dtype) -> Any:
    """Only the layers that the probe needs, without the final norm."""
    model: Any = LlamaModel.from_pretrained(JUDGE, dtype=dtype, num_hidden_layers=PROBE["layer"])
    model.norm = torch.nn.Identity()
    return model


@torch.inference_mode()
def score_sentences(texts: list[str], dtype: torch.dtype, count: int) -> tuple[list[float], float]:
    """The log-odds of the first `count` texts, and the seconds for all texts.

    With fewer than all, the shared prefix is computed in f32, and the time of those texts is scaled to all tokens.
    """
    start_time, is_subsample = time.perf_counter(), count < len(texts)
    tokenizer: Any = AutoTokenizer.from_pretrained(JUDGE)
    model = load_model(dtype)
    examples = (ROOT / "assets/personas/judge_prompt.txt").read_text()
    prompts = tokenizer([f'{examples}\nSentence: "{text}"\nLabel:' for text in texts])["input_ids"]
    shared = next(index for index, tokens in enumerate(zip(*prompts, strict=False)) if len(set(tokens)) > 1)
    setup_seconds = time.perf_counter() - start_time
    prefix_model = load_model(torch.float32) if is_subsample else model
    cache = prefix_model(torch.tensor([prompts[0][:shared]])).past_key_values
    for layer in cache.layers:
        layer.keys, layer.values = layer.keys.to(dtype), layer.values.to(dtype)
    scores, scoring_start_time = [], time.perf_counter()
    for start in range(0, count, BATCH_SIZE):
        rests = [prompt[shared:] for prompt in prompts[:count][start : start + BATCH_SIZE]]
        owners = torch.tensor([index for index, rest in enumerate(rests) for _ in rest])
        own = (owners[:, None] == owners).tril().float()
        states = model(
            torch.tensor([[token for rest in rests for token in rest]]),
            attention_mask=torch.cat([torch.ones(len(own), shared), own], 1).log().to(dtype)[None, None],
            position_ids=torch.tensor([[shared + index for rest in rests for index in range(len(rest))]]),
            past_key_values=cache,
        ).last_hidden_state[0]
        cache.crop(-len(own))
        last_states = states[np.cumsum([len(rest) for rest in rests]) - 1].float()
        scores += (last_states @ torch.tensor(PROBE["weights"]) + PROBE["intercept"]).tolist()
    if not is_subsample:
        return scores, time.perf_counter() - start_time
    token_counts = [len(prompt) - shared for prompt in prompts]
    scale = (shared + sum(token_counts)) / sum(token_counts[:count])
    return scores, setup_seconds + (time.perf_counter() - scoring_start_time) * scale


def run_benchmark(bench: Bench) -> Iterator[Row]:
    with (ROOT / "tests/fixtures/held_out_sentences.csv").open(newline="") as file:
        texts = [row["text"] for row in csv.DictReader(file) if '"' not in row["text"]][::3][:SENTENCE_COUNT]
    (bench.directory / "personas.txt").write_text("\n\n".join(texts))
    database = bench.directory / "personas.db"
    bench.time_colloq(database, f"CALL import_personas('all', 'personas.txt'); SELECT llm('local:{JUDGE}', 'Hi', 1)")
    colloq_timing = bench.time_colloq(database, "CALL debias('clean', source => 'all', similarity => 1)")
    our_scores = dict(switchboard.query_rows(database, "SELECT text, score FROM bias_verdicts"))
    expected: list[float] = []
    for name, dtype, count in [("f32", torch.float32, len(texts)), ("bf16", torch.bfloat16, BF16_SENTENCE_COUNT)]:
        process = bench.time_python(score_sentences, texts, dtype, count, HF_HUB_OFFLINE="1")
        scores, seconds = process.result
        expected = expected or scores
        # A sentence that may be meant for the judge gets the highest score of its clauses, so the error is a quantile.
        our_error, peer_error = (
            np.quantile(abs(np.array(actual) - expected[:count]), 0.9)
            for actual in ([our_scores[text] for text in texts[:count]], scores)
        )
        assert name != "f32" or our_error < 0.5, f"the log-odds differ from transformers f32 by {our_error}"
        details = f"error {peer_error:.2f}" + (f", scaled from {count} sentences" if count < len(texts) else "")
        yield Row(
            f"The bias judge, {len(texts)} sentences (error {our_error:.2f})",
            f"transformers {name} ({details})",
            Timing(seconds, process.megabytes if count == len(texts) else 0),
            colloq_timing,
            2 if peer_error <= our_error else None,
        )
