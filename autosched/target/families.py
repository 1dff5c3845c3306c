"""What the time estimate assumes of each family of processors, beyond what a `Hardware` says."""

from typing import NamedTuple

from autosched.target.hardware import Hardware


class Family(NamedTuple):
    bytes_per_cycle: tuple[float, float, float]
    """What one core gets into its first cache, into its second, and into the last."""
    prior_saw_halved_avx512: bool = False
    """Whether the prior's AVX-512 data for this family come from a core that runs such a vector in two halves."""
    has_adders: bool = False
    """Whether it adds vectors in units of their own, beside those that multiply and add."""
    cpus: tuple[str, ...] = ()
    """How LLVM's names for its members begin."""
    feature: str | None = None
    """One that no other family has. It identifies a member that is newer than LLVM, or whose name is hidden."""


_GENERIC = Family((44, 9, 4.5))
_FAMILIES = (Family((34, 18, 6.5), prior_saw_halved_avx512=True, has_adders=True, cpus=("znver",), feature="+sse4a"),)


def family_of(hardware: Hardware) -> Family:
    """A class of processors, such as x86-64-v4, is generic on every machine."""
    features = hardware.features.split(",")
    return next((row for row in _FAMILIES if hardware.cpu.startswith(row.cpus) or row.feature in features), _GENERIC)
