import ctypes
import gc
import weakref

import pytest

from autosched.backends.llvm.machine import object_code
from autosched.errors import AutoschedError
from autosched.runtime.loader import load, undefined_symbols
from autosched.target import Target

HERE = Target().hardware


def calling(name):
    text = f"declare double @{name}(double)\ndefine double @f(double %x) {{\n%y = call double @{name}(double %x)\n"
    return object_code(text + "%z = fadd double %y, 0.25\nret double %z\n}", HERE)


def test_an_object_finds_its_constants_and_the_c_library():
    library = load(calling("cbrt"))
    assert undefined_symbols(calling("cbrt")) == ["cbrt"]
    assert ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(library.address("f"))(8) == 2.25


def test_a_function_that_no_library_has_is_an_error_and_not_an_abort():
    with pytest.raises(AutoschedError, match="calls 'no_such_function'"):
        load(calling("no_such_function"))


def test_a_missing_symbol_is_named():
    with pytest.raises(AutoschedError, match="no function 'g'"):
        load(calling("cbrt")).address("g")


def test_code_is_loaded_once_and_goes_with_its_last_user():
    code = calling("atan")
    library = load(code)
    assert load(code) is library
    reference = weakref.ref(library)
    del library
    gc.collect()
    assert reference() is None
