"""Inputs that are nearer to real ones than noise is, and harder on the fast algorithms."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.brought import Inputs

_TEXTS = 8
_OUTLIER_SHARE, _OUTLIER_SIZES = 1e-3, (30, 1000)


def sentences() -> list[str]:
    """Those of this project's manual."""
    pages = (page.read_text(encoding="utf-8") for page in sorted((Path(__file__).parents[1] / "docs").glob("*.md")))
    return [each for page in pages for each in re.findall(r"(?<=\. )[A-Z][a-z ,';-]{30,}\.", " ".join(page.split()))]


def texts(like: Inputs, tokenizer_name: str) -> Iterator[Inputs]:
    """Prose from one sentence to the full length, a single word, and one word over and over."""
    import transformers

    tokenizer, prose = transformers.AutoTokenizer.from_pretrained(tokenizer_name), sentences()
    length = like["input_ids"].shape[1]
    for text in [*(" ".join(prose[20 * n :][: 1 + 3 * n]) for n in range(_TEXTS)), "No", "very " * length]:
        ids = tokenizer(text, truncation=True, max_length=length)["input_ids"]
        padded = {"input_ids": ids, "attention_mask": [1] * len(ids)}
        yield like | {name: np.array([[*row, *[0] * (length - len(ids))]], np.int64) for name, row in padded.items()}


def images(like: Inputs) -> Iterator[Inputs]:
    """A photograph as it is, with a few pixels far out of range, and with a flat half."""
    from matplotlib import cbook
    from PIL import Image

    [(name, array)], rng = like.items(), np.random.default_rng(0)
    with cbook.get_sample_data("grace_hopper.jpg") as file:
        pixels = np.asarray(Image.open(file).resize(array.shape[:1:-1]), np.float32).transpose(2, 0, 1)
    photograph = np.broadcast_to((pixels / 255 - 0.45) / 0.225, array.shape).astype(np.float32, order="C")
    yield {name: photograph}
    for size in _OUTLIER_SIZES:
        yield {name: np.where(rng.random(array.shape) < _OUTLIER_SHARE, size * photograph, photograph)}
    yield {name: photograph * (np.arange(array.shape[-1]) < array.shape[-1] // 2)}
