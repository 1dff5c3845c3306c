"""The sliding window that convolution and pooling share."""

from collections.abc import Sequence
from dataclasses import dataclass

from autosched.graph.conditions import require
from autosched.graph.stages import Expr, Reader, affine, padded
from autosched.te.dim import Size, clamped, is_positive, never_negative


@dataclass(frozen=True, slots=True)
class Window:
    """Along one dimension."""

    size: int = 1
    stride: int = 1
    dilation: int = 1
    before: Size = 0
    after: Size = 0
    ceil: bool = False
    """Whether a last window that overhangs the padding counts."""

    def __post_init__(self) -> None:
        if min(self.size, self.stride, self.dilation) < 1:
            raise ValueError("kernel sizes, strides and dilations must be positive")

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def count(self, extent: Size) -> Size:
        """How many windows fit. None may begin in the padding at the end."""
        room = extent + self.before + self.after - self.span
        count = (room + (self.stride - 1) * self.ceil) // self.stride + 1
        require(count - 1, f"a window of {self.span} does not fit a padded dimension of {room + self.span}")
        late = is_positive((count - 1) * self.stride + 1 - extent - self.before) if self.ceil else 0
        return clamped(count - late)

    def position(self, window: Expr, tap: Expr) -> Expr:
        """In the padded tensor."""
        return affine((self.stride, window), (self.dilation, tap))


def padded_for(x: Reader, windows: Sequence[Window], counts: Sequence[Size], fill: Expr) -> Reader:
    """`x` with as much padding as `counts` windows read. They slide over the last dimensions."""
    lead = len(x.shape) - len(windows)
    before = [*[0] * lead, *(window.before for window in windows)]
    shape = [*x.shape[:lead], *((n - 1) * w.stride + w.span for w, n in zip(windows, counts, strict=True))]
    if not any(before) and all(never_negative(extent - needed) for needed, extent in zip(shape, x.shape, strict=True)):
        return x
    return padded(x, before, shape, fill, x.order)


def describe(windows: Sequence[Window]) -> str:
    """Such as "3×3/2"."""
    stride, dilation = max(window.stride for window in windows), max(window.dilation for window in windows)
    return (
        "×".join(str(window.size) for window in windows)
        + f"/{stride}" * (stride > 1)
        + f" d{dilation}" * (dilation > 1)
    )
