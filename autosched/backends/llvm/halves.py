"""Between float32 and the half floats. Ties round to even. Where there is no instruction, integers do the work."""

from autosched.backends.llvm.builder import Function
from autosched.backends.llvm.ir import HALF, Value, const
from autosched.te.dtype import BFLOAT16, FLOAT32, UINT32, DType

_MAGNITUDE, _INFINITY = 0x7FFFFFFF, 0x7F800000
_HALF_SIGN, _HALF_INFINITY, _HALF_NAN = 0x8000, 0x7C00, 0x7E00
_DROPPED, _BIAS = 13, 112  # fraction bits that float16 lacks, and how much lower its exponents start


def _has_instruction(fn: Function) -> bool:
    return fn.source.isa == "neon" or "f16c" in fn.source.features


def _with(fn: Function, opcode: str, value: Value, number: int) -> Value:
    return fn.binary(opcode, value, const(number, UINT32))


def widen(fn: Function, value: Value) -> Value:
    if value.dtype != BFLOAT16 and _has_instruction(fn):
        return fn.convert("fpext", fn.bitcast(value, HALF), FLOAT32)
    bits = fn.convert("zext", value, UINT32)
    if value.dtype == BFLOAT16:
        return fn.bitcast(_with(fn, "shl", bits, 16), FLOAT32)
    size = _with(fn, "and", bits, _HALF_SIGN - 1)
    moved = _with(fn, "shl", size, _DROPPED)
    finite = fn.bitcast(fn.binary("fmul", fn.bitcast(moved, FLOAT32), const(2.0**_BIAS, FLOAT32)), UINT32)
    wide = fn.select(_with(fn, "icmp slt", size, _HALF_INFINITY), finite, _with(fn, "or", moved, _INFINITY))
    return fn.bitcast(fn.binary("or", wide, _with(fn, "shl", _with(fn, "and", bits, _HALF_SIGN), 16)), FLOAT32)


def narrow(fn: Function, value: Value, dtype: DType) -> Value:
    if dtype != BFLOAT16 and _has_instruction(fn):
        return fn.bitcast(fn.convert("fptrunc", value, HALF), dtype)
    bits, is_nan = fn.bitcast(value, UINT32), fn.binary("fcmp uno", value, value)
    if dtype == BFLOAT16:
        return fn.convert("trunc", fn.select(is_nan, const(0x7FC0, UINT32), _rounded(fn, bits, 16)), dtype)
    size = _with(fn, "and", bits, _MAGNITUDE)
    normal = _rounded(fn, _with(fn, "sub", size, _BIAS << 23), _DROPPED)
    # The last place of 0.5 is that of a subnormal float16, so adding it rounds.
    tiny = _with(
        fn, "and", fn.bitcast(fn.binary("fadd", fn.bitcast(size, FLOAT32), const(0.5, FLOAT32)), UINT32), 0x7FF
    )
    short = fn.select(_with(fn, "icmp slt", size, _BIAS + 1 << 23), tiny, normal)
    short = fn.select(is_nan, const(_HALF_NAN, UINT32), fn.intrinsic("smin", short, const(_HALF_INFINITY, UINT32)))
    return fn.convert("trunc", fn.binary("or", short, _with(fn, "and", _with(fn, "lshr", bits, 16), _HALF_SIGN)), dtype)


def _rounded(fn: Function, bits: Value, dropped: int) -> Value:
    odd = _with(fn, "and", _with(fn, "lshr", bits, dropped), 1)
    return _with(fn, "lshr", fn.binary("add", _with(fn, "add", bits, (1 << dropped - 1) - 1), odd), dropped)
