"""Run random schedules between unreadable pages, and compare them with the evaluator.

As a program it makes a long run: `python -m support.programs FIRST_SEED END_SEED [open]`, from `tests/`.
"""

import ctypes
import itertools
import mmap
import sys
from dataclasses import replace
from functools import partial

import numpy as np

from autosched.backends.backend import backend_of
from autosched.backends.build import compile_schedule
from autosched.errors import DefinitionError
from autosched.runtime.loader import load
from autosched.runtime.module import SCRATCH_HEADER
from autosched.runtime.program import Invocation, Program
from autosched.search.policy.evolution import Evolution
from autosched.search.policy.mutation import crossover, mutate
from autosched.search.space.derivation import derive
from autosched.target import Setting, Target, why_not_runnable
from autosched.task import Task
from autosched.te.dim import value
from autosched.te.evaluate import evaluate
from autosched.te.sizes import check_at
from support.cost_samples import estimate
from support.definitions import random_inputs
from support.long_run import long_run
from support.random_definitions import random_definition
from support.targets import pinned

TARGETS = ("host", "avx2", "sse", "wide")
_CPUS = {"avx2": " -mcpu=x86-64-v3", "sse": " -mcpu=x86-64", "neon": " -mtriple=aarch64-linux-gnu"}
PER_DEFINITION = 4
SIZES = (0, 1, 1, 2, 3, 4, 5, 7, 8, 11, 13, 16, 17, 23, 32, 37, 48, 67, 131, 601)
_PHASE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)


def fenced(nbytes, at_end):
    """Bytes of 0xFF, which are NaN as floats, with a page that faults right before or right after them."""
    page = mmap.PAGESIZE
    size = -(-nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.uint8)
    memory.fill(0xFF)
    for start in (0, page + size) if sys.platform != "win32" else ():
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + start), ctypes.c_size_t(page), 0) == 0
    return np.ndarray(nbytes, np.uint8, memory, page + (size - nbytes) * at_end)


def run(module, inputs, rng, threads=None, sizes=()):
    """The outputs. Without `threads`, the chunks run one by one in a random order, on dirty scratch memory."""
    given = dict(zip((n for n, arg in enumerate(module.args) if arg.role != "output"), inputs))
    blocks, outputs, gaps = [], [], []
    for n, arg in enumerate(each.resized(partial(value, sizes=sizes)) for each in module.args):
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
    blocks.append(fenced(max(value(module.workspace_bytes, sizes), 1), rng.random() < 0.6))
    code = module.executable
    table = np.array([*(block.ctypes.data for block in blocks), *(sizes[s.name] for s in code.symbols)], np.uint64)
    if threads:
        Program([Invocation(code, table.tolist())], threads).run()
    else:
        library, scratch = load(code.code), fenced(value(code.scratch_bytes, sizes), True)
        scratch[:SCRATCH_HEADER] = 0
        for phase in code.phases:
            function = _PHASE(library.address(phase.symbol))
            for chunks in rng.permutation(np.array(_cuts(value(phase.chunks, sizes), rng))):
                scratch[SCRATCH_HEADER:] = 0xFF
                function(table.ctypes.data, scratch.ctypes.data, *map(int, chunks))
        assert not scratch[0], "a valid index was refused"
    assert all((block[gap] == 0xFF).all() for block, gap in gaps), "it wrote between an output's elements"
    return outputs


def _cuts(chunks, rng):
    edges = np.unique([0, chunks, *rng.integers(0, max(chunks, 1), 8)])
    return list(itertools.pairwise(edges)) or [(0, 0)]


def random_schedules(task, hardware, rng, count):
    """Sampled, mutated and crossed in turn. Of each handful, any but the hugely unrolled may be taken."""
    sketches, backend, number = derive(task, hardware), backend_of(hardware), 0
    while number < count:
        sketch = sketches[rng.integers(len(sketches))]
        rows = backend.sample(sketch, 8, hardware, rng)
        for _ in range(3 * (rng.integers(2) if hardware.gpu else number % 2)):
            rows = sketch.canonical(
                sketch.nests(mutate(sketch, crossover(sketch, rows, rows[::-1], rng), hardware, rng))
            )
        population = Evolution(Setting(hardware), estimate, rng).rate(sketch, rows)
        if population := population.select(backend.fits(population.features)):
            number += 1
            yield sketch.schedule(population.rows[rng.integers(-(-len(population) * 2 // 3))])


def check(definition, seed, target, count=PER_DEFINITION, run=run):
    check_on(hardware_of(target, 1 + seed % 2), definition, seed, count, run)


def check_on(hardware, definition, seed, count, run, most_sizes=6):
    """Gives the schedules."""
    rng, cases, schedules = np.random.default_rng(seed), [], []
    for sizes in random_sizes(definition, rng, most_sizes) if definition.symbols else [{}]:
        inputs = random_inputs(fixed := definition.at(sizes), seed)
        cases.append((sizes, inputs, evaluate(fixed, inputs)))
    for number, schedule in enumerate(random_schedules(Task(definition), hardware, rng, count)):
        sizes = {}
        try:
            module = compile_schedule(schedule, hardware)
            for sizes, inputs, expected in cases:
                outputs = run(module, inputs, rng, 2 * (number == 0), sizes)
                for actual, wanted in zip(outputs, expected, strict=True):
                    floats = wanted.dtype.kind == "f"
                    allowed = 2e-4 * np.abs(wanted).max(initial=1, where=np.isfinite(wanted)) if floats else 0
                    np.testing.assert_allclose(actual, wanted, rtol=0, atol=allowed)
        except Exception as error:
            error.add_note(f"seed {seed} on {hardware} at {sizes}:\n{schedule}")
            raise
        schedules.append(schedule)
    return schedules


def random_sizes(definition, rng, count=6):
    """The hints, and other sizes at which the definition has a meaning. The first draws have a 0 and a 1."""
    names, found = [each.name for each in definition.symbols], [{each.name: each.hint for each in definition.symbols}]
    for number in range(4 * count):
        sizes = {name: int(rng.choice(SIZES)) for name in names} | ({rng.choice(names): number} if number < 2 else {})
        try:
            check_at(definition, sizes)
            fixed = definition.at(sizes)
        except DefinitionError:
            continue
        small = all(stage.size * getattr(stage.body, "size", 1) < 2_000_000 for stage in fixed.stages)
        if small and all(each.span < 200_000 for each in fixed.buffers) and 0 not in fixed.index_limits().values():
            found.append(sizes)
    return found[:count]


def hardware_of(target, cores=1):
    """With "wide", the IR is that for AVX-512, and LLVM translates it for whatever this processor is."""
    hardware = (Target if target == "host" else pinned)(f"llvm -num-cores={cores}{_CPUS.get(target, '')}").hardware
    return replace(hardware, isa="avx512", vector_bytes=64, vector_registers=32) if target == "wide" else hardware


def obstacle(target):
    return why_not_runnable(hardware_of("sse" if target == "wide" else target))


if __name__ == "__main__":
    targets, is_open = [each for each in TARGETS if not obstacle(each)], sys.argv[3:] == ["open"]
    seeds, _, failures = long_run(lambda n: check(random_definition(n, is_open), n, targets[n // 2 % len(targets)]))
    print(f"{len(seeds) * PER_DEFINITION:,} programs, {failures} failures")
    sys.exit(bool(failures))
