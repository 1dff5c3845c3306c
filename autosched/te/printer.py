"""Expressions as readable pseudo-code."""

from collections import Counter
from collections.abc import Callable

from autosched.te.ir import Axis, Const, Expr, Extent, Load, Op, Operand, Reduce, Sweep, walk

_INFIX = {
    "or": ("|", 1), "xor": ("^", 1), "and": ("&", 1),
    "lt": ("<", 2), "le": ("<=", 2), "eq": ("==", 2), "ne": ("!=", 2),
    "add": ("+", 3), "sub": ("-", 3),
    "mul": ("*", 4), "div": ("/", 4), "floordiv": ("//", 4), "mod": ("%", 4),
}  # fmt: skip
_ATOM = 5
_LONGEST_REPEAT = 60


def show(root: Expr, label: Callable[[str], str] = str) -> str:
    """`label` names a buffer. A long subexpression that occurs again is named, so the text stays linear in size."""
    uses = Counter(child for node in walk(root) for child in node.children)
    texts: dict[Expr, tuple[str, int]] = {}
    named: list[str] = []

    def text(node: Expr, binding: int = 0) -> str:
        body, strength = texts[node]
        return f"({body})" if strength < binding else body

    for node in walk(root):
        strength = _ATOM
        args = ", ".join(text(child) for child in node.children)
        match node:
            case Const(value=value):
                body = f"{value:.8g}" if isinstance(value, float) else str(value)
            case Axis(name=name):
                body = name
            case Extent(size=size):
                body = str(size) if size.symbol else f"({size})"
            case Operand(position=position):
                body = f"x{position}"
            case Load(buffer=buffer):
                body = f"{label(buffer)}[{args}]"
            case Op(kind=kind, args=(a, b)) if kind in _INFIX:
                symbol, strength = _INFIX[kind]
                body = f"{text(a, strength)} {symbol} {text(b, strength + 1)}"
            case Op(kind=kind):
                body = f"{node.dtype if kind == 'cast' else kind}({args})"
            case Sweep(kind=kind):
                body = f"{kind}({args})"
            case Reduce():
                name = "sum" if node.kind == "add" else node.kind or f"reduce{node.pick}"
                body = f"{name}({args} {' '.join(f'for {a.name} in range({a.extent})' for a in node.axes)})"
        if uses[node] > 1 and len(body) > _LONGEST_REPEAT:
            named.append(f"e{len(named)} = {body}")
            body, strength = f"e{len(named) - 1}", _ATOM
        texts[node] = body, strength
    return text(root) + (f" where {'; '.join(named)}" if named else "")
