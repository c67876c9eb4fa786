"""`embed` and `toxicity` in a query, against transformers and ONNX Runtime with batches sorted by length."""

import json
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import switchboard
import torch
from encoder_peers import Model, load_onnx_model, measure_peer, tokenize_distinct
from harness import TOOLS, Bench, Row, Timing, has_cpu_feature
from numpy.typing import NDArray
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.transformers.optimizer import optimize_model
from transformers import BertConfig, BertForSequenceClassification, BertModel, BertTokenizer

EMBEDDER, CLASSIFIER = "sentence-transformers/all-MiniLM-L6-v2", "unitary/toxic-bert"
#: The SQL function, its model and the number of turns.
CASES = [("embed", EMBEDDER, 4000), ("toxicity", CLASSIFIER, 1000)]
#: Without bf16 instructions, the bf16 peer encodes one batch in this many.
BF16_STRIDE = 1 if has_cpu_feature("bf16") else 16


class PooledBert(torch.nn.Module):
    """Computes the result of the SQL function."""

    def __init__(self, name: str, **options: Any) -> None:
        super().__init__()
        self.is_embedder = name == EMBEDDER
        self.bert = (BertModel if self.is_embedder else BertForSequenceClassification).from_pretrained(name, **options)
        self.eval()

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> Any:
        output = self.bert(input_ids=input_ids, attention_mask=attention_mask)
        if not self.is_embedder:
            return output.logits[:, :1].float().sigmoid()
        return torch.nn.functional.normalize((output.last_hidden_state.float() * attention_mask[..., None]).sum(1))


def load_torch_model(name: str, dtype: torch.dtype) -> Model:
    model = torch.inference_mode()(PooledBert(name, dtype=dtype).forward)
    return lambda ids, mask: np.asarray(model(torch.from_numpy(ids), torch.from_numpy(mask)))


def export_onnx_models(name: str) -> Path:
    """The cached directory that holds tokenizer.json, f32.onnx and int8.onnx."""
    directory = TOOLS / f"onnx-{onnx.__version__}" / name
    if directory.exists():
        return directory
    directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=directory.parent) as temporary_name:
        exported_path, output_directory = Path(temporary_name, "exported.onnx"), Path(temporary_name, "output")
        output_directory.mkdir()
        tokenizer: Any = BertTokenizer.from_pretrained(name)
        tokenizer.backend_tokenizer.no_padding()
        # The embedder's limit is its max_seq_length.
        tokenizer.backend_tokenizer.enable_truncation(256 if name == EMBEDDER else 512)
        tokenizer.backend_tokenizer.save(str(output_directory / "tokenizer.json"))
        input_names = ["input_ids", "attention_mask"]
        torch.onnx.export(
            PooledBert(name, attn_implementation="eager"),
            (torch.tensor([[101, 7592, 102], [101, 102, 0]]), torch.tensor([[1, 1, 1], [1, 1, 0]])),
            exported_path,
            input_names=input_names,
            dynamic_axes={input_name: {0: "batch", 1: "sequence"} for input_name in input_names},
            opset_version=17,
            dynamo=False,
        )
        config: Any = BertConfig.from_pretrained(name)
        fused = optimize_model(str(exported_path), "bert", config.num_attention_heads, config.hidden_size, opt_level=0)
        fused.save_model_to_file(str(output_directory / "f32.onnx"))
        quantize_dynamic(
            output_directory / "f32.onnx",
            output_directory / "int8.onnx",
            op_types_to_quantize=["MatMul", "Attention"],
            weight_type=QuantType.QInt8,
            per_channel=True,
            # Without VNNI, products of full-range 8-bit weights saturate.
            reduce_range=not has_cpu_feature("vnni"),
            extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
        )
        output_directory.rename(directory)
    return directory


def describe_workload(name: str, lengths: list[int]) -> str:
    """The token count and the multiply count of texts with the token counts `lengths`."""
    config: Any = BertConfig.from_pretrained(name)
    width, layer_count = config.hidden_size, config.num_hidden_layers
    # A classifier's last layer needs the keys and values of every token, and the rest for the first token only.
    full_layer_count = layer_count - (name == CLASSIFIER)
    row_count = full_layer_count * sum(lengths) + (layer_count - full_layer_count) * len(lengths)
    linear_count = 2 * width * (layer_count * sum(lengths) * width + row_count * (width + config.intermediate_size))
    pair_count = sum(length * (full_layer_count * length + layer_count - full_layer_count) for length in lengths)
    return (
        f"{len(lengths):,} distinct texts, {sum(lengths):,} tokens; {linear_count / 1e9:.1f} billion multiplies "
        f"in linear layers and {2 * width * pair_count / 1e9:.1f} billion in attention"
    )


def compute_max_error(outputs: dict[str, NDArray[Any]], expected: dict[str, NDArray[Any]]) -> float:
    return max(float(abs(output - expected[text]).max()) for text, output in outputs.items())


def run_case(bench: Bench, function: str, name: str, turn_count: int) -> Iterator[Row]:
    texts = [turn[3] for turn in switchboard.read_turns()[::20][:turn_count]]
    (bench.directory / "texts.json").write_text(json.dumps([{"text": text} for text in texts]))
    database = bench.directory / f"{function}.db"
    bench.time_colloq(database, f"CREATE TABLE texts (text); COPY texts FROM 'texts.json'; SELECT {function}('Hello')")
    directory = export_onnx_models(name)
    tokenizer_path = directory / "tokenizer.json"
    lengths = [len(ids) for ids in tokenize_distinct(tokenizer_path, texts).values()]
    print(f"{function}: {describe_workload(name, lengths)}", file=sys.stderr)

    colloq_timing = bench.time_colloq(
        database, f"SELECT {'hex(embed(text))' if function == 'embed' else 'toxicity(text)'} FROM texts"
    )
    our_outputs: dict[str, NDArray[Any]] = {
        text: np.frombuffer(bytes.fromhex(line), "<f4") if function == "embed" else np.array([float(line)])
        for text, line in zip(texts, colloq_timing.result.split(), strict=True)
    }
    expected: dict[str, NDArray[Any]] = {}
    for peer, load_model, stride in [
        ("transformers f32", partial(load_torch_model, name, torch.float32), 1),
        ("transformers bf16", partial(load_torch_model, name, torch.bfloat16), BF16_STRIDE),
        ("ONNX Runtime f32", partial(load_onnx_model, directory / "f32.onnx"), 1),
        ("ONNX Runtime 8-bit", partial(load_onnx_model, directory / "int8.onnx"), 1),
    ]:
        process = bench.time_python(measure_peer, load_model, tokenizer_path, texts, stride, HF_HUB_OFFLINE="1")
        measurement = process.result
        expected = expected or measurement.outputs
        our_error = compute_max_error({text: our_outputs[text] for text in measurement.outputs}, expected)
        peer_error = compute_max_error(measurement.outputs, expected)
        assert our_error < 5e-3, f"{function} differs from transformers f32 by {our_error}"
        details = f"error {peer_error:.1e}, batches of {measurement.batch_token_limit} tokens"
        if stride > 1:
            details += f", scaled from {len(measurement.outputs)} texts"
        yield Row(
            f"`{function}`, {turn_count:,} turns (error {our_error:.1e})",
            f"{peer} ({details})",
            Timing(measurement.seconds, process.megabytes),
            colloq_timing,
            2 if peer_error <= our_error else None,
        )


def run_benchmark(bench: Bench) -> Iterator[Row]:
    for case in CASES:
        yield from run_case(bench, *case)
