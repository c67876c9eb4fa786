"""Loading tiny random-weight checkpoints, against sentence-transformers and transformers."""

import hashlib
import http.server
import json
import os
import string
import subprocess
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
import torch
import transformers
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Normalize, Pooling, Transformer
from tiny_tokenizers import CHATML, train_byte_level, update_json, write_chatml, write_json, write_sentencepiece

TEXTS = ["I keep Bees.", "", "the cat and THE hive, " * 9]
SIZES = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}


def run_sql(sql: str, **variables: str) -> subprocess.CompletedProcess[str]:
    command = [os.environ["COLLOQ"], "--json", "-c", sql]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables, check=False, timeout=120)


def select_values(expression: str, **variables: str) -> list[Any]:
    result = run_sql(f"SELECT {expression} AS result FROM json_each('{json.dumps(TEXTS)}')", **variables)
    assert result.returncode == 0, result.stderr
    return [row["result"] for row in json.loads(result.stdout)]


def assert_refused(expression: str, expected: str, **variables: str) -> None:
    result = run_sql(f"SELECT {expression}", **variables)
    assert result.returncode == 1 and expected in result.stderr, result.stderr


def assert_embeddings_agree(directory: Path, name: str | None = None, **variables: str) -> None:
    expected = SentenceTransformer(str(directory)).encode(TEXTS, normalize_embeddings=True)
    vectors = select_values(f"vec_to_json(embed(value, '{name or directory}'))", **variables)
    for vector, reference in zip(vectors, expected, strict=True):
        assert json.loads(vector) == pytest.approx(reference.tolist(), abs=2e-3)


def save_embedder(directory: Path, *modules: Any, safe_serialization: bool = True, **options: Any) -> Path:
    torch.manual_seed(0)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *string.ascii_letters, ".", ",", ":"]
    words += [f"##{letter}" for letter in string.ascii_letters]
    config = transformers.BertConfig(vocab_size=len(words), initializer_range=0.2, **SIZES)
    transformers.BertModel(config).save_pretrained(directory / "base")
    vocabulary = {word: index for index, word in enumerate(words)}
    transformers.BertTokenizer(vocab=vocabulary, do_lower_case=False).save_pretrained(directory / "base")
    model = SentenceTransformer(modules=[Transformer(str(directory / "base")), *modules], **options)
    model.save(str(directory / "model"), create_model_card=False, safe_serialization=safe_serialization)
    return directory / "model"


@pytest.mark.parametrize("mode", ["mean", "cls", ("max", "mean_sqrt_len_tokens", "weightedmean", "lasttoken")])
@pytest.mark.parametrize("include_prompt", [True, False])
def test_pooling_with_a_default_prompt_agrees(tmp_path: Path, mode: Any, include_prompt: bool) -> None:
    prompts = {"prompts": {"query": "Query: "}, "default_prompt_name": "query"}
    assert_embeddings_agree(save_embedder(tmp_path, Pooling(64, mode, include_prompt), **prompts))


@pytest.mark.parametrize("safe_serialization", [True, False])
def test_dense_layers_agree(tmp_path: Path, safe_serialization: bool) -> None:
    torch.manual_seed(1)
    layers = [Dense(64, 50), Normalize(), Dense(50, 21, bias=False, activation_function=torch.nn.Identity())]
    model = save_embedder(tmp_path, Pooling(64), *layers, safe_serialization=safe_serialization, truncate_dim=10)
    assert_embeddings_agree(model)


def test_legacy_configuration_is_read(tmp_path: Path) -> None:
    model = save_embedder(tmp_path, Pooling(64))
    write_json(model / "sentence_bert_config.json", {"max_seq_length": 12, "do_lower_case": True})
    flags = {"pooling_mode_mean_tokens": True, "pooling_mode_cls_token": True, "pooling_mode_max_tokens": False}
    write_json(model / "1_Pooling/config.json", {"word_embedding_dimension": 64, **flags})
    assert_embeddings_agree(model)


def test_the_tokenizer_length_limit_is_applied(tmp_path: Path) -> None:
    model = save_embedder(tmp_path, Pooling(64))
    update_json(model / "tokenizer_config.json", model_max_length=9, truncation_side="left")
    assert_embeddings_agree(model)


@pytest.mark.parametrize(
    ("file", "field", "value"),
    [
        ("1_Pooling/config.json", "pooling_mode", "median"),
        ("2_Dense/config.json", "activation_function", "torch.nn.modules.activation.Mish"),
        ("2_Dense/config.json", "use_residual", True),
        ("sentence_bert_config.json", "processing_kwargs", {"text": {"max_length": 5}}),
        ("config_sentence_transformers.json", "default_prompt_name", "missing"),
    ],
)
def test_an_unsupported_field_is_refused_by_name(tmp_path: Path, file: str, field: str, value: Any) -> None:
    model = save_embedder(tmp_path, Pooling(64), Dense(64, 8))
    update_json(model / file, **{field: value})
    assert_refused(f"embed('a', '{model}')", f"its {file} sets {field}")


def test_an_unsupported_module_is_refused_by_name(tmp_path: Path) -> None:
    model = save_embedder(tmp_path, Pooling(64))
    layer_norm = {"path": "2_LayerNorm", "type": "sentence_transformers.models.LayerNorm"}
    write_json(model / "modules.json", [*json.loads((model / "modules.json").read_text()), layer_norm])
    assert_refused(f"embed('a', '{model}')", "models.LayerNorm")


def save_classifier(directory: Path, is_zip: bool = True, **config: Any) -> None:
    """RoBERTa in pytorch_model.bin, with transposed tensors that share one storage."""
    torch.manual_seed(0)
    tokenizer = train_byte_level(["<s>", "<pad>", "</s>", "<unk>", "<mask>"])
    tokenizer.model.save(str(directory))
    labels = {0: "toxicity", 1: "insult", 2: "threat"}
    sizes = {"vocab_size": tokenizer.get_vocab_size(), "initializer_range": 0.2, **SIZES}
    model = transformers.RobertaForSequenceClassification(
        transformers.RobertaConfig(id2label=labels, **sizes, **config)
    )
    model.config.save_pretrained(directory)
    state = model.state_dict()
    names = [name for name, tensor in state.items() if tensor.shape == (64, 64)]
    state.update(zip(names, torch.stack([state[name].T for name in names]).mT, strict=True))
    torch.save(state, directory / "pytorch_model.bin", _use_new_zipfile_serialization=is_zip)


@pytest.mark.parametrize(
    ("is_zip", "config"),
    [
        (True, {"problem_type": "multi_label_classification"}),
        (False, {}),
        (True, {"problem_type": "regression"}),
        (True, {"function_to_apply": "sigmoid"}),
    ],
)
def test_a_pytorch_classifier_is_loaded(tmp_path: Path, is_zip: bool, config: dict[str, str]) -> None:
    save_classifier(tmp_path, **config)
    classifier = transformers.pipeline("text-classification", str(tmp_path), top_k=None)
    results = classifier(TEXTS, function_to_apply=config.get("function_to_apply"))
    expected = [next(item["score"] for item in result if item["label"] == "toxicity") for result in results]
    # transformers no longer reads the legacy format, so the same weights are saved again.
    save_classifier(tmp_path, is_zip, **config)
    assert select_values(f"toxicity(value, '{tmp_path}')") == pytest.approx(expected, abs=5e-3)


@pytest.mark.parametrize("is_zip", [True, False])
def test_a_pytorch_file_that_is_no_state_dict_is_refused(tmp_path: Path, is_zip: bool) -> None:
    save_classifier(tmp_path, is_zip)
    weights, expression = tmp_path / "pytorch_model.bin", f"toxicity('a', '{tmp_path}')"
    content = weights.read_bytes()
    for length in [300, len(content) - 100]:
        weights.write_bytes(content[:length])
        assert_refused(expression, "cannot read the weights")

    class CreatesDirectory:
        def __reduce__(self) -> Any:
            return os.mkdir, (str(tmp_path / "created"),)

    torch.save({"weight": CreatesDirectory()}, weights, _use_new_zipfile_serialization=is_zip)
    assert_refused(expression, "mkdir, which is not part of a plain state dict")
    assert not (tmp_path / "created").exists()


def save_bigram_model(directory: Path, tokenizer: Any, successors: dict[str, list[str]]) -> None:
    """A Llama whose next token depends only on the last. Each token's successors are in order of likelihood."""
    sizes = SIZES | {"vocab_size": tokenizer.get_vocab_size(), "max_position_embeddings": 8192}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(eos_token_id=2, **sizes)).requires_grad_(False)
    for name, parameter in model.named_parameters():
        parameter.fill_("norm" in name)
    for index, (token, ranking) in enumerate(successors.items()):
        model.model.embed_tokens.weight[tokenizer.token_to_id(token), index] = 1
        for rank, successor in enumerate(ranking):
            model.lm_head.weight[tokenizer.token_to_id(successor), index] = 8 - 2 * rank
    model.save_pretrained(directory)


@pytest.mark.parametrize("template", [CHATML, "{{ messages[0].content }}<think>"])
def test_a_reply_has_no_reasoning_and_ends_as_generation_config_says(tmp_path: Path, template: str) -> None:
    tokenizer = write_chatml(tmp_path, chat_template=template)
    successors = {"Ċ": ["<think>", "A"], "<think>": ["R"], "A": ["</think>", "B"], "B": ["<|endoftext|>", "C"]}
    save_bigram_model(tmp_path, tokenizer, successors)
    update_json(tmp_path / "generation_config.json", eos_token_id=[2, 0])
    assert select_values(f"llm('local:{tmp_path}', 'Hi', 8)")[0] == "AB"


def test_a_sentencepiece_model_judges(tmp_path: Path) -> None:
    save_bigram_model(tmp_path, write_sentencepiece(tmp_path), {"▁": ["4"]})
    result = run_sql(
        f"""CALL import_sample('all_dialogues');
        CALL judge('all_dialogues', rubric => 'empathy', model => 'local:{tmp_path}');
        SELECT DISTINCT round(score, 2) AS score FROM scores"""
    )
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout[result.stdout.rindex("[") :]) == [{"score": 4}]


class HubHandler(http.server.BaseHTTPRequestHandler):
    """Serves `server.directory` as any model, and a 503 for `server.failing_file`."""

    server: Any

    def do_HEAD(self) -> None:
        file = self.path.split("/", 5)[5]
        path = self.server.directory / file
        content = path.read_bytes() if path.exists() else b""
        self.send_response(503 if file == self.server.failing_file else 200 if content else 404)
        if content:
            self.send_header("x-repo-commit", "1" * 40)
            self.send_header("etag", hashlib.sha256(content).hexdigest())
        self.send_header("retry-after", "0")
        self.send_header("content-length", str(len(content)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    do_GET = do_HEAD


@pytest.fixture
def hub(tmp_path: Path) -> Iterator[Any]:
    server: Any = http.server.ThreadingHTTPServer(("127.0.0.1", 0), HubHandler)
    server.directory, server.failing_file = tmp_path / "model", None
    server.variables = {
        "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
        "HF_HUB_CACHE": str(tmp_path / "cache"),
    }
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_an_embedder_needs_its_modules_online_and_offline(tmp_path: Path, hub: Any) -> None:
    model = save_embedder(tmp_path, Pooling(64, "cls"), Dense(64, 8), Normalize())
    hub.failing_file = "modules.json"
    assert_refused("embed('a', 'some/model')", "503", **hub.variables)
    assert_refused("embed('a', 'some/model')", "modules.json is not in the cache", HF_HUB_OFFLINE="1", **hub.variables)
    hub.failing_file = None
    assert_embeddings_agree(model, "some/model", **hub.variables)
    assert_embeddings_agree(model, "some/model", HF_HUB_OFFLINE="1", **hub.variables)


def test_an_optional_file_is_absent_only_if_the_hub_says_so(hub: Any) -> None:
    save_bigram_model(hub.directory, write_chatml(hub.directory), {"Ċ": ["A"], "A": ["<|im_end|>"]})
    query = "SELECT llm('local:some/model', 'Hi') AS reply"
    hub.failing_file = "chat_template.jinja"
    assert "503" in run_sql(query, **hub.variables).stderr
    # The cache now holds the files that version 0.1.0 downloaded.
    result = run_sql(query, HF_HUB_OFFLINE="1", **hub.variables)
    assert json.loads(result.stdout) == [{"reply": "A"}] and "without chat_template.jinja" in result.stderr
    hub.failing_file = None
    for offline in "01":
        result = run_sql(query, HF_HUB_OFFLINE=offline, **hub.variables)
        assert json.loads(result.stdout) == [{"reply": "A"}] and "Offline" not in result.stderr
