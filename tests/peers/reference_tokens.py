"""Writes tokenizers into the directory in argv[1], and prints the token ids that transformers gives for chats."""

import datetime
import json
import sys
from pathlib import Path
from typing import Any
from unittest import mock

from huggingface_hub import snapshot_download
from tiny_tokenizers import CHATML, write_chatml, write_json, write_sentencepiece
from transformers import AutoTokenizer

CHATS = [
    ["You are 34.", "Rate the bees."],
    [" Be brief. ", "Café? 😀 12345", "\nSure,  the hive.", "When? " * 40],
]
PYTHON_METHODS = (
    "{{ strftime_now('%d %b %Y') }}{% for m in messages[::-1] %}{% generation %}"
    "{{ m.content.strip().split('?')[0] if not m.role.startswith('sys') else m | tojson }}"
    "{% endgeneration %}{{ m.get('name', eos_token) }}{% endfor %}{{ messages[0].content }}:"
)


@mock.patch("transformers.utils.chat_template_utils.datetime", mock.Mock(now=lambda: datetime.date(2026, 1, 1)))
def describe_tokenizer(directory: Path) -> dict[str, Any]:
    tokenizer = AutoTokenizer.from_pretrained(directory)
    options = {"add_generation_prompt": True, "enable_thinking": False}
    roles = ["system", "user", "assistant", "user"]
    chats = [[{"role": role, "content": text} for role, text in zip(roles, chat, strict=False)] for chat in CHATS]
    tokens = [tokenizer.apply_chat_template(chat, return_dict=False, **options) for chat in chats]
    prompt = tokenizer.apply_chat_template(chats[0], tokenize=False, **options)
    return {
        "directory": str(directory),
        "chats": list(zip(CHATS, tokens, strict=True)),
        "scored": [tokenizer.encode(f"{prompt}Score: {score}", add_special_tokens=False) for score in "12"],
    }


def main(root: Path) -> None:
    templates = [{"name": "tool_use", "template": "unused"}, {"name": "default", "template": CHATML}]
    write_chatml(root / "template_list", chat_template=templates)
    write_chatml(root / "template_file")
    (root / "template_file/chat_template.jinja").write_text(PYTHON_METHODS)
    write_sentencepiece(root / "sentencepiece", legacy=False)
    write_sentencepiece(root / "sentencepiece_legacy", legacy=True)
    for model in ["SmolLM3-3B", "SmolLM2-135M-Instruct"]:
        snapshot = Path(snapshot_download(f"HuggingFaceTB/{model}", allow_patterns=["tokenizer*", "*.jinja"]))
        (root / model).mkdir()
        for file in [*snapshot.glob("tokenizer*"), *snapshot.glob("*.jinja")]:
            (root / model / file.name).symlink_to(file)
    for directory in root.iterdir():
        write_json(directory / "config.json", {"model_type": "llama"})
    print(json.dumps([describe_tokenizer(directory) for directory in sorted(root.iterdir())]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
