"""The data that a task is measured on, and the outputs that they must give."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from autosched.errors import ArgumentError
from autosched.measure.check.tolerance import Tolerance, largest
from autosched.task import Task
from autosched.te import ir
from autosched.te.dag import Buffer
from autosched.te.definition import Definition
from autosched.te.dtype import BOOL, FLOAT32, FLOAT64, INT8, UINT8, DType
from autosched.te.evaluate import evaluate
from autosched.te.ranges import limits

_FEW_OUTPUTS = 8
_FLAT = 0.9  # Its products are inexact.
_SENSITIVE = ("div", "log", "power")
_BYTE_TERM = 10_000  # the typical size of a product of two random bytes
_DRAWS = ((True, 1, False), (False, 1, False), (True, 1 / 32, False), (False, 1 / 1024, False), (False, 1, True))
"""Whether the data are signed, their size, and whether indices are all zero."""


@dataclass(frozen=True, slots=True)
class Reference:
    """Arrays by argument position."""

    inputs: dict[int, np.ndarray]
    outputs: dict[int, np.ndarray]


def reference_for(task: Task) -> Reference:
    """The first random data under which the definition is well behaved. They are the same in every process.

    Signed data come first: their sums stay small, so that a missing term shows. Narrow integers then fill their types'
    ranges. Roots, logarithms and quotients may need positive data, exponentials small data, and computed indices zeros.
    """
    definition, generator = task.definition, np.random.default_rng(0)
    usable, refusal = None, None
    for signed, scale, zero_indices in _DRAWS:
        if zero_indices and usable:
            break
        try:
            # One sum can come out near zero by chance, and would then be no measure of its own rounding error.
            few = min(arg.size for arg in definition.args if arg.role == "output") < _FEW_OUTPUTS
            draws = (
                _evaluated(definition, _draw(task, generator, signed, scale, zero_indices))
                for _ in range(4 if few else 1)
            )
            reference = max(draws, key=lambda r: min(map(largest, r.outputs.values())))
        except ArgumentError as error:
            refusal = error
            continue
        if _is_informative(reference) and _is_well_conditioned(task, reference, generator):
            return reference
        usable = usable if usable and _is_informative(usable) >= _is_informative(reference) else reference
    if usable is None:
        raise ArgumentError(f"{refusal} Give the task valid data with task_inputs=.")
    return usable


def hard_cases(task: Task, reference: Reference) -> dict[str, Reference]:
    """The same weights and indices, on what random data lack: zeros, equal values, and sums that cannot be negative."""
    definition, cases = task.definition, {}
    fixed = {*task.inputs, *definition.index_limits()}
    free = [n for n in reference.inputs if definition.args[n].role == "input" and n not in fixed]
    for name, make in {"flat data": _flat, "zeros around a non-negative patch": _patch}.items() if free else ():
        inputs = {n: _as_stored(make(reference.inputs[n]), definition.args[n]) for n in free}
        with contextlib.suppress(ArgumentError):  # a computed index may be out of range
            cases[name] = _evaluated(definition, reference.inputs | inputs)
    return {name: case for name, case in cases.items() if all(np.isfinite(y).all() for y in case.outputs.values())}


def _flat(like: np.ndarray) -> np.ndarray:
    """Narrow integers are at their largest, where an instruction might saturate."""
    dtype = DType(like.dtype.name)
    return np.full_like(like, _FLAT if dtype.is_float else limits(dtype)[1] if dtype.bits <= 16 else 1)


def _patch(like: np.ndarray) -> np.ndarray:
    """Its edges lie at odd places, inside tiles."""
    values, corner = np.zeros_like(like), tuple(slice(extent // 3 | 1) for extent in like.shape)
    values[corner] = np.abs(like[corner])
    return values


def _evaluated(definition: Definition, inputs: dict[int, np.ndarray]) -> Reference:
    positions = [position for position, arg in enumerate(definition.args) if arg.role == "output"]
    return Reference(inputs, dict(zip(positions, evaluate(definition, list(inputs.values())), strict=True)))


def rounding_noise(definition: Definition, reference: Reference) -> dict[int, np.ndarray]:
    """How far each output element moves when inputs and constants move by as much as rounding could move a sum."""
    terms = max(
        (node.size for stage in definition.stages for node in ir.walk(stage.body) if isinstance(node, ir.Reduce)),
        default=1,
    )
    generator, indices = np.random.default_rng(0), definition.index_limits()
    noise = {n: np.zeros(output.shape) for n, output in reference.outputs.items()}
    for sign in (1, -1):

        def perturbed(node: ir.Expr, sign: int = sign) -> ir.Expr:
            fraction = isinstance(node, ir.Const) and node.dtype in (FLOAT32, FLOAT64) and node.value * 1024 % 1 > 0
            return (
                ir.const(node.value * (1 + sign * float(np.finfo(node.dtype).eps)), node.dtype)
                if fraction and isinstance(node, ir.Const)
                else node
            )

        stages = tuple(replace(stage, body=ir.rewrite(stage.body, perturbed)) for stage in definition.stages)
        inputs = dict(reference.inputs)
        for n, array in inputs.items():
            if array.dtype in (FLOAT32, FLOAT64) and n not in indices:
                steps = sign * np.sqrt(terms) / 2 + generator.integers(-2, 3, array.shape)
                inputs[n] = np.asarray(array * (1 + np.finfo(array.dtype).eps * steps), array.dtype)
        with contextlib.suppress(ArgumentError), np.errstate(all="ignore"):  # an index may have moved out of range
            for n, moved in _evaluated(Definition(definition.buffers, stages), inputs).outputs.items():
                distance = np.abs(moved.astype(np.float64) - reference.outputs[n].astype(np.float64))
                noise[n] = np.maximum(noise[n], np.nan_to_num(distance, posinf=0))
    return noise


def _is_informative(reference: Reference) -> bool:
    """Outputs that have overflowed, or that are all the same, would pass nearly any program."""
    return all(
        np.isfinite(each).all() and (each.size < _FEW_OUTPUTS or each.min() < each.max())
        for each in reference.outputs.values()
    )


def _is_well_conditioned(task: Task, reference: Reference, generator: np.random.Generator) -> bool:
    """Whether the outputs hardly move when the inputs move by a rounding error."""
    nodes = (node for stage in task.definition.stages for node in ir.walk(stage.body))
    if not any(isinstance(node, ir.Op) and node.kind in _SENSITIVE and ir.loads(node.args[-1]) for node in nodes):
        return True
    perturbed = {
        position: array * (1 + np.finfo(array.dtype).eps * generator.integers(-4, 5, array.shape).astype(array.dtype))
        for position, array in reference.inputs.items()
        if array.dtype in (FLOAT32, FLOAT64) and position not in task.definition.index_limits()
    }
    moved, tolerance = _evaluated(task.definition, reference.inputs | perturbed), Tolerance.of(task.definition)
    return not any(
        tolerance.fault(moved.outputs[n], output, largest(output)) for n, output in reference.outputs.items()
    )


def _draw(
    task: Task, generator: np.random.Generator, signed: bool, scale: float, zero_indices: bool
) -> dict[int, np.ndarray]:
    indexed, fan_in = task.definition.index_limits(), dict(_fan_ins(task.definition))
    rescaling, bounds = dict(_rescalings(task.definition)), set(_segment_bounds(task.definition))
    inputs = {}
    for position, arg in enumerate(task.definition.args):
        if arg.role == "output":
            continue
        if position in task.inputs:
            values = task.inputs[position]
        elif position in indexed:
            largest_value = indexed[position] if arg.dtype.is_float else limits(arg.dtype)[1]
            values = generator.integers(
                1 if zero_indices else min(indexed[position], largest_value + 1), size=arg.shape
            )
            if arg.name in bounds:  # In any order, each segment would cover much of the axis.
                values = np.sort(values, axis=None)
        elif arg.dtype.is_integer and arg.dtype.bits <= 16 and signed and scale == 1:
            values = generator.integers(*limits(arg.dtype), arg.size, endpoint=True)
        else:
            values = _random(arg, generator, signed)
            if arg.dtype.is_float:
                values *= scale * rescaling.get(arg.name, 1)
            if arg.name in fan_in:
                values *= fan_in[arg.name] ** (-0.5 if signed else -1)
        inputs[position] = _as_stored(np.asarray(values, arg.dtype).reshape(arg.shape), arg)
    return inputs


def _segment_bounds(definition: Definition) -> Iterator[str]:
    for stage in definition.stages:
        if isinstance(sweep := stage.body, ir.Sweep):
            yield from (load.buffer for bound in sweep.args for load in ir.loads(bound))


def _random(arg: Buffer, generator: np.random.Generator, signed: bool) -> np.ndarray:
    """Never near zero, so that every term counts and nothing is divided by zero."""
    if arg.dtype == BOOL:
        return generator.integers(2, size=arg.size)
    values: np.ndarray
    if arg.dtype.is_float:
        values = generator.random(arg.size, np.float64 if arg.dtype == FLOAT64 else np.float32)
        values += 0.5
    else:
        values = generator.integers(1, 12, arg.size)
    if signed and arg.dtype.kind != "uint":
        values *= generator.integers(2, size=arg.size, dtype=np.int8) * 2 - 1
    return values


def _as_stored(values: np.ndarray, arg: Buffer) -> np.ndarray:
    """Where strides make elements share memory, they must share a value."""
    if values.strides == (strides := tuple(stride * arg.itemsize for stride in arg.strides)):
        return values
    stored = np.ndarray(arg.shape, arg.dtype, np.empty(arg.nbytes, np.uint8), strides=strides)
    stored[...] = values
    return stored.copy()


def _rescalings(definition: Definition) -> Iterator[tuple[str, float]]:
    """For each sum of products of bytes, the float argument that it is first multiplied by, and a size for that.

    The sum then fills a part of a byte's range. Larger, it would be saturated to one of two values, whatever it is.
    """
    narrow = {arg.name for arg in definition.args if arg.dtype in (INT8, UINT8)}
    sums: dict[str, int] = {}
    for stage in definition.stages:
        scales = [name for name in stage.reads if definition.by_name[name].dtype.is_float]
        scales = [name for name in scales if name not in sums and name not in narrow]
        earlier = [sums[name] for name in stage.reads if name in sums]
        if isinstance(stage.body, ir.Reduce):
            if len(narrow.intersection(stage.reads)) > 1:
                sums[stage.name] = stage.body.size
        elif earlier and scales:
            yield scales[-1], 32 / _BYTE_TERM / np.sqrt(earlier[0])
        elif earlier:
            sums[stage.name] = earlier[0]
        elif (narrow.intersection(stage.reads) and not scales) or stage.body.dtype in (INT8, UINT8):
            narrow.add(stage.name)


def _fan_ins(definition: Definition) -> Iterator[tuple[str, int]]:
    """For each sum of products, the argument that acts as its weights, and the number of terms.

    Weights are scaled so that the sum is about 1, as in a trained network. Large sums would saturate an activation,
    which hides faults and makes rounding errors look large against the output.
    """
    origins = {arg.name: [arg] for arg in definition.args if arg.role != "output" and arg.dtype.is_float}
    for stage in definition.stages:
        sources = [arg for name in stage.reads for arg in origins.get(name, ())]
        if not isinstance(stage.body, ir.Reduce):
            origins[stage.name] = list(dict.fromkeys(sources))
        elif stage.body.kind == "add" and len(stage.reads) > 1 and sources:
            yield max(reversed(sources), key=lambda arg: arg.role == "constant").name, stage.body.size
