"""OpenCL 1.2, through `pyopencl`. It has no addresses, so ours are a buffer's number above an offset into it."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import pyopencl as cl

from autosched.drivers.device import Device, Facts, GpuError, Launch

_BUFFER_SPAN = 1 << 40
_MOST_THREADS = 256  # A larger block is refused or not, depending on the registers that the driver gives its kernel.


def _handles() -> list[Any]:
    """GPUs first."""
    found = []
    with suppress(cl.Error):
        for platform in cl.get_platforms():
            with suppress(cl.Error):  # a driver whose device is not there
                found += platform.get_devices()
    if not found:
        raise GpuError(
            "There is no OpenCL device here. Install the OpenCL driver of your GPU, or to run on the CPU, PoCL "
            "(on Debian: apt install pocl-opencl-icd). `clinfo -l` then lists it."
        )
    return sorted(found, key=lambda each: not each.type & cl.device_type.GPU)


def _facts(handle: Any) -> Facts:
    return Facts(
        name=" ".join(handle.name.split()),
        generation="opencl",
        cores=handle.max_compute_units,
        threads=min(handle.max_work_group_size, handle.max_work_item_sizes[0], _MOST_THREADS),
        shared_bytes=handle.local_mem_size,
        cache_bytes=handle.global_mem_cache_size,
        has_float64="cl_khr_fp64" in handle.extensions,
    )


class Driver(Device):
    def __init__(self, number: int) -> None:
        super().__init__(number)
        handle = _handles()[number]
        with self._calling():
            self._context = cl.Context([handle])
            self._queue = cl.CommandQueue(self._context, properties=cl.command_queue_properties.PROFILING_ENABLE)
        self._buffers: dict[int, Any] = {}
        self._numbers = itertools.count(1)
        self._options = ["-w", "-cl-std=CL1.2"]
        if handle.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
            self._options.append("-cl-fp32-correctly-rounded-divide-sqrt")

    @staticmethod
    def devices() -> list[Facts]:
        return list(map(_facts, _handles()))

    @contextmanager
    def _calling(self) -> Iterator[None]:
        try:
            with self.lock:
                yield
        except cl.Error as error:
            raise GpuError(f"The OpenCL driver failed, as it also does if memory is short: {error}") from None

    def _place(self, address: int) -> tuple[Any, int]:
        number, offset = divmod(address, _BUFFER_SPAN)
        return self._buffers[number], offset

    def allocate(self, nbytes: int) -> int:
        with self._calling():
            self._buffers[number := next(self._numbers)] = cl.Buffer(self._context, cl.mem_flags.READ_WRITE, nbytes)
        return number * _BUFFER_SPAN

    def free(self, address: int) -> None:
        del self._buffers[address // _BUFFER_SPAN]

    def upload(self, address: int, array: np.ndarray) -> None:
        buffer, offset = self._place(address)
        with self._calling():
            cl.enqueue_copy(self._queue, buffer, array, dst_offset=offset)

    def download(self, array: np.ndarray, address: int) -> None:
        buffer, offset = self._place(address)
        with self._calling():
            cl.enqueue_copy(self._queue, array, buffer, src_offset=offset)

    def load(self, code: bytes) -> Any:
        with self._calling():
            return cl.Program(self._context, code.decode()).build(self._options, cache_dir=False)

    def prepare(self, launches: Sequence[Launch]) -> Callable[[], float]:
        with self._calling():
            bound = {each: self._bound(each) for each in dict.fromkeys(launches)}
        calls = [(bound[each], (each.blocks * each.threads,), (each.threads,)) for each in launches]

        def run() -> float:
            with self._calling():
                events = [cl.enqueue_nd_range_kernel(self._queue, *each) for each in calls]
                cl.wait_for_events(events)
                return float(events[-1].profile.end - events[0].profile.start) / 1e9

        return run

    def _bound(self, launch: Launch) -> Any:
        kernel = cl.Kernel(launch.module, launch.symbol)
        places = (part for address in launch.addresses for part in self._place(address))
        for position, each in enumerate([*places, *launch.numbers]):
            kernel.set_arg(position, np.int64(each) if isinstance(each, int) else each)
        return kernel
