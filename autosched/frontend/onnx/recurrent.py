"""RNN, GRU and LSTM. The input's product is made for all steps at once, before them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from autosched.frontend.onnx.activations import SETTINGS, activated
from autosched.frontend.onnx.loops import at_step, backwards, stacked
from autosched.frontend.onnx.registry import Site, converts
from autosched.graph.ir import Edge, filled
from autosched.graph.ops.base import add, mul, sub
from autosched.graph.ops.control import Step, repeat, rows_of
from autosched.graph.ops.elementwise import less, maximum, minimum, where
from autosched.graph.ops.products import matmul
from autosched.graph.ops.sizes import iota
from autosched.te.dim import Size

_DIRECTIONS = {"forward": [1], "reverse": [-1], "bidirectional": [1, -1]}
Function = Callable[[Edge], Edge]
Multiply = Callable[[Edge, int, int, slice], Edge]
"""`x` times the weights of the input at a position, for a direction and a run of their gates."""


class _Direction(NamedTuple):
    site: Site
    number: int
    functions: Sequence[Function]
    multiply: Multiply

    def gates(self, x: Edge) -> list[Edge]:
        size = self.site.attributes["hidden_size"]
        return [x.slice(x.rank - 1, start, size) for start in range(0, int(x.shape[-1]), size)]

    def layer(self, x: Edge, position: int, gates: slice = slice(None)) -> Edge:
        """With the input's weights at position 1, or the state's at 2, and their bias."""
        product = self.multiply(x, position, self.number, gates)
        if not (biases := self.site.optional(3)):
            return product
        own = at_step(at_step(biases, 0, self.number).reshape([2, biases.shape[1] // 2]), 0, position - 1)
        return add(product, of_gates(self.site, own, gates))


def of_gates(site: Site, x: Edge, gates: slice) -> Edge:
    """Along the last dimension."""
    size = site.attributes["hidden_size"]
    start, end, _ = gates.indices(int(x.shape[-1]) // size)
    return x.slice(x.rank - 1, start * size, (end - start) * size)


def _plain_cell(own: _Direction, x: Edge, h: Edge) -> list[Edge]:
    return [own.functions[0](add(own.layer(h, 2), x))]


def _gru_cell(own: _Direction, x: Edge, h: Edge) -> list[Edge]:
    (f, g), given, resets_last = own.functions, own.gates(x), own.site.attributes.get("linear_before_reset")
    fed_back = own.gates(own.layer(h, 2, slice(3 if resets_last else 2)))
    update, reset = (f(add(a, b)) for a, b in zip(fed_back[:2], given))
    new = g(add(mul(reset, fed_back[2]) if resets_last else own.layer(mul(reset, h), 2, slice(2, 3)), given[2]))
    return [add(mul(sub(1, update), new), mul(update, h))]


def _lstm_cell(own: _Direction, x: Edge, h: Edge, c: Edge) -> list[Edge]:
    (f, g, squash), (enter, leave, forget, new) = own.functions, own.gates(add(own.layer(h, 2), x))

    def gate(number: int, value: Edge, cell: Edge) -> Edge:
        peepholes = own.site.optional(7)
        return f(add(value, mul(own.gates(at_step(peepholes, 0, own.number))[number], cell)) if peepholes else value)

    enter = gate(0, enter, c)
    c = add(
        mul(sub(1, enter) if own.site.attributes.get("input_forget") else gate(2, forget, c), c), mul(enter, g(new))
    )
    return [mul(gate(1, leave, c), squash(c)), c]


def _functions(site: Site, usual: Sequence[str], directions: int) -> list[list[Function]]:
    """Each takes the next of the alphas and betas, if it has any. `clip` is for gates, and not for an LSTM's cell."""
    names = [each.decode() for each in site.attributes.get("activations", ())] or [*usual] * directions
    if len(names) < len(usual) * directions:
        raise ValueError(f"it needs {len(usual) * directions} activations")
    values = {key: list(site.attributes.get(f"activation_{key}", ())) for key in ("alpha", "beta")}
    spellings, functions = {each.lower(): each for each in SETTINGS}, []

    def function(name: str, given: dict[str, float], limit: float | None, x: Edge) -> Edge:
        return activated(name, minimum(maximum(x, -limit), limit) if limit else x, given)

    for n, name in enumerate(spellings.get(each.lower(), each) for each in names):
        given = {key: values[key].pop(0) for key in SETTINGS.get(name, ()) if values.get(key)}
        functions.append(partial(function, name, given, site.attributes.get("clip") if n % len(usual) < 2 else None))
    return [[*functions[n * len(usual) : (n + 1) * len(usual)]] for n in range(directions)]


class Cell(NamedTuple):
    step: Callable[..., list[Edge]]
    gates: int
    states: int
    activations: Sequence[str]


CELLS = {
    "RNN": Cell(_plain_cell, 1, 1, ["Tanh"]),
    "GRU": Cell(_gru_cell, 3, 1, ["Sigmoid", "Tanh"]),
    "LSTM": Cell(_lstm_cell, 4, 2, ["Sigmoid", "Tanh", "Tanh"]),
}


def recurrent(cell: Cell, site: Site, multiply: Multiply) -> list[Edge]:
    """Beyond its length a sample keeps its states, and its outputs are zero."""
    is_batch_first, size = site.attributes.get("layout"), site.attributes["hidden_size"]
    if not (orders := _DIRECTIONS.get(site.attributes["direction"])):
        raise ValueError(f"there is no direction {site.attributes['direction']!r}")

    def swapped(x: Edge) -> Edge:
        return x.transpose([1, 0, 2]) if is_batch_first else x

    x, lengths = swapped(site[0]), site.optional(4)
    count, shape = x.shape[0], (len(orders), x.shape[1], size)
    initial = [swapped(site[n]) if site.optional(n) else filled(0, shape, x.dtype) for n in range(5, 5 + cell.states)]
    steps = iota(count, dtype=(lengths or x).dtype).reshape([count, 1, 1])
    inside = rows_of(less(steps, lengths.reshape([x.shape[1], 1]))) if lengths else None

    def along(own: _Direction, is_back: bool) -> list[Edge]:
        given = rows_of(own.layer(x, 1).reshape([*x.shape[:2], cell.gates * size]))

        def step(n: Size, states: list[Edge]) -> Step:
            new = cell.step(own, given(n := count - 1 - n if is_back else n), *states)
            if inside is None:
                return Step(new, new[:1])
            return Step([where(inside(n), *pair) for pair in zip(new, states)], [where(inside(n), new[0], 0)])

        lasts, [every] = repeat(count, [at_step(each.reshape(shape), 0, own.number) for each in initial], step)
        return [backwards(every) if is_back else every, *lasts]

    functions = _functions(site, cell.activations, len(orders))
    results = [along(_Direction(site, n, functions[n], multiply), order < 0) for n, order in enumerate(orders)]
    every, *last = zip(*results)
    y = stacked(every, 1)
    return [y.transpose([2, 0, 1, 3]) if is_batch_first else y, *(swapped(stacked(each, 0)) for each in last)]


def _in_floats(cell: Cell, site: Site) -> list[Edge]:
    def multiply(x: Edge, position: int, direction: int, gates: slice) -> Edge:
        return matmul(x, of_gates(site, at_step(site[position], 0, direction).transpose([1, 0]), gates))

    site = replace(site, attributes={"hidden_size": int(site[2].shape[-1]), **site.attributes})
    return recurrent(cell, site, multiply)


for _name, _cell in CELLS.items():
    converts(_name)(partial(_in_floats, _cell))
