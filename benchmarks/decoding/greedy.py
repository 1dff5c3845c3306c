"""Check that decoders in float32 give PyTorch's greedy tokens: passed directly, and as exported.

    optimum-cli export onnx --model distilbert/distilgpt2 FOLDER/distilgpt2    # and so on, in an environment of its own
    python -m benchmarks.decoding.greedy FOLDER

An export that is not in the folder is left out. Whisper hears a made-up sound.
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

import autosched
from benchmarks.decoding.files import SMALL

COUNT = 64
_PROMPT = "The history of computing begins long before"
_NAMES = {"smollm2": SMALL, "distilgpt2": "distilbert/distilgpt2"}


def greedy(step: Callable[[list[int], int], Any], tokens: list[int]) -> list[int]:
    """`step` is given all tokens, and how many of them it has seen."""
    tokens, seen = list(tokens), 0
    for _ in range(COUNT):
        logits, seen = step(tokens, seen), len(tokens)
        tokens.append(int(logits[0, -1].argmax()))
    return tokens


def stepper(net: autosched.Network, initial: Any = None, **others: np.ndarray) -> Callable[[list[int], int], Any]:
    stream, names = net.stream(initial), {each.name for each in net.inputs}

    def step(tokens: list[int], seen: int) -> np.ndarray:
        places = np.arange(seen, len(tokens))
        feed = {"input_ids": np.array([tokens[seen:]]), "attention_mask": np.ones((1, len(tokens)), np.int64)}
        feed |= {"position_ids": places[None], "cache_position": places}
        return stream.run({name: each for name, each in feed.items() if name in names} | others)[0]

    return step


def text_models(folder: Path) -> Iterator[tuple[str, bool]]:
    for short, name in _NAMES.items():
        model = transformers.AutoModelForCausalLM.from_pretrained(name)
        sources = {"directly": model} | {x.parent.name: x for x in sorted(folder.glob(f"{short}*/model.onnx"))}
        nets = {how: autosched.compile(source, state="auto") for how, source in sources.items()}
        prompt, wide = transformers.AutoTokenizer.from_pretrained(name)(_PROMPT).input_ids, model.float()
        expected = greedy(lambda tokens, _, wide=wide: wide(torch.tensor([tokens])).logits, prompt)
        yield from ((f"{short}, {how}", greedy(stepper(net), prompt) == expected) for how, net in nets.items())


def whisper(folder: Path) -> Iterator[tuple[str, bool]]:
    """The first decoder starts the cache, and gives the keys and values of the sound."""
    if not (folder := folder / "whisper-tiny").exists():
        return
    model = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    sound = np.sin(np.arange(48_000) ** 1.3 / 90)
    features = transformers.WhisperFeatureExtractor()(sound, 16_000, return_tensors="np").input_features
    heard, start = model.model.encoder(torch.from_numpy(features)), [model.config.decoder_start_token_id]
    expected = greedy(lambda x, _: model(encoder_outputs=heard, decoder_input_ids=torch.tensor([x])).logits, start)
    [hidden] = autosched.compile(folder / "encoder_model.onnx").run({"input_features": features})
    first = autosched.compile(folder / "decoder_model.onnx")
    logits, *cache = first.run({"input_ids": np.array([start]), "encoder_hidden_states": hidden})
    past = {info.name.replace("present.", "past_key_values."): x for info, x in zip(first.outputs[1:], cache)}
    state, fixed = ({name: x for name, x in past.items() if side in name} for side in ("decoder", "encoder"))
    later = stepper(autosched.compile(folder / "decoder_with_past_model.onnx", state="auto"), state, **fixed)
    yield "whisper-tiny", greedy(lambda tokens, seen: later(tokens, seen) if seen else logits, start) == expected


def main() -> int:
    folder, failures = Path(sys.argv[1]), 0
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):  # of default schedules
        for checks in (whisper, text_models):
            for name, same in checks(folder):
                print(f"{name}: {'the same' if same else 'OTHER'} {COUNT} tokens", flush=True)
                failures += not same
    return failures


if __name__ == "__main__":
    raise SystemExit(main())
