"""Functions that return a definition, by name."""

from collections.abc import Callable
from typing import Any

from autosched.errors import ArgumentError

Workload = Callable[..., Any]

_registered: dict[str, Workload] = {}


def register_workload(func_name: str | Workload, f: Workload | None = None, override: bool = False) -> Any:
    """Lets `SearchTask` take a function by name. Used as `@register_workload` or `@register_workload("name")`.

    Registering a name again replaces it, whatever `override` says, so that a notebook's cell can be run twice. That is
    safe: records are matched by definition, never by name.
    """
    if callable(func_name):
        return register_workload(getattr(func_name, "__name__", repr(func_name)), func_name)
    if not isinstance(func_name, str):
        raise ArgumentError(f"register_workload takes a function or a name, not {func_name!r}.")

    def register(function: Workload) -> Workload:
        _registered[func_name] = function
        return function

    return register if f is None else register(f)


def is_registered(name: str) -> bool:
    return name in _registered


def names_of(function: Workload) -> set[str]:
    return {getattr(function, "__name__", ""), *(name for name, each in _registered.items() if each is function)}


def workload(func: str | Workload) -> Workload:
    if callable(func):
        return func
    if not isinstance(func, str) or func not in _registered:
        raise ArgumentError(
            f"func must be a function that returns a list of tensors, or a name given to register_workload "
            f"(so far: {', '.join(_registered) or 'none'}), not {func!r:.80}."
        )
    return _registered[func]
