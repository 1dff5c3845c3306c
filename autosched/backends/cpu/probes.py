"""Loops that reach the processor's peak arithmetic and bandwidth. `measure/roofline.py` times them.

Each is `void probe(source, target, steps, repeats)`: a loop over `steps` that carries vectors, run `repeats` times.
"""

from collections.abc import Callable

from autosched.backends.llvm.builder import Function
from autosched.backends.llvm.dots import add_dot
from autosched.backends.llvm.ir import POINTER, Source, Value, const
from autosched.target import Hardware
from autosched.target.dots import Dot
from autosched.te.dtype import FLOAT32, INT32, INT64

PROBE = "probe"
CHAINS = 12  # enough to hide a multiply-add's latency on two ports, and few enough for 16 registers
VECTORS_PER_STEP = 16


def arithmetic_probe(hardware: Hardware, dot: Dot | None = None) -> str:
    """Each step makes a multiply-add, or a dot instruction, in each of `CHAINS` vectors, and touches no memory."""
    probe = _Probe(hardware)
    factor, *chains = (probe.read(probe.input, n) for n in range(CHAINS + 1))

    def updated(x: Value) -> Value:
        if dot is None:
            return probe.intrinsic("fmuladd", x, factor, x)
        total = x if "float" in dot.operands[0] else probe.bitcast(x, INT32)
        return probe.bitcast(add_dot(probe, dot, total, probe.bitcast(x, INT32), probe.bitcast(factor, INT32)), FLOAT32)

    return probe.repeated(chains, lambda _, values: list(map(updated, values)))


def streaming_probe(hardware: Hardware, reads: int, writes: int) -> str:
    """Each step reads and writes the next so many vectors."""
    probe = _Probe(hardware)

    def step(counter: Value, sums: list[Value]) -> list[Value]:
        source = probe.stride(probe.input, counter, reads * probe.lanes, FLOAT32)
        target = probe.stride(probe.output, counter, writes * probe.lanes, FLOAT32)
        for n in range(max(reads, writes)):
            if n < reads:
                sums[n % len(sums)] = probe.binary("fadd", sums[n % len(sums)], probe.read(source, n))
            if n < writes:
                probe.write(target, n, sums[n % len(sums)])
        return sums

    return probe.repeated([probe.read(probe.input, n) for n in range(8)], step)


class _Probe(Function):
    def __init__(self, hardware: Hardware) -> None:
        parameters = {"source": POINTER, "target": POINTER, "steps": INT64, "repeats": INT64}
        super().__init__(Source(hardware), PROBE, parameters)
        self.input, self.output, self._steps, self._repeats = self.parameters
        self.lanes = hardware.vector_bytes // FLOAT32.itemsize

    def read(self, base: Value, number: int) -> Value:
        return self.load(self.advance(base, const(number * self.lanes), FLOAT32), FLOAT32, self.lanes)

    def write(self, base: Value, number: int, value: Value) -> None:
        self.store(self.advance(base, const(number * self.lanes), FLOAT32), value)

    def repeated(self, initial: list[Value], step: Callable[[Value, list[Value]], list[Value]]) -> str:
        def once(_: Value, values: list[Value]) -> list[Value]:
            return self.loop(const(0), self._steps, step, values, hot=True)

        for number, value in enumerate(self.loop(const(0), self._repeats, once, initial)):
            self.write(self.output, number, value)
        return self.source.text()
