"""LLVM's back end. Its middle end would double the time of a build and finds nothing in our code."""

from functools import cache
from typing import Any

from autosched.target import Hardware
from autosched.target.cpus import BASELINE
from autosched.target.features import for_llvm


@cache
def _machine(triple: str, arch: str, features: str) -> Any:
    """Of the plainest processor: a name would bring features that nothing checks. Each function has a "tune-cpu"."""
    import llvmlite.binding as llvm

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    triple += "-elf" * ("windows" in triple)  # the loader aborts on COFF
    cpu, features = BASELINE[arch].name, for_llvm(arch, features)
    return llvm.Target.from_triple(triple).create_target_machine(cpu, features, opt=2, reloc="pic", codemodel="small")


def _translate(source: str, hardware: Hardware, method: str) -> Any:
    import llvmlite.binding as llvm

    machine = _machine(hardware.triple, hardware.arch, hardware.features)
    with llvm.parse_assembly(source) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        return getattr(machine, method)(module)


def object_code(source: str, hardware: Hardware) -> bytes:
    return bytes(_translate(source, hardware, "emit_object"))


def assembly(source: str, hardware: Hardware) -> str:
    return str(_translate(source, hardware, "emit_assembly"))
