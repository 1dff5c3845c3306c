"""NVIDIA's driver, through `cuda-bindings`. A list of launches becomes one CUDA graph."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from cuda.bindings import driver as cu

from autosched.drivers.device import Device, Facts, GpuError, Launch, release_with

_DLPACK_CUDA = 2


def _checked(function: Callable[..., Any], *arguments: object) -> Any:
    status, *results = function(*arguments)
    if status == cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise GpuError("There is not enough free memory on the GPU. Use smaller shapes, or end its other programs.")
    if status != cu.CUresult.CUDA_SUCCESS:
        raise GpuError(f"The GPU's driver answered {function.__name__} with {getattr(status, 'name', status)}.")
    return results[0] if results else None


def _handles() -> list[Any]:
    try:
        _checked(cu.cuInit, 0)
        if count := _checked(cu.cuDeviceGetCount):
            return [_checked(cu.cuDeviceGet, number) for number in range(count)]
        raise GpuError("Its driver lists none.")
    except (GpuError, RuntimeError) as error:  # the latter if there is no library to load
        raise GpuError(
            "No NVIDIA GPU can be used here. Install NVIDIA's driver, and check that `nvidia-smi` lists the GPU. To "
            f'compile without one, name its generation, as in "cuda -arch=sm_90". ({str(error).splitlines()[0]})'
        ) from None


def _facts(handle: Any) -> Facts:
    def read(name: str) -> int:
        attribute = getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(_checked(cu.cuDeviceGetAttribute, attribute, handle))

    return Facts(
        name=_checked(cu.cuDeviceGetName, 256, handle).partition(b"\0")[0].decode(errors="replace"),
        generation=f"sm_{read('COMPUTE_CAPABILITY_MAJOR')}{read('COMPUTE_CAPABILITY_MINOR')}",
        cores=read("MULTIPROCESSOR_COUNT"),
        threads=read("MAX_THREADS_PER_BLOCK"),
        shared_bytes=read("MAX_SHARED_MEMORY_PER_BLOCK"),
        cache_bytes=read("L2_CACHE_SIZE"),
        has_float64=True,
        bytes_per_cycle=2 * read("MEMORY_CLOCK_RATE") * read("GLOBAL_MEMORY_BUS_WIDTH") // 8 // read("CLOCK_RATE"),
    )


class _Module:
    def __init__(self, handle: Any) -> None:
        self.handle = handle


class Driver(Device):
    """It works in the device's primary context, as PyTorch and CuPy do, so their arrays can be read where they lie."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self._context = _checked(cu.cuDevicePrimaryCtxRetain, _handles()[number])
        self._stream = self._call(cu.cuStreamCreate, int(cu.CUstream_flags.CU_STREAM_NON_BLOCKING))
        self._events = [self._call(cu.cuEventCreate, 0) for _ in range(2)]

    @staticmethod
    def devices() -> list[Facts]:
        return list(map(_facts, _handles()))

    @property
    def dlpack(self) -> tuple[tuple[int, int], int]:
        return (_DLPACK_CUDA, self.number), int(self._stream)

    @contextmanager
    def _current(self) -> Iterator[None]:
        with self.lock:
            _checked(cu.cuCtxPushCurrent, self._context)
            try:
                yield
            finally:
                cu.cuCtxPopCurrent()

    def _call(self, function: Callable[..., Any], *arguments: object) -> Any:
        with self._current():
            return _checked(function, *arguments)

    def allocate(self, nbytes: int) -> int:
        return int(self._call(cu.cuMemAlloc, nbytes))

    def free(self, address: int) -> None:
        self._call(cu.cuMemFree, address)

    def upload(self, address: int, array: np.ndarray) -> None:
        self._finish(cu.cuMemcpyHtoDAsync, address, array.ctypes.data, array.nbytes)

    def download(self, array: np.ndarray, address: int) -> None:
        self._finish(cu.cuMemcpyDtoHAsync, array.ctypes.data, address, array.nbytes)

    def copy(self, target: int, source: int, nbytes: int) -> None:
        self._finish(cu.cuMemcpyDtoDAsync, target, source, nbytes)

    def _finish(self, function: Callable[..., Any], *arguments: object) -> None:
        with self._current():
            _checked(function, *arguments, self._stream)
            _checked(cu.cuStreamSynchronize, self._stream)

    def load(self, code: bytes) -> _Module:
        module = _Module(self._call(cu.cuModuleLoadData, code))
        release_with(module, self._call, cu.cuModuleUnload, module.handle)
        return module

    def prepare(self, launches: Sequence[Launch]) -> Callable[[], float]:
        with self._current():
            names = dict.fromkeys((each.module, each.symbol) for each in launches)
            functions = {key: _checked(cu.cuModuleGetFunction, key[0].handle, key[1].encode()) for key in names}
            # Not captured from a stream: another thread's work on the device would break a capture.
            graph, last = _checked(cu.cuGraphCreate, 0), list[Any]()
            try:
                for each in launches:
                    last = [_add_node(graph, last, functions[each.module, each.symbol], each)]
                executable = _checked(cu.cuGraphInstantiate, graph, 0)
            finally:
                cu.cuGraphDestroy(graph)

        def run() -> float:
            start, end = self._events
            with self._current():
                _checked(cu.cuEventRecord, start, self._stream)
                _checked(cu.cuGraphLaunch, executable, self._stream)
                _checked(cu.cuEventRecord, end, self._stream)
                _checked(cu.cuEventSynchronize, end)
                return float(_checked(cu.cuEventElapsedTime, start, end)) / 1e3

        release_with(run, lambda _modules: self._call(cu.cuGraphExecDestroy, executable), names)
        self._call(cu.cuGraphUpload, executable, self._stream)  # or the first run would be charged for it
        return run


def _add_node(graph: Any, after: list[Any], function: Any, launch: Launch) -> Any:
    values = np.array([*launch.addresses, *launch.numbers], np.uint64)
    pointers = values.ctypes.data + 8 * np.arange(len(values), dtype=np.uint64)
    node = cu.CUDA_KERNEL_NODE_PARAMS()
    node.func, node.kernelParams = function, pointers.ctypes.data
    node.gridDimX, node.blockDimX = launch.blocks, launch.threads
    node.gridDimY = node.gridDimZ = node.blockDimY = node.blockDimZ = 1
    return _checked(cu.cuGraphAddKernelNode, graph, after, len(after), node)
