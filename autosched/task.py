"""A task: one thing to compute, as plain data."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from autosched.errors import DefinitionError, printable
from autosched.target import Hardware
from autosched.target.families import family_of
from autosched.te.definition import Definition
from autosched.te.dim import Size, Sizes

DIRECT, STRASSEN = "direct", "strassen"
PAIRED = "paired"
"""How the names of the variants with paired products end."""


def suits(variant: str, hardware: Hardware) -> bool:
    """Whether it can be worth trying."""
    return not variant.endswith(PAIRED) or (family_of(hardware).has_adders and hardware.has_fma)


@dataclass(frozen=True, eq=False)
class Task:
    definition: Definition
    """The reference, which gives the key."""
    variants: Mapping[str, Definition] = field(default_factory=dict)
    """Other definitions of the same result, with the same arguments."""
    desc: str = ""
    inputs: Mapping[int, np.ndarray] = field(default_factory=dict)
    """Data to measure with, by argument position, where random data won't do."""

    sizes: tuple[tuple[int, ...], ...] = ()
    """The values of the definition's symbols at which it is measured. The hints are among them."""
    typical: tuple[Sizes, ...] = ()
    """All the sizes that its network or its user has asked for, for records to remember."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "desc", printable(self.desc, lines=False))
        for name, variant in self.variants.items():
            if name == DIRECT or variant.args != self.definition.args:
                raise DefinitionError(f"The variant {name!r} needs a name of its own and the task's arguments.")

    @cached_property
    def key(self) -> str:
        """One definition at other sizes is another task, as its times are not comparable."""
        if not self.sizes:
            return self.definition.key
        return hashlib.sha256(f"{self.definition.key} {self.sizes}".encode()).hexdigest()[:24]

    @property
    def workload_key(self) -> str:
        return self.key

    @property
    def bindings(self) -> list[dict[str, int]]:
        """`sizes` by name, those of the hints first. A fixed task has one, which is empty."""
        symbols = self.definition.symbols
        rows = dict.fromkeys([tuple(each.hint for each in symbols), *self.sizes])
        return [{symbol.name: n for symbol, n in zip(symbols, row, strict=True)} for row in rows]

    def at(self, sizes: Mapping[str, Size]) -> Task:
        """With the named symbols replaced."""
        variants = {name: each.at(sizes) for name, each in self.variants.items()}
        return Task(self.definition.at(sizes), variants, self.desc, self.inputs)

    @property
    def variant_names(self) -> tuple[str, ...]:
        return (DIRECT, *self.variants)

    def variants_for(self, hardware: Hardware) -> tuple[str, ...]:
        return tuple(name for name in self.variant_names if suits(name, hardware))

    def safe_variants(self, hardware: Hardware) -> tuple[str, ...]:
        """Those that a default schedule may have. The others gain too little to be taken without a measurement:
        Strassen's method for its memory, and paired products where 16 registers leave them a single good tile."""
        names = (name for name in self.variants_for(hardware) if not name.startswith(STRASSEN))
        return tuple(name for name in names if hardware.vector_registers > 16 or not name.endswith(PAIRED))

    def variant(self, name: str) -> Definition:
        if name not in self.variant_names:
            raise DefinitionError(f"The task has no variant {name!r}, only {', '.join(self.variant_names)}.")
        return self.variants.get(name, self.definition)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Task) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def to_json(self) -> dict[str, Any]:
        variants = {name: variant.to_json() for name, variant in self.variants.items()}
        sizes = {"sizes": self.sizes, "typical": self.typical} if self.sizes else {}
        return {"definition": self.definition.to_json(), "variants": variants, "desc": self.desc, **sizes}

    @staticmethod
    def from_json(data: Any) -> Task:
        match data:
            case {"definition": definition, "variants": dict(variants), "desc": str(desc)}:
                parsed = {name: Definition.from_json(variant) for name, variant in variants.items()}
                task = Task(Definition.from_json(definition), parsed, desc)
                return _with_sizes(task, data.get("sizes"), data.get("typical")) if task.definition.symbols else task
        raise DefinitionError("A stored task is damaged: it needs a definition, variants and a description.")


def _with_sizes(task: Task, sizes: Any, typical: Any) -> Task:
    try:
        rows, named = tuple(map(tuple, sizes or ())), tuple(map(dict, typical or ()))
        numbers = [n for row in (*rows, *map(dict.values, named)) for n in row]
        if all(type(n) is int and n >= 0 for n in numbers) and {*map(len, rows)} <= {len(task.definition.symbols)}:
            return replace(task, sizes=rows, typical=named)
    except (TypeError, ValueError):
        pass
    raise DefinitionError("A stored task is damaged: its sizes do not fit its symbols.")
