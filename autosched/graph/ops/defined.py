"""Operators that a user defines in `te`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from autosched import te
from autosched.graph.conditions import require
from autosched.graph.fold import make
from autosched.graph.ir import Edge, Kind, NodeOp
from autosched.graph.ops.base import Map
from autosched.graph.stages import Expr, Reader, compute
from autosched.graph.view import Order, Shape
from autosched.te import ir
from autosched.te.dag import Stage
from autosched.te.definition import Definition, define
from autosched.te.sizes import conditions_of
from autosched.te.tensor import PrimExpr, computed, value_of

_Element = Callable[[Sequence[Expr]], Expr]


@dataclass(frozen=True)
class Defined(NodeOp):
    """All the stages of one result. Its operands are the definition's other arguments."""

    name: str = field()
    definition: Definition
    kind: Kind = field()  # type: ignore[misc]

    def define(self, operands: Sequence[Reader], shape: Shape, order: Order) -> Reader:
        definition = self.definition
        elements: dict[str, _Element] = {arg.name: x.load for arg, x in zip(definition.args, operands)}
        for table in (each for each in definition.buffers if each.role == "table"):
            elements[table.name] = te.table(np.reshape(table.values, table.hinted_shape), table.dtype).__getitem__
        for stage in definition.stages:
            own = definition.by_name[stage.name]
            body, is_last = partial(_value, stage, elements), stage is definition.stages[-1]
            laid_out = order if is_last or own.shape == shape else range(len(own.shape))
            elements[stage.name] = (result := compute(shape if is_last else own.shape, laid_out, body, own.label)).load
        return result

    def indexed_dims(self, position: int) -> Sequence[int]:
        loads = (x for x in _loads(self.definition) if x.buffer == self.definition.args[position].name)
        return sorted({dim for load in loads for dim, index in enumerate(load.indices) if ir.loads(index)})


def defined(
    name: str, function: Callable[..., Any], operands: Sequence[Edge | None], attributes: Mapping[str, Any]
) -> list[Edge]:
    """The results of `function(*tensors, **attributes)`. One that works element by element is a map like any other."""
    tensors = [te.placeholder(x.shape, x.dtype, f"input{n}") if x else None for n, x in enumerate(operands)]
    given = {tensor: edge for tensor, edge in zip(tensors, operands) if tensor and edge}
    results = function(*tensors, **attributes)
    results = results if isinstance(results, tuple | list) else [results]
    results = [computed(name, (), each) if isinstance(each, PrimExpr) else each for each in results]
    if not all(isinstance(each, te.Tensor) and (each.body is not None or each in given) for each in results):
        raise ValueError("its function in operators= must return a result of te.compute, or a list of them")
    return [given.get(each) or _result(name, given, each) for each in results]


def _result(name: str, given: Mapping[te.Tensor, Edge], result: te.Tensor) -> Edge:
    whole = define([*given, result])
    read = {tensor: edge for (tensor, edge), arg in zip(given.items(), whole.args) if whole.readers[arg.name]}
    definition, edges = define([*read, result]), list(read.values())
    for slack, reason in conditions_of(definition):
        require(slack, reason)
    if edges and all(_is_pointwise(stage, definition) for stage in definition.stages):
        return Map(name, partial(_of_scalars, definition))(*edges).broadcast(result.extents)
    return make(Defined(name, definition, _kind(definition)), edges, result.extents, result.dtype)


def _loads(definition: Definition) -> list[ir.Load]:
    return [load for stage in definition.stages for load in ir.loads(stage.body)]


def _is_pointwise(stage: Stage, definition: Definition) -> bool:
    """Whether it only reads its operands as NumPy would broadcast them."""
    loads = ir.loads(stage.body)
    for load in loads:
        source = definition.by_name[load.buffer]
        if source.role == "table" or len(source.shape) > len(stage.axes):
            return False
        places = zip(load.indices[::-1], source.shape[::-1], stage.axes[::-1])
        if not all((index is x and n == x.extent) or (index is ir.index(0) and n == 1) for index, n, x in places):
            return False
    formula = ir.substitute(stage.body, {load: ir.Operand(0, load.dtype) for load in loads})
    return all(isinstance(node, ir.Op | ir.Const | ir.Operand) for node in ir.walk(formula))


def _kind(definition: Definition) -> Kind:
    sweeps = any(isinstance(stage.body, ir.Sweep) for stage in definition.stages)
    if sweeps or any(any(map(ir.loads, load.indices)) for load in _loads(definition)):
        return Kind.LOOKUP
    sums = (stage for stage in definition.stages if isinstance(stage.body, ir.Reduce))
    largest = max(each.size for each in definition.buffers)
    return Kind.HEAVY if any(x.size * x.body.size > largest for x in sums) else Kind.LIGHT  # type: ignore[attr-defined]


def _of_scalars(definition: Definition, *scalars: Expr) -> Expr:
    values = dict(zip((arg.name for arg in definition.args), map(value_of, scalars)))
    tensors = frozenset[te.Tensor]().union(*(each.tensors for each in values.values()))
    for stage in definition.stages:
        read = {load: values[load.buffer].expr for load in ir.loads(stage.body)}
        values[stage.name] = PrimExpr(ir.substitute(stage.body, read), tensors)
    return values[definition.args[-1].name]


def _value(stage: Stage, elements: Mapping[str, _Element], *at: Expr) -> Expr:
    """The stage's formula at these coordinates."""
    axes, tensors = dict(zip(stage.axes, (value_of(each).expr for each in at))), set[te.Tensor]()

    def rule(node: ir.Expr) -> ir.Expr:
        if not isinstance(node, ir.Load):
            return axes.get(node, node)  # type: ignore[call-overload]
        value = value_of(elements[node.buffer]([PrimExpr(index, weak=True) for index in node.indices]))
        tensors.update(value.tensors)
        return value.expr

    return PrimExpr(ir.rewrite(stage.body, rule), frozenset(tensors))
