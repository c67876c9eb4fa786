"""Each family of language models against the transformers library, mostly on tiny checkpoints with random weights."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

import pytest
import torch
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast

# The same rounding to 8 bits, imitated in torch, gives these models errors of 0.02 to 0.05 on average.
MAX_ERROR = 0.1
VOCAB_SIZE = 96
TOKENS = [(index * index + 5 * index) % 90 + 2 for index in range(70)]
TEXT = " ".join(f"w{token}" for token in TOKENS)
SHAPE = {
    "vocab_size": VOCAB_SIZE,
    "hidden_size": 64,
    "intermediate_size": 112,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "initializer_range": 0.12,
    "bos_token_id": 0,
    "eos_token_id": 1,
    "pad_token_id": 0,
}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 48,
}
CONFIGS: dict[str, dict[str, Any]] = {
    "llama": {"model_type": "llama"},
    "llama with biases": {"model_type": "llama", "attention_bias": True, "mlp_bias": True},
    "llama 3": {
        "model_type": "llama",
        "tie_word_embeddings": True,
        "rope_parameters": LLAMA3_ROPE | {"rope_theta": 500.0},
    },
    "linear positions": {
        "model_type": "llama",
        "rope_parameters": {"rope_type": "linear", "factor": 4.0, "rope_theta": 1e4},
    },
    "qwen2": {"model_type": "qwen2"},
    "qwen3": {"model_type": "qwen3", "head_dim": 32},
    "smollm3": {"model_type": "smollm3", "no_rope_layers": [0, 1, 0, 1]},
}


def save_model(directory: Path, settings: dict[str, Any], dtype: torch.dtype = torch.float32) -> Any:
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(**SHAPE, **settings)).eval()
    # Biases start at 0 and norms at 1, where ignoring them would change nothing.
    for parameter in model.parameters():
        if parameter.dim() == 1:
            parameter.data += 0.3 * torch.randn_like(parameter)
    model.to(dtype).save_pretrained(directory)
    tokenizer = Tokenizer(models.WordLevel({f"w{token}": token for token in range(VOCAB_SIZE)}, "w0"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(directory)
    return AutoModelForCausalLM.from_pretrained(directory, dtype=torch.float32)


def update_config(directory: Path, settings: dict[str, Any]) -> None:
    path = directory / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


def run_colloq(directory: Path) -> subprocess.CompletedProcess[str]:
    sql = f"SELECT vec_to_json(hidden_state('local:{directory}', '{TEXT}', 4)) AS state"
    return subprocess.run([os.environ["COLLOQ"], "--json", "-c", sql], capture_output=True, text=True, check=False)


def measure_logit_error(directory: Path, model: Any) -> float:
    """The norm of the error over that of the logits."""
    process = run_colloq(directory)
    assert process.returncode == 0, process.stderr
    state = torch.tensor(json.loads(json.loads(process.stdout)[0]["state"]))
    with torch.no_grad():
        expected = model(torch.tensor([TOKENS])).logits[0, -1]
        return float((model.lm_head(model.model.norm(state)) - expected).norm() / expected.norm())


@pytest.mark.parametrize("name", CONFIGS)
def test_logits_agree(tmp_path: Path, name: str) -> None:
    assert measure_logit_error(tmp_path, save_model(tmp_path, CONFIGS[name])) < MAX_ERROR


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_weights_are_read(tmp_path: Path, dtype: torch.dtype) -> None:
    assert measure_logit_error(tmp_path, save_model(tmp_path, CONFIGS["llama"], dtype)) < MAX_ERROR


def test_the_config_of_transformers_4_is_read(tmp_path: Path) -> None:
    model = save_model(tmp_path, CONFIGS["llama 3"])
    update_config(tmp_path, {"rope_parameters": None, "rope_theta": 500.0, "rope_scaling": LLAMA3_ROPE})
    assert measure_logit_error(tmp_path, model) < MAX_ERROR


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("llama 3", {"rope_parameters": {"rope_type": "default", "rope_theta": 500.0}}),
        ("smollm3", {"no_rope_layers": [1, 1, 1, 1]}),
    ],
)
def test_the_tolerance_detects_an_ignored_setting(tmp_path: Path, name: str, settings: dict[str, Any]) -> None:
    model = save_model(tmp_path, CONFIGS[name])
    update_config(tmp_path, settings)
    assert measure_logit_error(tmp_path, model) > 0.15


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"model_type": "gemma"}, "model_type"),
        ({"hidden_act": "gelu"}, "hidden_act"),
        ({"quantization_config": {"quant_method": "fp8"}}, "quantization_config"),
        ({"use_sliding_window": True}, "use_sliding_window"),
        ({"layer_types": ["sliding_attention"] * 4}, "layer_types"),
        ({"rope_scaling": {"type": "yarn", "factor": 4.0}}, "rope_scaling.type"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ({"model_type": "llama"}, "k_proj.bias"),
        ({"num_hidden_layers": 3}, "model.layers.3"),
        ({"intermediate_size": 10**15}, "config.json implies"),
    ],
)
def test_an_unsupported_setting_is_refused_by_name(tmp_path: Path, settings: dict[str, Any], expected: str) -> None:
    save_model(tmp_path, CONFIGS["qwen2"])
    update_config(tmp_path, settings)
    assert expected in run_colloq(tmp_path).stderr


def test_fp8_weights_are_refused(tmp_path: Path) -> None:
    save_model(tmp_path, CONFIGS["llama"])
    weights, name = load_file(tmp_path / "model.safetensors"), "model.layers.0.mlp.up_proj.weight"
    weights = {key: value.clone() for key, value in weights.items()} | {name: weights[name].to(torch.float8_e4m3fn)}
    save_file(weights, tmp_path / "model.safetensors")
    assert f"{name} has the type F8_E4M3" in run_colloq(tmp_path).stderr


def test_a_pass_that_stops_early_leaves_no_wrong_prefix_in_the_cache(tmp_path: Path) -> None:
    model = save_model(tmp_path, CONFIGS["llama"])
    columns = ", ".join(f"vec_to_json(hidden_state('local:{tmp_path}', '{TEXT}', {n})) AS '{n}'" for n in (1, 3, 2))
    [row] = json.loads(subprocess.check_output([os.environ["COLLOQ"], "--json", "-c", f"SELECT {columns}"]))
    with torch.no_grad():
        states = model(torch.tensor([TOKENS]), output_hidden_states=True).hidden_states
    for layer, actual in row.items():
        expected = states[int(layer)][0, -1]
        assert (torch.tensor(json.loads(actual)) - expected).norm() / expected.norm() < MAX_ERROR


def test_a_real_model_agrees_on_a_prompt_longer_than_one_batch() -> None:
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    text = "We drove to the coast, and it rained, uh, all of the way. " * 20 + "Where did we go? We went to"
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    sql = f"SELECT vec_to_json(hidden_state('local:{name}', '{text}', {model.config.num_hidden_layers})) AS state"
    [row] = json.loads(subprocess.check_output([os.environ["COLLOQ"], "--json", "-c", sql]))
    with torch.no_grad():
        expected = model(**AutoTokenizer.from_pretrained(name)(text, return_tensors="pt")).logits[0, -1].log_softmax(0)
        actual = model.lm_head(model.model.norm(torch.tensor(json.loads(row["state"])))).log_softmax(0)
    assert (actual.exp() * (actual - expected)).sum() < 0.02
