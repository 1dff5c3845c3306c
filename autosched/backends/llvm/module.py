"""An LLVM module as data: its globals, and its functions' blocks of instructions."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from autosched.backends.llvm.values import POINTER, Value, elements_text, type_text
from autosched.target import Hardware
from autosched.target.cpus import tuning_for
from autosched.target.features import enabled_features
from autosched.te.dtype import DType


@dataclass(slots=True)
class Block:
    label: str
    lines: list[str] = field(default_factory=list)
    exit: str = "ret void"


@dataclass(slots=True)
class FunctionBody:
    name: str
    parameters: list[Value]
    blocks: list[Block]
    result: str = "void"

    def text(self) -> str:
        lines = [f"define {self.result} @{self.name}({', '.join(map(str, self.parameters))}) #0 {{"]
        for block in self.blocks:
            lines += [f"{block.label}:", *(f"  {line}" for line in block.lines), f"  {block.exit}"]
        return "\n".join([*lines, "}"])


class Source:
    def __init__(self, hardware: Hardware) -> None:
        features = enabled_features(hardware.features)
        self.isa = hardware.isa
        self._tuning = tuning_for(hardware.cpu)
        self.register_bytes = 64 if "avx512f" in features else 32 if "avx" in features else 16
        """What the processor has, which may differ from the vectors that the user has asked for."""
        self.functions: list[FunctionBody] = []
        self.globals: dict[str, str] = {}

    def table(self, name: str, values: Sequence[float], dtype: DType) -> Value:
        kind = f"[{len(values)} x {type_text(dtype)}]"
        self.globals[name] = f"@{name} = private constant {kind} [{elements_text(values, dtype)}]"
        return Value(f"@{name}", POINTER)

    def text(self) -> str:
        parts = [*self.globals.values(), *(function.text() for function in self.functions)]
        return "\n".join([*parts, f'attributes #0 = {{ nounwind "tune-cpu"="{self._tuning}" }}', "!0 = !{}", ""])
