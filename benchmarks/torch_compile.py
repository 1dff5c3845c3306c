"""Time PyTorch modules through `torch.compile`, beside Inductor with frozen weights. Inductor needs g++.

    python -m benchmarks.torch_compile --threads 2

Each side compiles in a fresh process with an empty cache. Outputs are checked against eager PyTorch's.
"""

import argparse
import os
import statistics
import tempfile
import time
from contextlib import ExitStack
from typing import Any

from autosched.cli.values import count, duration
from benchmarks import models
from benchmarks.engines import Engine, hold, relative_error, time_engines, times_as_long

_TOLERANCE = 1e-4
_BROKEN = "minilm_with_break"


def _with_break() -> Any:
    """A sentence encoder, and a head that Python chooses by the encoder's result."""
    import torch
    import transformers

    class Routed(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.encoder = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
            layers = (torch.nn.Linear(384, 1536), torch.nn.GELU(), torch.nn.Linear(1536, 384), torch.nn.LayerNorm(384))
            self.head = torch.nn.Sequential(*layers)

        def forward(self, input_ids: Any, attention_mask: Any) -> Any:
            hidden = self.encoder(input_ids=input_ids, attention_mask=attention_mask)[0]
            return self.head(hidden) if hidden.abs().mean() > 0.01 else hidden

    return Routed()


def first_call(name: str, backend: str, tune_s: float, scratch: str) -> tuple[float, float]:
    """Its seconds and its error."""
    os.environ.update(TORCHINDUCTOR_CACHE_DIR=scratch, TMPDIR=scratch, AUTOSCHED_CACHE_DIR=scratch)
    os.environ["TORCHINDUCTOR_FREEZING"] = str(int(backend == "inductor"))
    import warnings

    import torch

    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    warnings.filterwarnings("error", "autosched leaves a graph")
    module = (_with_break if name == _BROKEN else models.MODELS[name].make)().eval()
    inputs = list(map(torch.from_numpy, models.MODELS.get(name, models.MODELS["bert"]).inputs().values()))
    expected, began = module(*inputs).numpy(), time.perf_counter()
    compiled = torch.compile(module, backend=backend, options={"tune_s": tune_s} if backend == "autosched" else None)
    output, seconds = compiled(*inputs).numpy(), time.perf_counter() - began
    hold(lambda: compiled(*inputs))
    return seconds, relative_error([output], [expected])


def compare(name: str, threads: int, options: argparse.Namespace) -> float:
    with ExitStack() as stack:
        engines, firsts = {}, {}
        for backend in ("autosched", "inductor"):
            scratch = stack.enter_context(tempfile.TemporaryDirectory())
            engines[backend] = stack.enter_context(Engine(threads))
            firsts[backend] = engines[backend].call(first_call, name, backend, options.time, scratch)
        timings = time_engines(engines, options.rounds, 0.15)
    ratio = times_as_long(timings["inductor"], timings["autosched"])
    print(f"{name} on {threads}: {ratio:.2f}x Inductor")
    for backend, (seconds, error) in firsts.items():
        own = f"{1e3 * timings[backend]['seconds']:.1f} ms (spread {timings[backend]['spread']:.0%})"
        print(f"  {backend:<10} {own}, first call {seconds:.1f} s, error {error:.0e}", flush=True)
    assert firsts["autosched"][1] <= _TOLERANCE
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.torch_compile", None, __doc__)
    names = ["resnet50", "vit", "bert", _BROKEN]
    parser.add_argument("--models", nargs="+", choices=[*models.MODELS, _BROKEN], default=names, metavar="MODEL")
    parser.add_argument("--threads", type=count, nargs="+", default=[2])
    parser.add_argument("--time", type=duration, default=0, help="to tune each graph for (default: 0)")
    parser.add_argument("--rounds", type=count, default=15)
    options = parser.parse_args()
    for threads in options.threads:
        mean = statistics.geometric_mean(compare(name, threads, options) for name in options.models)
        print(f"Geometric mean on {threads}: {mean:.2f}x")


if __name__ == "__main__":
    main()
