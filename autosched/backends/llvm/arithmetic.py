"""The operations of `te` as LLVM instructions, with NumPy's meaning at the edges.

None may be contracted. Left to itself, LLVM would fuse a product into one of its uses and round it for another, so
that `x * s - max(x * s)` could be positive, and `a * a - a * a` negative.
"""

import itertools
import math

from autosched.backends.llvm import halves, maths
from autosched.backends.llvm.builder import Function
from autosched.backends.llvm.ir import Value, const, suffix
from autosched.te import ir
from autosched.te.dtype import BOOL, FLOAT32, INT32, DType
from autosched.te.ranges import is_inside, limits

_FLOAT_OPCODES = {
    "add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv",
    "lt": "fcmp olt", "le": "fcmp ole", "eq": "fcmp oeq", "ne": "fcmp une",
}  # fmt: skip
_FLOAT_INTRINSICS = {"abs": "fabs", "sqrt": "sqrt"}


def operate(fn: Function, kind: str, args: list[Value], dtype: DType) -> Value:
    if kind == "cast":
        return _cast(fn, args[0], dtype)
    if kind == "select":
        return fn.select(*args)
    return (_float if args[0].dtype.is_float else _integer)(fn, kind, *args)


def _float(fn: Function, kind: str, *args: Value) -> Value:
    a = args[0]
    if kind in _FLOAT_OPCODES:
        return fn.binary(_FLOAT_OPCODES[kind], *args)
    if kind in _FLOAT_INTRINSICS:
        return fn.intrinsic(_FLOAT_INTRINSICS[kind], a)
    match kind:
        case "neg":
            return fn.pure(f"fneg {a}", a.dtype, a.lanes, a)
        case "min" | "max":
            return _extremum(fn, kind, *args)
        case "mod" | "floordiv":
            b = args[1]
            rest = maths.call(fn, "fmod", a, b)
            wraps = _wraps(fn, rest, b, "fcmp olt", "fcmp one")
            if kind == "mod":
                return fn.select(wraps, fn.binary("fadd", rest, b), rest)
            quotient = maths.call(fn, "round", fn.binary("fdiv", fn.binary("fsub", a, rest), b))
            quotient = fn.select(wraps, fn.binary("fsub", quotient, const(1, a.dtype)), quotient)
            return fn.select(fn.binary("fcmp oeq", b, const(0, a.dtype)), fn.binary("fdiv", a, b), quotient)
    return maths.call(fn, kind, *args)


def horner_step(node: ir.Expr) -> tuple[ir.Op, ir.Const] | None:
    """The product and `c` of `(q * x + b) * x + c`, for literal `b` and `c`. A polynomial may be fused."""

    def parts(total: ir.Expr) -> tuple[ir.Op, ir.Const] | None:
        match total:
            case ir.Op(
                kind="add", args=(ir.Op(kind="mul") as p, ir.Const() as c) | (ir.Const() as c, ir.Op(kind="mul") as p)
            ):
                return p, c
        return None

    step = parts(node) if node.dtype.is_float else None
    for rest, x in itertools.permutations(step[0].args) if step else ():
        if (earlier := parts(rest)) and x in earlier[0].args and not isinstance(x, ir.Const):
            return step
    return None


def bare_extremum(fn: Function, kind: str, a: Value, b: Value) -> Value:
    """One x86 instruction, which passes on a NaN in its second operand only."""
    return fn.select(fn.binary("fcmp olt" if kind == "min" else "fcmp ogt", a, b), a, b)


def _extremum(fn: Function, kind: str, a: Value, b: Value) -> Value:
    if fn.source.isa == "neon":
        return fn.intrinsic(f"{kind}imum", a, b)
    if b.known is not None:
        a, b = b, a
    a, b = fn.widen(a, b)
    chosen = bare_extremum(fn, kind, a, b)
    if a.known is not None and not math.isnan(a.known):
        return chosen
    return fn.select(fn.binary("fcmp uno", a, a), a, chosen)


def _wraps(fn: Function, rest: Value, divisor: Value, less: str, unequal: str) -> Value:
    """Where rounding towards zero and rounding down differ."""
    zero = const(0, rest.dtype)
    opposite = fn.binary("xor", fn.binary(less, rest, zero), fn.binary(less, divisor, zero))
    return fn.binary("and", opposite, fn.binary(unequal, rest, zero))


def _integer(fn: Function, kind: str, *args: Value) -> Value:
    a = args[0]
    sign = "s" if a.dtype.kind == "int" else "u"
    match kind:
        case "lt" | "le":
            return fn.binary(f"icmp {sign}{kind}", *args)
        case "eq" | "ne":
            return fn.binary(f"icmp {kind}", *args)
        case "min" | "max":
            return fn.intrinsic(sign + kind, *args)
        case "not":
            return fn.binary("xor", a, const(-1, a.dtype))
        case "neg":
            return fn.binary("sub", const(0, a.dtype), a)
        case "abs":
            return a if sign == "u" else fn.intrinsic("smax", a, _integer(fn, "neg", a))
        case "floordiv" | "mod":
            return _divide(fn, kind, a, args[1], sign)
    return fn.all_of(args) if (kind, a.dtype) == ("and", BOOL) else fn.binary(kind, *args)


def _divide(fn: Function, kind: str, a: Value, b: Value, sign: str) -> Value:
    """Dividing by 0 gives 0, and by -1 wraps round. The processor would trap on both."""
    zero, one = const(0, a.dtype), const(1, a.dtype)
    if b.known is None or b.known <= 0:
        by_zero = fn.binary("icmp eq", b, zero)
        by_minus_one = fn.binary("icmp eq", b, const(-1, a.dtype)) if sign == "s" else by_zero
        result = _floor_divide(fn, kind, a, fn.select(fn.binary("or", by_zero, by_minus_one), one, b), sign)
        if kind == "mod":
            return result
        return fn.select(by_zero, zero, fn.select(by_minus_one, fn.binary("sub", zero, a), result))
    return _floor_divide(fn, kind, a, b, sign)


def _floor_divide(fn: Function, kind: str, a: Value, b: Value, sign: str) -> Value:
    if sign == "s" and b.known is not None and int(b.known).bit_count() == 1 and b.known > 0:
        places = const(int(b.known).bit_length() - 1, a.dtype)
        return fn.binary("and", a, const(b.known - 1, a.dtype)) if kind == "mod" else fn.binary("ashr", a, places)
    rest = fn.binary(f"{sign}rem", a, b)
    result = rest if kind == "mod" else fn.binary(f"{sign}div", a, b)
    if sign == "u":
        return result
    corrected = fn.binary("add", result, b if kind == "mod" else const(-1, a.dtype))
    return fn.select(_wraps(fn, rest, b, "icmp slt", "icmp ne"), corrected, result)


def _cast(fn: Function, value: Value, dtype: DType) -> Value:
    source = value.dtype
    if source == dtype:
        return value
    if source.is_half:
        return _cast(fn, halves.widen(fn, value), dtype)
    if dtype.is_half:
        return halves.narrow(fn, _cast(fn, value, FLOAT32), dtype)
    if dtype == BOOL:
        return fn.binary("fcmp une" if source.is_float else "icmp ne", value, const(0, source))
    unsigned = source.kind != "int"
    growth = dtype.itemsize - (0 if source == BOOL else source.itemsize)
    if source.is_float and not dtype.is_float and is_inside(limits(dtype), limits(INT32)) and fn.source.isa != "neon":
        return _to_integer(fn, value, dtype)
    if source.is_float and not dtype.is_float:
        types = f"{suffix(dtype, value.lanes)}.{suffix(source, value.lanes)}"
        name = f"llvm.fpto{'u' if dtype.kind == 'uint' else 's'}i.sat.{types}"
        return fn.call(name, [value], dtype, value.lanes, pure=True)
    if source.is_float:
        return fn.convert("fpext" if growth > 0 else "fptrunc", value, dtype)
    if dtype.is_float:
        return fn.convert("uitofp" if unsigned else "sitofp", value, dtype)
    if growth == 0:
        return fn.bitcast(value, dtype)
    return fn.convert("trunc" if growth < 0 else "zext" if unsigned else "sext", value, dtype)


def saturate(fn: Function, value: Value, dtype: DType) -> Value:
    """A float within the limits of an integer type. NaN becomes 0, by the maximum itself if that is the limit."""
    low, high = (const(each, value.dtype) for each in limits(dtype))
    if low.known:
        value = fn.select(fn.binary("fcmp ord", value, value), value, const(0, value.dtype))
    return bare_extremum(fn, "min", bare_extremum(fn, "max", value, low), high)


def requantized(node: ir.Op) -> ir.Expr | None:
    """The `x` of `float(uint8(x))` or the like, if it is a whole number, which then only has to be saturated."""

    def is_whole(x: ir.Expr) -> bool:
        match x:
            case ir.Op(kind="add", args=args):
                return all(map(is_whole, args))
            case ir.Op(kind="cast", args=(source,)):
                return source.dtype.is_integer
        return isinstance(x, ir.Op) and x.kind == "round"

    match node.args[0]:
        case ir.Op(kind="cast", args=(x,), type=narrow) if narrow.is_integer and narrow.bits < 32:
            return x if x.dtype == node.dtype and x.dtype.is_float and is_whole(x) else None
    return None


def _to_integer(fn: Function, value: Value, dtype: DType) -> Value:
    """For x86, LLVM's own saturating cast takes a vector apart."""
    value, high = saturate(fn, value, dtype), limits(dtype)[1]
    whole = fn.convert("fptosi", value, INT32)
    if dtype != INT32:
        return fn.convert("trunc", whole, dtype)
    # The largest int32 is no float32.
    return fn.select(fn.binary("fcmp olt", value, const(high, value.dtype)), whole, const(high, INT32))
