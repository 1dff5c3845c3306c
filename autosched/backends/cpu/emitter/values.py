"""Evaluate an expression at one point of a register tile: fold what is known, and emit the rest once."""

from collections.abc import Hashable, Sequence

from autosched.backends.cpu.emitter.folding import Known, Result, constant, fold_operation, materialize
from autosched.backends.cpu.emitter.indexing import Index
from autosched.backends.cpu.emitter.loads import Loads
from autosched.backends.cpu.emitter.memory import Memory
from autosched.backends.llvm.arithmetic import horner_step, requantized, saturate
from autosched.backends.llvm.ir import Value, const
from autosched.te import ir

_ORIGIN = Index()


class ExpressionEvaluator:
    """`reductions.Evaluator` adds the reductions."""

    def __init__(self, memory: Memory) -> None:
        self.memory, self.ranges, self.fn = memory, memory.ranges, memory.fn
        self.loads = Loads(memory, self.result)
        self.bindings: dict[ir.Axis, Index] = {}
        self._operands: Sequence[Result] = ()
        self._has_operand: dict[ir.Expr, bool] = {}

    def value(self, node: ir.Expr) -> Value:
        return self.materialize(self.result(node))

    def index(self, node: ir.Expr) -> Index:
        """Of an expression that is the same in all lanes."""
        result = self.result(node)
        return result if isinstance(result, Index) else Index(0, ((self.materialize(result), 1),))

    def materialize(self, result: Result) -> Value:
        return materialize(self.ranges, result)

    def applied(self, node: ir.Expr, operands: Sequence[Result]) -> Result:
        """The result of a reducer or an epilogue."""
        before, self._operands = self._operands, tuple(operands)
        result = self.result(node)
        self._operands = before
        return result

    def result(self, node: ir.Expr) -> Result:
        if isinstance(node, ir.Axis):
            return _ORIGIN if node.extent == 1 else self.bindings[node]
        if isinstance(node, ir.Extent):
            return self.memory.sizes.index(node.size)
        if isinstance(node, ir.Const):
            return constant(node.value, node.dtype)
        known: Result | None = self.fn.recall(key := self._key(node))
        return self.fn.remember(key, self._compute(node)) if known is None else known

    def _key(self, node: ir.Expr) -> Hashable:
        operands = self._operands and self._uses_operands(node) and self._operands
        return self.memory.tile, node, operands or (), *map(self.bindings.get, node.free)

    def _uses_operands(self, node: ir.Expr) -> bool:
        if node not in self._has_operand:
            self._has_operand[node] = isinstance(node, ir.Operand) or any(map(self._uses_operands, node.children))
        return self._has_operand[node]

    def _compute(self, node: ir.Expr) -> Result:
        match node:
            case ir.Operand():
                return self._operands[node.position]
            case ir.Load():
                return self.loads.load(node, None)
            case ir.Op(kind="masked" | "select"):
                return self._choose(node)
            case ir.Op(kind="mul") if node.dtype != ir.INDEX:
                factors = self._factors(node)
                return factors[0] if len(factors) == 1 else fold_operation(self.ranges, node.kind, factors, node.dtype)
            case ir.Op(kind="add") if step := horner_step(node):
                factors, coefficient = self._factors(step[0]), step[1]
                if len(factors) == 2:
                    return self.fn.intrinsic("fmuladd", *map(self.materialize, factors), self.value(coefficient))
                return fold_operation(self.ranges, "add", [factors[0], self.result(coefficient)], node.dtype)
            case ir.Op(kind="cast") if whole := requantized(node):
                return saturate(self.fn, self.value(whole), node.args[0].dtype)
            case ir.Op():
                return fold_operation(self.ranges, node.kind, [self.result(arg) for arg in node.args], node.dtype)
        raise AssertionError(node)

    def _choose(self, node: ir.Op) -> Result:
        test, then, otherwise = node.args
        outcome = self.result(test)
        if isinstance(outcome, Known):
            taken = then if outcome.value else otherwise
            return constant(taken.value, taken.dtype, True) if isinstance(taken, ir.Const) else self.result(taken)
        mask = self.materialize(outcome)
        if node.kind == "masked":
            assert isinstance(then, ir.Load)
            loaded = self.loads.load(then, mask)
            if otherwise is ir.const(0, node.dtype):
                return loaded
            return self.fn.select(mask, self.materialize(loaded), self.value(otherwise))
        return self.fn.select(mask, self.value(then), self.value(otherwise))

    def _factors(self, product: ir.Op) -> list[Result]:
        """Both factors, or the product alone where it takes no multiplication."""
        a = self.result(product.args[0])
        if isinstance(a, Known) and a.vanishes:
            return [a]
        b = self.result(product.args[1])
        for known, other in ((b, a), (a, b)):
            if isinstance(known, Known) and known.vanishes:
                return [known]
            if isinstance(known, Known) and abs(known.value) == 1:
                return [other if known.value == 1 else fold_operation(self.ranges, "neg", [other], known.dtype)]
        factors = [a, b]
        for n, arg in enumerate(product.args):  # a table's zero removes its term, also where it is read at run time
            table = self.memory.storage[arg.buffer].buffer if isinstance(arg, ir.Load) else None
            if table and 0 in table.values and product.dtype.is_float and isinstance(entry := factors[n], Value):
                is_zero = self.fn.binary("fcmp oeq", entry, const(0, product.dtype))
                factors[1 - n] = self.fn.select(is_zero, entry, self.materialize(factors[1 - n]))
        return factors
