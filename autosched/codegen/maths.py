"""Transcendental functions."""

from autosched.codegen.llvm import Function, Value, const


def call(fn: Function, kind: str, *args: Value) -> Value:
    """`kind` is exp, log, tanh, erf, sigmoid, sin, cos or power."""
    x = args[0]
    if kind == "sigmoid":
        one = const(1, x.dtype)
        return fn.binary("fdiv", one, fn.binary("fadd", one, call(fn, "exp", fn.binary("fsub", const(0, x.dtype), x))))
    name = {"power": "pow"}.get(kind, kind) + "f" * (x.dtype == "float32")
    wide = fn.widen(*args)
    result = Value("poison", x.dtype, wide[0].lanes)
    for lane in range(result.lanes):
        scalars = [fn.extract(each, lane) for each in wide]
        value = fn.emit(fn.declare(name, scalars[0].type, scalars), x.dtype)
        result = value if result.lanes == 1 else fn.insert(result, value, lane)
    return result
