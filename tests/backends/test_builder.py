from autosched.backends.llvm.builder import Function
from autosched.backends.llvm.ir import POINTER, Source, const
from autosched.backends.llvm.machine import object_code
from autosched.target import Target
from autosched.te.dtype import FLOAT32


def test_interleaving_alternates_independent_chains_and_stores_last():
    hardware = Target("llvm").hardware
    fn = Function(Source(hardware), "chains", {"a": POINTER, "b": POINTER})
    with fn.interleaving():
        for pointer in fn.parameters:
            root = fn.intrinsic("sqrt", fn.load(pointer, FLOAT32, 4))
            fn.store(pointer, fn.binary("fadd", root, const(1, FLOAT32)))
    text = fn.source.text()
    opcodes = [word for word in text.split() if word in ("load", "call", "fadd", "store")]
    assert opcodes == ["load", "load", "call", "call", "fadd", "fadd", "store", "store"]
    assert object_code(text, hardware)
