"""`support.programs` for 64-bit ARM under qemu, with poisoned guards in place of unreadable pages.

As a program it makes a long run: `python -m support.emulated FIRST_SEED END_SEED [open]`, from `tests/`.
"""

import sys
from functools import partial

import numpy as np

from autosched.measure.check.guarded import GUARD_BYTES, Guarded, GuardedArray
from autosched.measure.device.address import Device
from autosched.measure.device.agent import Agent
from autosched.measure.device.process import LinkedBatch, Process, RemoteProgram
from autosched.runtime.program import Invocation
from autosched.te.dim import value
from support import programs
from support.devices import QEMU
from support.random_definitions import random_definition


def run(agent, module, inputs, rng, threads, sizes):
    given = dict(zip((n for n, arg in enumerate(module.args) if arg.role != "output"), inputs))
    args = [arg.resized(partial(value, sizes=sizes)) for arg in module.args]
    arrays = {n: GuardedArray(arg) for n, arg in enumerate(args) if arg.role != "constant"}
    for n in arrays.keys() & given.keys():
        arrays[n].array[...] = given[n]
    packed = [Guarded(packing.nbytes) for packing in module.packings]
    for buffer, packing in zip(packed, module.packings):
        buffer.bytes[...] = module.pack(packing, given).view(np.uint8)
    buffers = [*arrays.values(), *packed, Guarded(value(module.workspace_bytes, sizes))]
    process = Process(agent, LinkedBatch(agent.arch, [module.executable]), threads or 1, 60)
    blocks = [process.block_of(each.memory) for each in buffers]
    table = [
        *(each.address + GUARD_BYTES for each in blocks),
        *(sizes[each.name] for each in module.executable.symbols),
    ]
    RemoteProgram(process, [Invocation(module.executable, table)]).timed()
    for buffer, block in zip(buffers, blocks):
        buffer.memory[...] = block.fetch()
        assert buffer.is_intact(), "it wrote outside a buffer"
    return [each.array for n, each in arrays.items() if n not in given]


def failures(seeds, is_open=False):
    agent, found = Agent(Device.of("local", None, QEMU)), []
    for seed in seeds:
        try:
            programs.check(random_definition(seed, is_open), seed, "neon", run=partial(run, agent))
        except Exception as error:
            found.append("\n".join([f"{type(error).__name__}: {str(error)[:300]}", *getattr(error, "__notes__", ())]))
    agent.close()
    return found


if __name__ == "__main__":
    seeds = range(*map(int, sys.argv[1:3]))
    print(
        *(found := failures(seeds, sys.argv[3:] == ["open"])),
        f"{len(seeds) * programs.PER_DEFINITION:,} programs, {len(found)} failures",
        sep="\n",
    )
    sys.exit(bool(found))
