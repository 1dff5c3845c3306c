"""The depth-first walk that expressions, tensors and graphs share."""

from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def post_order(roots: Sequence[T], children: Callable[[T], Sequence[T]]) -> tuple[T, ...]:
    """Every distinct node, after its children, from left to right. Task keys depend on this order.

    It does not recurse, as a graph may be deeper than Python's stack.
    """
    seen: set[T] = set()
    stack, order = [(root, False) for root in reversed(roots)], []
    while stack:
        node, expanded = stack.pop()
        if expanded:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            stack += [(node, True), *((child, False) for child in reversed(children(node)))]
    return tuple(order)
