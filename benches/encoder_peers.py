"""Running a BERT peer at its best batch size. This imports no torch, which would count as ONNX Runtime's memory."""

import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer

#: Takes padded token ids and their attention mask, and returns one row for each text.
Model = Callable[[NDArray[np.int64], NDArray[np.int64]], NDArray[np.float32]]
#: The candidates for the number of tokens in a batch, with its padding.
BATCH_TOKEN_LIMITS = (256, 512, 1024, 2048)


@dataclass
class Measurement:
    seconds: float
    #: By text, for the texts that were encoded.
    outputs: dict[str, NDArray[np.float32]]
    batch_token_limit: int


def load_onnx_model(path: Path) -> Model:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda ids, mask: np.asarray(session.run(None, {"input_ids": ids, "attention_mask": mask})[0])


def tokenize_distinct(tokenizer_path: Path, texts: list[str]) -> dict[str, list[int]]:
    """The token ids of each distinct text, shortest first."""
    distinct_texts = sorted(set(texts))
    encodings = Tokenizer.from_file(str(tokenizer_path)).encode_batch_fast(distinct_texts)
    return dict(sorted(zip(distinct_texts, (encoding.ids for encoding in encodings)), key=lambda pair: len(pair[1])))


def split_batches(token_ids: dict[str, list[int]], token_limit: int) -> Iterator[dict[str, list[int]]]:
    batch: dict[str, list[int]] = {}
    for text, ids in token_ids.items():
        if batch and (len(batch) + 1) * len(ids) > token_limit:
            yield batch
            batch = {}
        batch[text] = ids
    yield batch


def count_padded_tokens(batches: list[dict[str, list[int]]]) -> int:
    return sum(len(batch) * max(map(len, batch.values())) for batch in batches)


def encode_batches(model: Model, batches: list[dict[str, list[int]]]) -> tuple[float, dict[str, NDArray[np.float32]]]:
    """The time in seconds, and each text's output."""
    start = time.perf_counter()
    outputs: dict[str, NDArray[np.float32]] = {}
    for batch in batches:
        lengths = np.array([len(ids) for ids in batch.values()])
        mask = np.arange(lengths.max()) < lengths[:, None]
        padded_ids = np.zeros(mask.shape, np.int64)
        padded_ids[mask] = np.concatenate(list(batch.values()))
        outputs.update(zip(batch, model(padded_ids, mask.astype(np.int64)), strict=True))
    return time.perf_counter() - start, outputs


def choose_batch_token_limit(model: Model, token_ids: dict[str, list[int]]) -> int:
    """The fastest limit on the batch of the largest size that is in the middle of the length order."""
    batches = list(split_batches(token_ids, max(BATCH_TOKEN_LIMITS)))
    sample = batches[len(batches) // 2]
    encode_batches(model, [sample])
    return min(BATCH_TOKEN_LIMITS, key=lambda limit: encode_batches(model, list(split_batches(sample, limit)))[0])


def measure_peer(load_model: Callable[[], Model], tokenizer_path: Path, texts: list[str], stride: int) -> Measurement:
    """Times loading, tokenizing and encoding, but not the choice of the batch size.

    With `stride` above 1, it encodes one in `stride` of the smallest batches, and scales that time by the token count.
    """
    start = time.perf_counter()
    model, token_ids = load_model(), tokenize_distinct(tokenizer_path, texts)
    setup_seconds = time.perf_counter() - start
    token_limit = choose_batch_token_limit(model, token_ids) if stride == 1 else min(BATCH_TOKEN_LIMITS)
    batches = list(split_batches(token_ids, token_limit))
    sample = batches[min(stride, len(batches)) // 2 :: stride]
    seconds, outputs = encode_batches(model, sample)
    scale = count_padded_tokens(batches) / count_padded_tokens(sample)
    return Measurement(setup_seconds + seconds * scale, outputs, token_limit)
