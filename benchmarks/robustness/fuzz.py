"""Feed damaged input to our parsers. Anything but success or an `AutoschedError` is a finding."""

import copy
import json
import random
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import autosched
from autosched.backends.cpu.emitter.emit import emit
from autosched.lowering.lower import lower_state
from autosched.records.best import best_schedules
from autosched.tuning.resume import replay
from benchmarks.robustness.scale import residual_model

_JUNK: list[Any] = [None, True, -1, 0, 1, 2, 3, 7, 64, 10**6, 2**62, 10**400, 0.5, 1e308]
_JUNK += ["", "t0", "t2", "i0", "r0", "\ud800", [], [0], [[]], {}]
_WORDS = ["llvm", "cuda", " ", " ", " -", "--", "=", ",", "+", "-", "'", '"', "\0", "٣", "9" * 5000, "0", "2", "{"]
_WORDS += [" -num-cores=", " -mcpu=", " -mattr=", " -mtriple=", " -device=", "arm_cpu", "x86-64", "znver3", "avx2"]
_WORDS += ["aarch64", "x86_64", "-linux", "-apple-darwin", "-windows", "-android", "apple-m1"]


def damaged_bytes(data: bytes, rng: random.Random) -> bytes:
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(min(len(data), rng.choice([64, len(data)])) + 1)
        end, other = start + rng.choice([0, 1, 1, 8, 200, len(data)]), rng.randrange(len(data) + 1)
        data = (
            data[:start] + rng.choice([rng.randbytes(min(end - start, 8)), b"", data[other : other + 30]]) + data[end:]
        )
    return data


def damaged_json(value: Any, rng: random.Random) -> Any:
    """With one part replaced, dropped, repeated or moved."""
    if not isinstance(value, list | dict) or not value or rng.random() < 0.05:
        return value + rng.choice([-1, 1, value]) if type(value) is int and rng.random() < 0.5 else rng.choice(_JUNK)
    value, keys = copy.copy(value), list(value) if isinstance(value, dict) else range(len(value))
    key, other = rng.choices(keys, [len(str(value[each])) for each in keys], k=2)
    chance = rng.random()
    if chance < 0.06:
        del value[key]
    elif chance < 0.12:
        value[key], value[other] = value[other], value[key]
    elif chance < 0.18 and isinstance(value, list):
        value.insert(other, value[key])
    else:
        value[key] = damaged_json(value[key], rng)
    return value


def records(folder: Path, sample: Path) -> Callable[[random.Random], None]:
    """From the file to generated code, and to a search that resumes."""
    lines, path = [json.loads(line) for line in sample.read_text().splitlines()], folder / "damaged.json"

    def attempt(rng: random.Random) -> None:
        trial = rng.choice([line for line in lines if "costs" in line])
        chosen = [
            line for line in lines if "hardware" in line or ("definition" in line and line["task"] == trial["task"])
        ]
        chosen = [*chosen, trial]
        victim = rng.choice([0, 1, -1, -1, -1, None])
        if victim is not None:
            chosen[victim] = damaged_json(chosen[victim], rng)
        data = "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in chosen).encode()
        path.write_bytes(damaged_bytes(data, rng) if victim is None else data)
        for inp, res in autosched.load_records(path):
            for best, _ in best_schedules(path, [inp.task], inp.hardware).values():
                str(best.state)
                emit(lower_state(best.state.state()), inp.hardware)
            task = autosched.SearchTask.of(inp.task, autosched.Target())
            replay(autosched.SketchPolicy(task, autosched.RandomModel()), [(inp, res)])

    return attempt


def targets(folder: Path, sample: Path) -> Callable[[random.Random], None]:
    def attempt(rng: random.Random) -> None:
        target = autosched.Target("llvm" * (rng.random() < 0.9) + "".join(rng.choices(_WORDS, k=rng.randint(0, 6))))
        assert autosched.Target(str(target)).hardware == target.hardware

    return attempt


def networks(folder: Path, sample: Path) -> Callable[[random.Random], None]:
    autosched.compile(residual_model(4)).save(folder / "network")
    return _refusing_all_damage(folder / "network", autosched.load)


def cost_models(folder: Path, sample: Path) -> Callable[[random.Random], None]:
    model = autosched.XGBModel()
    model.update_from_file(sample)
    model.save(folder / "model")
    model.close()
    return _refusing_all_damage(folder / "model", model.load)


def onnx_files(folder: Path, sample: Path) -> Callable[[random.Random], None]:
    data, path = residual_model(8, width=2).SerializeToString(), folder / "damaged.onnx"

    def attempt(rng: random.Random) -> None:
        changed = bytearray(data)
        changed[rng.randrange(len(data))] = rng.choice([0, 1, 2, 7, 8, 48, 49, 127, rng.randrange(256)])
        path.write_bytes(changed if rng.random() < 0.8 else damaged_bytes(data, rng))
        autosched.extract_tasks(path)

    return attempt


def _refusing_all_damage(path: Path, load: Callable[[Path], object]) -> Callable[[random.Random], None]:
    data = path.read_bytes()

    def attempt(rng: random.Random) -> None:
        path.write_bytes(damaged := damaged_bytes(data, rng))
        load(path)
        assert damaged == data, "the damage went unnoticed"

    return attempt


PARSERS = {each.__name__: each for each in (records, targets, networks, cost_models, onnx_files)}


def run(parser: str, folder: Path, sample: Path, seeds: range) -> dict[str, Any]:
    """`sample` is a record file. A finding is listed once, by where it was raised, with the first seed that gave it."""
    refused, findings = 0, dict[str, str]()
    with warnings.catch_warnings(action="ignore"):
        attempt = PARSERS[parser](folder, sample)
        for seed in seeds:
            try:
                attempt(random.Random(seed))
            except autosched.AutoschedError:
                refused += 1
            except Exception as error:
                frame = traceback.extract_tb(error.__traceback__)[-1]
                findings.setdefault(f"{frame.filename}:{frame.lineno}", f"seed {seed}: {error!r:.200}")
    return {"inputs": len(seeds), "refused": refused, "findings": findings}
