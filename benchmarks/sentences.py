"""How far MiniLM's embeddings of sentences move under each `precision`, and in its published quantised file.

python -m benchmarks.sentences MODEL_FOLDER

The sentences are those of this project's manual. An embedding is the mean of a sentence's tokens.
"""

from __future__ import annotations

import argparse
import warnings
from pathlib import Path

import numpy as np

import autosched
from autosched.graph.passes.lower_precision import PRECISIONS
from benchmarks import models
from benchmarks.hard_inputs import sentences
from benchmarks.networks.loading import LOADERS, Call


def main() -> None:
    import transformers

    parser = argparse.ArgumentParser("python -m benchmarks.sentences", None, __doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    given, published = (models.export(name, folder) for name in ("minilm", "minilm_int8"))
    tokenizer = transformers.AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    requests = [dict(tokenizer(each, return_tensors="np", return_token_type_ids=True)) for each in sentences()]

    def embeddings(run: Call) -> np.ndarray:
        means = np.array([run(each)[0][0].mean(axis=0) for each in requests])
        return means / np.linalg.norm(means, axis=1, keepdims=True)

    with warnings.catch_warnings(action="ignore"):  # of default schedules
        runs = {each: autosched.compile(given, precision=each).run for each in PRECISIONS}
        runs["the published file"] = autosched.compile(published).run
    runs["the same on ONNX Runtime"] = LOADERS["onnxruntime"](published, {}, 1)
    expected = embeddings(LOADERS["onnxruntime"](given, {}, 1))
    print(f"Cosines to float32 of {len(requests)} sentences:")
    for name, run in runs.items():
        cosines = (embeddings(run) * expected).sum(axis=1)
        print(f"  {name:<25} mean {cosines.mean():.4f}, least {cosines.min():.4f}")


if __name__ == "__main__":
    main()
