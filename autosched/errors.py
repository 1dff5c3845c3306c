"""What can go wrong through no fault of the compiler. A compiler bug is an assertion instead."""


def printable(text: str, *, lines: bool = True) -> str:
    """Names come from users and their files; their control characters must not reach a terminal."""
    return "".join(char if char.isprintable() or (lines and char == "\n") else "?" for char in text)


class AutoschedError(Exception):
    """Base of every error that is the input's fault. Its message names the cause and the way out."""

    def __str__(self) -> str:
        return printable(super().__str__())


class DefinitionError(AutoschedError):
    """A tensor expression has no meaning: wrong types, wrong rank, a read outside a tensor."""


class ScheduleError(AutoschedError):
    """A list of steps does not apply to its definition."""


class ArgumentError(AutoschedError):
    """An array or option does not fit what it was passed to."""


class MissingExtra(AutoschedError):
    """An optional dependency is not installed."""

    def __init__(self, purpose: str, extra: str) -> None:
        super().__init__(purpose, extra)

    def __str__(self) -> str:
        purpose, extra = self.args
        packages = " ".join(f"'{each}'" for each in EXTRAS[extra])
        return f"{purpose} needs the extra {extra!r}. Install it with: pip install {packages}"


EXTRAS = {
    "torch": ("torch>=2.9", "onnxscript>=0.6.2"),
    "onnxruntime": ("onnxruntime>=1.27",),
    "export": ("ziglang>=0.17",),
    "fleet": ("distributed>=2025.5",),
    "report": ("matplotlib>=3.9",),
    "cuda": ("cuda-bindings>=13.0", "nvidia-cuda-nvrtc>=13.0.48"),
    "opencl": ("pyopencl>=2025.2",),
}
"""As in the package's metadata. Naming their packages works wherever autosched itself was installed from."""
