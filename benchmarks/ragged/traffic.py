"""The requests of each model, the sizes that it is tuned for, and others at which it is compared."""

from dataclasses import dataclass

import numpy as np

from benchmarks import models

Shape = tuple[int, ...]
"""A batch, and a length or a height and a width."""

_REQUESTS, _SKEW = 20, 1.5


@dataclass(frozen=True)
class Traffic:
    requests: list[Shape]
    typical: list[Shape]
    others: list[Shape]
    """Neither typical nor multiples of a tile."""


def _skewed(least: int, most: int) -> list[int]:
    """Quantiles of a distribution that leans further towards the least than a log-uniform one does."""
    return [round(least * (most / least) ** (n / (_REQUESTS - 1)) ** _SKEW) for n in range(_REQUESTS)]


def _sentences() -> list[Shape]:
    return list(zip(np.random.default_rng(0).permutation(_skewed(1, 16)).tolist(), _skewed(3, 512)))


def _images(least: int, most: int, step: int, count: int) -> list[Shape]:
    """A quarter of them come in pairs."""
    sides = np.random.default_rng(0).integers(least // step, most // step + 1, (count, 2)) * step
    return [(1 + (n % 4 == 3), *each) for n, each in enumerate(sides.tolist())]


_TEXT = Traffic(_sentences(), [(1, 10), (3, 30), (1, 400)], [(1, 7), (1, 29), (3, 67), (1, 509)])
TRAFFIC = {
    "minilm": _TEXT,
    "bert": _TEXT,
    "resnet18": Traffic(
        _images(96, 448, 1, 20), [(1, 150, 150), (1, 300, 300)], [(1, 97, 131), (1, 224, 224), (2, 251, 389)]
    ),
    "unet": Traffic(
        _images(64, 320, 8, 12), [(1, 104, 120), (1, 248, 264)], [(1, 72, 88), (1, 160, 208), (1, 312, 232)]
    ),
}


def dimensions(name: str, shape: Shape) -> dict[str, int]:
    return dict(zip(models.OPEN[f"{name}_open"].open_dims.values(), shape, strict=True))


def request(name: str, shape: Shape) -> models.Inputs:
    """The first sentence of a batch has its full length, and the others are padded from at least half of that."""
    if len(shape) == 3:
        return models.image(*shape[1:], batch=shape[0])
    rng, (batch, length) = np.random.default_rng(shape), shape
    lengths = np.array([length, *rng.integers(-(-length // 2), length + 1, batch - 1)])
    mask = (np.arange(length) < lengths[:, None]).astype(np.int64)
    arrays = {"input_ids": rng.integers(1000, 20000, shape) * mask, "attention_mask": mask, "token_type_ids": 0 * mask}
    return {each: arrays[each] for each in models.MODELS[name].inputs()}
