"""A task: one thing to compute, as plain data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from autosched.errors import DefinitionError, printable
from autosched.te.definition import Definition

DIRECT = "direct"


@dataclass(frozen=True, eq=False)
class Task:
    definition: Definition
    """The reference, which gives the key."""
    variants: Mapping[str, Definition] = field(default_factory=dict)
    """Other definitions of the same result, with the same arguments."""
    desc: str = ""
    inputs: Mapping[int, np.ndarray] = field(default_factory=dict)
    """Data to measure with, by argument position, where random data won't do."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "desc", printable(self.desc, lines=False))
        for name, variant in self.variants.items():
            if name == DIRECT or variant.args != self.definition.args:
                raise DefinitionError(f"The variant {name!r} needs a name of its own and the task's arguments.")

    @property
    def key(self) -> str:
        return self.definition.key

    workload_key = key

    @property
    def variant_names(self) -> tuple[str, ...]:
        return (DIRECT, *self.variants)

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
        return {"definition": self.definition.to_json(), "variants": variants, "desc": self.desc}

    @staticmethod
    def from_json(data: Any) -> Task:
        match data:
            case {"definition": definition, "variants": dict(variants), "desc": str(desc)}:
                parsed = {name: Definition.from_json(variant) for name, variant in variants.items()}
                return Task(Definition.from_json(definition), parsed, desc)
        raise DefinitionError("A stored task is damaged: it needs a definition, variants and a description.")
