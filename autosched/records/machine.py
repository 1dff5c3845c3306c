"""Which machines' times may be compared, and whose schedules may stand in for whose."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from autosched.drivers import KINDS
from autosched.records.record import Record
from autosched.target import Hardware


class Machine(NamedTuple):
    """What must be equal for two times to be comparable."""

    isa: str
    vector_bytes: int
    cpu: str
    model: str
    num_cores: int

    @classmethod
    def of(cls, hardware: Hardware) -> "Machine":
        return cls(hardware.isa, hardware.vector_bytes, hardware.cpu, hardware.model, hardware.num_cores)

    def runs_schedules_of(self, other: "Machine") -> bool:
        return (self.isa, self.vector_bytes) == (other.isa, other.vector_bytes)

    def distance(self, other: "Machine") -> tuple[float, int]:
        """Half as many cores count for more than another CPU: such a schedule may leave cores idle."""
        cores = abs(math.log2(other.num_cores / self.num_cores))
        return cores + 0.5 * (self.cpu != other.cpu) + 0.01 * (self.model != other.model), -other.num_cores

    def differences(self, target: "Machine") -> str:
        """Says how this machine differs from `target`, as in "made for …"."""
        parts = []
        if not self.runs_schedules_of(target):
            parts.append(f"the instruction set {self._vectors} (the target has {target._vectors})")
        if (self.cpu, self.model) != (target.cpu, target.model):
            kind = "GPU" if self.isa in KINDS else "CPU"
            parts.append(f"the {kind} {self._processor} (the target is {target._processor})")
        if self.num_cores != target.num_cores:
            parts.append(f"{self.num_cores} core{'s' * (self.num_cores != 1)} (the target has {target.num_cores})")
        return " and ".join(parts)

    @property
    def _vectors(self) -> str:
        return self.isa if self.isa in KINDS else f"{self.isa} with {self.vector_bytes}-byte vectors"

    @property
    def _processor(self) -> str:
        return f"{self.model!r}, {self.cpu!r}"


def by_task_and_machine(records: Iterable[Record]) -> dict[str, dict[Machine, list[Record]]]:
    groups: dict[str, dict[Machine, list[Record]]] = defaultdict(lambda: defaultdict(list))
    for record in records:
        groups[record[0].task.key][Machine.of(record[0].hardware)].append(record)
    return {key: dict(machines) for key, machines in groups.items()}
