"""Streams a language model's continuation of a text. It needs the torch extra, `transformers` and `tokenizers`.

python examples/generate.py HuggingFaceTB/SmolLM2-135M-Instruct "The capital of France is" int8
"""

import sys

import numpy as np
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream
from transformers import AutoModelForCausalLM

import autosched

name, prompt, *precision = sys.argv[1:]
model, tokenizer = AutoModelForCausalLM.from_pretrained(name), Tokenizer.from_pretrained(name)
net = autosched.compile(
    model,
    state="auto",
    example_inputs={"logits_to_keep": 1},  # no mask and no positions, and only the last token's logits
    shapes={"batch_size": 1},
    precision=precision[0] if precision else None,
)

stream, tokens = net.stream(), tokenizer.encode(prompt).ids
text, ends = DecodeStream(tokens, skip_special_tokens=True), np.ravel(model.generation_config.eos_token_id)
print(prompt, end="")
for _ in range(200):
    [logits] = stream.run({"input_ids": np.array([tokens], np.int64)})
    tokens = [int(logits[0, -1].argmax())]
    if tokens[0] in ends:
        break
    print(text.step(tokenizer, tokens[0]) or "", end="", flush=True)
print()
