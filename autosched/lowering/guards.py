"""Make every load safe, and find the conditions that loops and tiles can do without."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce

from autosched.lowering.loops import RegisterTile
from autosched.te import ir
from autosched.te.affine import Linear, inequalities, linear, never_negative, of_size, reads_data, within
from autosched.te.dag import Buffer
from autosched.te.dtype import BOOL

TRUE = ir.Const(True, BOOL)


def conjunction(tests: Iterable[ir.Expr]) -> ir.Expr:
    tests = list(tests)
    return reduce(lambda a, b: ir.op("and", a, b), tests) if tests else TRUE


def at_least_zero(form: Linear) -> ir.Expr:
    """The inequality in canonical form, so that equal ones are the same node."""
    terms = sorted(form.terms, key=lambda term: getattr(term[0], "name", "~"))
    return ir.op("le", ir.index(0), Linear(tuple(terms), form.offset).expr())


def guard_loads(tile: RegisterTile) -> RegisterTile:
    """Mask the loads that may fall outside their buffers, and clamp the indices that come from data.

    select(i >= 1, x[i - 1], 0)   →   masked(0 <= i - 1, x[i - 1], 0)
    """
    return tile.map(lambda expr: guard(expr, tile.nest.analysis.definition.by_name))


def guard(expr: ir.Expr, buffers: Mapping[str, Buffer]) -> ir.Expr:
    def rule(node: ir.Expr) -> ir.Expr:
        match node:
            case ir.Op(kind="lt" | "le") if inequalities(node)[1]:
                return at_least_zero(inequalities(node)[0][0])
            case ir.Load():
                return _guard_load(node, buffers[node.buffer])
            case ir.Op(kind="select", args=(test, then, other)):
                for condition, taken, rest in ((test, then, other), (ir.op("not", test), other, then)):
                    if isinstance(taken, ir.Op) and taken.kind == "masked" and _implies(condition, taken.args[0]):
                        facts, exact = inequalities(condition)
                        condition = conjunction(map(at_least_zero, facts)) if exact else condition
                        return ir.Op("masked", (condition, taken.args[1], rest), node.dtype)
        return node

    return ir.rewrite(expr, rule)


def _implies(condition: ir.Expr, consequence: ir.Expr) -> bool:
    facts = inequalities(condition)[0]
    needed, exact = inequalities(consequence)
    return exact and not reads_data(condition) and all(never_negative(each, facts) for each in needed)


def _guard_load(load: ir.Load, buffer: Buffer) -> ir.Expr:
    indices, tests = [], []
    for index, extent in zip(load.indices, buffer.shape, strict=True):
        if not within(index, extent) and reads_data(index):
            index = ir.op("min", ir.op("max", index, ir.index(0)), ir.index(extent - 1))
            tests += [] if never_negative(of_size(extent - 1)) else [at_least_zero(of_size(extent - 1))]
        elif not within(index, extent):
            sides = (linear(index), of_size(extent - 1) - linear(index))
            tests += [at_least_zero(side) for side in sides if not never_negative(side)]
        indices.append(index)
    safe = ir.with_children(load, tuple(indices))
    return ir.Op("masked", (conjunction(tests), safe, ir.const(0, load.dtype)), load.dtype) if tests else safe


def assuming(tile: RegisterTile, tests: Sequence[ir.Expr]) -> RegisterTile:
    """The tile where these tests are true."""
    return tile.map(lambda expr: ir.substitute(expr, dict.fromkeys(tests, TRUE))) if tests else tile


def _affine_tests(test: ir.Expr) -> list[ir.Expr]:
    """The affine inequalities among the parts of a guarded conjunction."""
    match test:
        case ir.Op(kind="and", args=(a, b)):
            return _affine_tests(a) + _affine_tests(b)
        case ir.Op(kind="le", args=(ir.Const(value=0, type=ir.INDEX), form)) if linear(form).is_affine:
            return [test]
    return []


def padding_tests(expr: ir.Expr) -> list[ir.Expr]:
    """The inequalities that hold away from every border."""
    choices = [node for node in ir.walk(expr) if isinstance(node, ir.Op) and node.kind in ("masked", "select")]
    return list(dict.fromkeys(test for node in choices for test in _affine_tests(node.args[0])))


def term_tests(reduction: ir.Reduce) -> list[ir.Expr]:
    """The inequalities without which a term changes nothing."""

    def tests(expr: ir.Expr) -> list[ir.Expr]:
        match expr:
            case ir.Op(kind="masked" | "select", args=(test, then, other)) if other is reduction.identity[0]:
                return _affine_tests(test) + tests(then)
            case ir.Op(kind="mul", args=(a, b)) if reduction.kind == "add":
                return tests(a) + tests(b)
        return []

    return tests(reduction.sources[0]) if len(reduction.sources) == 1 else []


def slack(test: ir.Expr) -> Linear:
    """The form that an inequality says is at least zero."""
    return linear(test.children[1])
