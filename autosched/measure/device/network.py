"""A whole network on a device."""

from collections.abc import Sequence

import numpy as np

from autosched.errors import AutoschedError
from autosched.measure.device.agent import Agent
from autosched.measure.device.process import DeviceBlock, LinkedBatch, Process, RemoteProgram
from autosched.runtime.network.image import NUMBER, Image, RunResult
from autosched.runtime.network.layout import Layouts
from autosched.runtime.network.state import stored_order
from autosched.runtime.program import Invocation
from autosched.runtime.timings import collect_timings

_RUN_TIMEOUT_S = 600.0
_PROFILED_RUNS = 5


def run_remote(agent: Agent, image: Image, number: int, inputs: Sequence[np.ndarray]) -> RunResult:
    if (bucket := image.buckets[number]).control:
        raise AutoschedError(
            "A network whose sizes or steps depend on the data cannot be timed on a device as a whole. "
            "Export it, and run its example there."
        )
    bucket = bucket.at(Layouts(bucket).at(tuple(each.shape for each in inputs)).sizes)
    batch = LinkedBatch(agent.arch, [image.clock, *(layer.code for layer in bucket.layers)])
    process = Process(agent, batch, image.hardware.num_cores, _RUN_TIMEOUT_S)
    outputs = [np.empty(shape, dtype) for _, shape, dtype in bucket.outputs]
    grown = {each.output: each for each in bucket.state if each.axis is not None}
    for n, (past, _, axis) in grown.items():
        outputs[n] = stored_order(outputs[n], axis).copy()
        outputs[n][: inputs[past].shape[axis or 0]] = stored_order(inputs[past], axis)
    blocks = [*map(process.block_of, (image.weights, image.tables)), DeviceBlock(process, int(bucket.arena_bytes))]
    results = [process.block_of(x) if n in grown else DeviceBlock(process, x.nbytes) for n, x in enumerate(outputs)]
    blocks += [*map(process.block_of, inputs), *results]
    bases = {NUMBER: 0} | {n: block.address for n, block in enumerate(blocks)}
    calls = [Invocation(each.code, [bases[n] + int(offset) for n, offset in each.places]) for each in bucket.layers]
    program = RemoteProgram(process, calls)
    timings = collect_timings(program.timed)
    for output, block in zip(outputs, results):
        output.reshape(-1).view(np.uint8)[...] = block.fetch()
    outputs = [np.moveaxis(x, 0, grown[n].axis or 0) if n in grown else x for n, x in enumerate(outputs)]
    runs = [program.timed_by_call() for _ in range(_PROFILED_RUNS)]
    return RunResult(outputs, timings, bucket.timed(np.median(runs, axis=0)))
