"""GPUs: those of this machine, and the typical one of each of NVIDIA's generations."""

import contextlib
import functools
import re

from autosched import drivers
from autosched.drivers import Device, Facts
from autosched.errors import AutoschedError
from autosched.process.failures import Killed, WorkerError, repeated
from autosched.process.worker import Worker
from autosched.target.hardware import Gpu, Hardware, TargetError

_KIB, _MIB = 1 << 10, 1 << 20
_MOST_SHARED_BYTES = 48 * _KIB  # that a kernel can declare
_OLDEST, _FIRST_WITH_MMA = 75, 80
_GENERATIONS = {  # cores, last cache, bytes a cycle; and of one core: threads, shared memory, float32 lanes
    75: (40, 4 * _MIB, 200, 1024, 64 * _KIB, 64),
    80: (108, 40 * _MIB, 1400, 2048, 164 * _KIB, 64),
    86: (82, 6 * _MIB, 550, 1536, 100 * _KIB, 128),
    89: (128, 72 * _MIB, 400, 1536, 100 * _KIB, 128),
    90: (132, 50 * _MIB, 1700, 2048, 228 * _KIB, 128),
    100: (148, 126 * _MIB, 4000, 2048, 228 * _KIB, 128),
    120: (170, 96 * _MIB, 740, 1536, 100 * _KIB, 128),
}
_UNKNOWN_CORE = 1024, 64 * _KIB, 64
_UNKNOWN_BYTES_PER_CORE = 6


def checked_generation(text: str) -> str:
    """As nvcc or `nvidia-smi` writes it: "sm_90", "sm_90a", "compute_90" or "9.0"."""
    match = re.fullmatch(r"(?:sm|compute)?_?(\d{1,2})\.?(\d)[af]?", text.lower())
    if not match or int(match[1] + match[2]) < _OLDEST:
        raise TargetError(f"-arch must name a generation from sm_{_OLDEST} on, such as sm_80 or sm_90, not {text!r}.")
    return f"sm_{int(match[1] + match[2])}"


def _typical(generation: str) -> tuple[int, ...]:
    return _GENERATIONS[max((each for each in _GENERATIONS if each <= int(generation[3:])), default=_OLDEST)]


def _described(kind: str, facts: Facts) -> Hardware:
    is_cuda, cache_bytes = kind == "cuda", max(facts.cache_bytes, _MIB)
    resident_threads, resident_bytes, lanes = _typical(facts.generation)[3:] if is_cuda else _UNKNOWN_CORE
    has_mma = is_cuda and int(facts.generation[3:]) >= _FIRST_WITH_MMA
    rate = facts.bytes_per_cycle or _UNKNOWN_BYTES_PER_CORE * facts.cores
    return Hardware(
        triple=kind,
        cpu=facts.generation,
        features=",".join(["+float64"] * facts.has_float64 + ["+shuffle"] * is_cuda + ["+mma"] * has_mma),
        arch=kind,
        isa=kind,
        model=facts.name,
        vector_bytes=16,
        vector_registers=255,
        has_fma=True,
        num_cores=facts.cores,
        cache_line_bytes=128,
        l1_bytes=resident_bytes,
        l2_bytes=cache_bytes,
        l3_bytes=cache_bytes,
        gpu=Gpu(facts.threads, min(facts.shared_bytes, _MOST_SHARED_BYTES), resident_threads, lanes, rate),
    )


@functools.cache
def _here(kind: str) -> tuple[list[Hardware], AutoschedError | None]:
    """A child asks, so that a process which only tunes never loads the driver."""
    try:
        with Worker("GPU probe") as worker:
            found = repeated(lambda: worker.call(drivers.devices, kind, timeout=120), Killed)
    except WorkerError as error:
        return [], TargetError(f"The {kind} driver failed as it listed its devices: {error}. Install it again.")
    except AutoschedError as error:
        return [], error
    return [_described(kind, each) for each in found], None


def gpus_here(kind: str) -> list[Hardware]:
    return _here(kind)[0]


def gpu_hardware(kind: str, generation: str | None, name: str | None) -> Hardware:
    """The first GPU here of that generation and with that in its name. A generation alone need not be here."""
    found, error = _here(kind)
    if fitting := next((each for each in found if is_named(each, generation, name)), None):
        return fitting
    if generation and not name:
        cores, cache_bytes, rate = _typical(generation)[:3]
        facts = Facts(f"an {generation} GPU", generation, cores, 1024, _MOST_SHARED_BYTES, cache_bytes, True, rate)
        return _described(kind, facts)
    names = ", ".join(repr(each.model) for each in found)
    raise error or TargetError(f"No {kind} device here fits -device={name!r}. They are: {names}.")


def is_named(hardware: Hardware, generation: str | None, name: str | None) -> bool:
    return generation in (None, hardware.cpu) and (name or "").casefold() in hardware.model.casefold()


def _able(hardware: Hardware, found: list[Hardware]) -> list[int]:
    """The numbers of those that can run its code. One of its own model comes first."""
    able = [number for number, each in enumerate(found) if not each.lacks(hardware)]
    return sorted(able, key=lambda number: found[number].model != hardware.model)


def why_no_gpu(hardware: Hardware) -> str | None:
    found, error = _here(hardware.arch)
    if _able(hardware, found):
        return None
    if error:
        return f"the code is for {hardware}. {str(error).rstrip('.')}"
    return f"the code is for {hardware}, and this {found[0].model} lacks {', '.join(found[0].lacks(hardware))}"


@functools.cache
def device_for(hardware: Hardware) -> Device:
    """This process loads the driver, so it needs no child to list the devices."""
    found = []
    with contextlib.suppress(AutoschedError):
        found = [_described(hardware.arch, each) for each in drivers.devices(hardware.arch)]
    if not (able := _able(hardware, found)):
        raise TargetError(f"This cannot run here: {why_no_gpu(hardware) or 'the driver fails, as after a fork'}.")
    return drivers.opened(hardware.arch, able[0])
