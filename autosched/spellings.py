"""The arguments and names of programs that were written for TVM or ONNX Runtime."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, ParamSpec, TypeVar

from autosched.errors import ArgumentError, AutoschedError

P = ParamSpec("P")
T = TypeVar("T")


class Replaced(AutoschedError, AttributeError):
    """A name of TVM's that has another here."""


def also_takes(
    *later: str, ignored: str = "", renamed: Mapping[str, str] = {}, refused: Mapping[str, str] = {}
) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Lets a function be called as its counterpart is.

    `later` names the positional arguments that follow its own. Those of them that it does not have are ignored, like
    `ignored`. One of `refused` is an error with that advice, unless it is None or 0.
    """

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        own = inspect.signature(function).parameters
        count = sum(each.kind is each.POSITIONAL_OR_KEYWORD for each in own.values())
        dropped = {*later, *ignored.split(), *refused} - own.keys()

        @functools.wraps(function)
        def translating(*args: Any, **given: Any) -> T:
            if count < len(args) <= count + len(later):
                args, given = args[:count], dict(**dict(zip(later, args[count:])), **given)
            for name in refused:
                if given.get(name) not in (None, 0):
                    raise ArgumentError(f"autosched has no {name}=. {refused[name]}")
            return function(*args, **{renamed.get(name, name): x for name, x in given.items() if name not in dropped})

        return translating

    return decorate


def missing(owner: str, name: str, replacements: Mapping[str, str]) -> AttributeError:
    """A key of `replacements` lists the names that its advice is for."""
    advice = next((text for names, text in replacements.items() if name in names.split()), None)
    return (
        Replaced(f"{owner} has no {name}. {advice}") if advice else AttributeError(f"{owner} has no attribute {name!r}")
    )
