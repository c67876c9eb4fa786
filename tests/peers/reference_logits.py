"""Print the transformers library's tokens and last logits for some chats, as JSON.

Usage: reference_logits.py MODEL CHATS_AS_JSON
"""

import json
import sys

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained(sys.argv[1])
model = AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype=torch.float32)
results = []
for chat in json.loads(sys.argv[2]):
    text = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
    tokens = tokenizer(text, add_special_tokens=False).input_ids
    with torch.no_grad():
        results.append([tokens, model(torch.tensor([tokens])).logits[0, -1].tolist()])
json.dump(results, sys.stdout)
