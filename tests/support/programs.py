"""Run random schedules between unreadable pages, and compare them with the evaluator.

As a program it makes a long run: `python -m support.programs FIRST_SEED END_SEED`, from `tests/`.
"""

import ctypes
import faulthandler
import itertools
import mmap
import sys
from dataclasses import replace

import numpy as np

from autosched.backends.build import compile_schedule
from autosched.backends.cpu.sampler import sample
from autosched.runtime.loader import load
from autosched.runtime.module import SCRATCH_HEADER
from autosched.runtime.program import Invocation, Program
from autosched.search.policy.evolution import Evolution
from autosched.search.policy.mutation import crossover, mutate
from autosched.search.space.derivation import derive
from autosched.target import Setting, Target, why_not_runnable
from autosched.task import Task
from autosched.te.evaluate import evaluate
from support.cost_samples import estimate
from support.definitions import random_inputs
from support.random_definitions import random_definition
from support.targets import pinned

TARGETS = ("host", "avx2", "sse", "wide")
_CPUS = {"avx2": " -mcpu=x86-64-v3", "sse": " -mcpu=x86-64", "neon": " -mtriple=aarch64-linux-gnu"}
PER_DEFINITION = 4
_PHASE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)


def fenced(nbytes, at_end):
    """Bytes of 0xFF, which are NaN as floats, with a page that faults right before or right after them."""
    page = mmap.PAGESIZE
    size = -(-nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.uint8)
    memory.fill(0xFF)
    for start in (0, page + size) if sys.platform != "win32" else ():
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + start), ctypes.c_size_t(page), 0) == 0
    return memory[page + (size - nbytes) * at_end :][:nbytes]


def run(module, inputs, rng, threads=None):
    """The outputs. Without `threads`, the chunks run one by one in a random order, on dirty scratch memory."""
    given = dict(zip((n for n, arg in enumerate(module.args) if arg.role != "output"), inputs))
    blocks, outputs, gaps = [], [], []
    for n, arg in enumerate(module.args):
        if arg.role != "constant":
            blocks.append(fenced(arg.nbytes, rng.random() < 0.6))
            strides = [stride * arg.itemsize for stride in arg.strides]
            array = np.ndarray(arg.shape, arg.dtype, blocks[-1], strides=strides)
            if n in given:
                array[...] = given[n]
            else:
                outputs.append(array)
                gaps.append((blocks[-1], np.ones(arg.nbytes, bool)))
                np.ndarray((*arg.shape, arg.itemsize), bool, gaps[-1][1], strides=[*strides, 1])[...] = False
    for packing in module.packings:
        blocks.append(fenced(packing.nbytes, rng.random() < 0.6))
        blocks[-1][...] = module.pack(packing, given).view(np.uint8)
    blocks.append(fenced(max(module.workspace_bytes, 1), rng.random() < 0.6))
    code, table = module.executable, np.array([block.ctypes.data for block in blocks], np.uint64)
    if threads:
        Program([Invocation(code, table.tolist())], threads).run()
    else:
        library, scratch = load(code.code), fenced(code.scratch_bytes, True)
        scratch[:SCRATCH_HEADER] = 0
        for phase in code.phases:
            function = _PHASE(library.address(phase.symbol))
            for chunks in rng.permutation(np.array(_cuts(phase.chunks, rng))):
                scratch[SCRATCH_HEADER:] = 0xFF
                function(table.ctypes.data, scratch.ctypes.data, *map(int, chunks))
        assert not scratch[0], "a valid index was refused"
    assert all((block[gap] == 0xFF).all() for block, gap in gaps), "it wrote between an output's elements"
    return outputs


def _cuts(chunks, rng):
    edges = np.unique([0, chunks, *rng.integers(0, chunks, 8)])
    return list(itertools.pairwise(edges))


def random_schedules(task, hardware, rng, count):
    """Sampled, mutated and crossed in turn. Of each handful, any but the hugely unrolled may be taken."""
    sketches = derive(task, hardware)
    for number in range(count):
        sketch = sketches[rng.integers(len(sketches))]
        rows = sample(sketch, 8, hardware, rng)
        for _ in range(3 * (number % 2)):
            rows = sketch.canonical(
                sketch.nests(mutate(sketch, crossover(sketch, rows, rows[::-1], rng), hardware, rng))
            )
        population = Evolution(Setting(hardware), estimate, rng).rate(sketch, rows)
        yield sketch.schedule(population.rows[rng.integers(-(-len(population) * 2 // 3))])


def check(definition, seed, target, count=PER_DEFINITION, run=run):
    rng = np.random.default_rng(seed)
    hardware = hardware_of(target, 1 + seed % 2)
    inputs = random_inputs(definition, seed)
    expected = evaluate(definition, inputs)
    for number, schedule in enumerate(random_schedules(Task(definition), hardware, rng, count)):
        try:
            outputs = run(compile_schedule(schedule, hardware), inputs, rng, 2 * (number == 0))
            for actual, wanted in zip(outputs, expected, strict=True):
                allowed = 2e-4 * max(np.abs(wanted).max(), 1) if wanted.dtype.kind == "f" else 0
                np.testing.assert_allclose(actual, wanted, rtol=0, atol=allowed)
        except Exception as error:
            error.add_note(f"seed {seed} on {target}:\n{schedule}")
            raise


def hardware_of(target, cores=1):
    """With "wide", the IR is that for AVX-512, and LLVM translates it for whatever this processor is."""
    hardware = (Target if target == "host" else pinned)(f"llvm -num-cores={cores}{_CPUS.get(target, '')}").hardware
    return replace(hardware, isa="avx512", vector_bytes=64, vector_registers=32) if target == "wide" else hardware


def obstacle(target):
    return why_not_runnable(hardware_of("sse" if target == "wide" else target))


if __name__ == "__main__":
    faulthandler.enable()
    targets, failures = [each for each in TARGETS if not obstacle(each)], 0
    seeds = range(*map(int, sys.argv[1:]))
    for seed in seeds:
        print(f"seed {seed}", end="\r", flush=True)
        try:
            check(random_definition(seed), seed, targets[seed // 2 % len(targets)])
        except Exception as error:
            failures += 1
            print(
                f"seed {seed}: {type(error).__name__}: {str(error)[:300]}", *getattr(error, "__notes__", ()), sep="\n"
            )
    print(f"{len(seeds) * PER_DEFINITION:,} programs, {failures} failures")
    sys.exit(bool(failures))
