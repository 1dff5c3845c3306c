"""Each engine as a decoder that takes tokens and gives the last one's logits. These run in an engine's process."""

from __future__ import annotations

import ctypes
import time
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks.engines import hold

PROMPT, TOKENS, LONGEST = 512, 64, 4096


class Ours:
    def __init__(self, path: Path, threads: int) -> None:
        import autosched

        self._stream = autosched.load(path, threads=threads).stream()
        self.reset = self._stream.reset

    def feed(self, tokens: np.ndarray) -> np.ndarray:
        return self._stream.run({"input_ids": tokens[None]})[0][0, -1]


class LlamaCpp:
    """Through its C interface, with the settings of its own benchmark."""

    def __init__(self, path: Path, threads: int) -> None:
        import llama_cpp as api

        self._quiet = api.llama_log_callback(lambda *_: None)
        api.llama_log_set(self._quiet, None)
        api.llama_backend_init()
        if b"AVX" not in (features := api.llama_print_system_info()) and b"NEON" not in features:
            raise RuntimeError(f"This llama.cpp was not built for the machine: {features.decode()}")
        model = api.llama_model_load_from_file(bytes(path), api.llama_model_default_params())
        settings = api.llama_context_default_params()
        settings.n_ctx, settings.n_threads, settings.n_threads_batch = 2 * PROMPT, threads, threads
        self._api, self._context = api, api.llama_init_from_model(model, settings)
        self._row = ctypes.POINTER(ctypes.c_float * api.llama_vocab_n_tokens(api.llama_model_get_vocab(model)))

    def reset(self) -> None:
        self._api.llama_memory_clear(self._api.llama_get_memory(self._context), False)

    def feed(self, tokens: np.ndarray) -> np.ndarray:
        api, ids = self._api, (ctypes.c_int32 * len(tokens))(*tokens.tolist())
        if api.llama_decode(self._context, api.llama_batch_get_one(ids, len(tokens))):
            raise RuntimeError("llama.cpp could not decode.")
        return np.frombuffer(ctypes.cast(api.llama_get_logits_ith(self._context, -1), self._row).contents, np.float32)


class OnnxRuntime:
    """With one buffer as both past and present."""

    def __init__(self, path: Path, threads: int) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self._session = onnxruntime.InferenceSession(path, options)
        self._binding, self._held, self._cache = self._session.io_binding(), 0, list[Any]()
        self._binding.bind_output("logits")
        for each in (each for each in self._session.get_inputs() if each.name.startswith("past_key_values.")):
            zeros = np.zeros((1, each.shape[1], 2 * PROMPT, 64), np.float32)
            self._cache.append(shared := onnxruntime.OrtValue.ortvalue_from_numpy(zeros))
            self._binding.bind_ortvalue_input(each.name, shared)
            self._binding.bind_ortvalue_output(each.name.replace("past_key_values.", "present."), shared)

    def reset(self) -> None:
        self._held = 0

    def feed(self, tokens: np.ndarray) -> np.ndarray:
        self._held += len(tokens)
        self._binding.bind_cpu_input("input_ids", tokens[None])
        self._binding.bind_cpu_input("attention_mask", mask := np.ones((1, self._held), np.int64))
        self._binding.bind_output("logits")
        self._session.run_with_iobinding(self._binding)
        del mask
        return self._binding.get_outputs()[0].numpy()[0, -1]


_loaded: dict[str, Any] = {}


def load(kind: type, path: Path, threads: int) -> None:
    if kind is Ours:
        import llvmlite.binding  # noqa: F401

        import autosched.compiler.network  # noqa: F401
    _loaded["before"] = psutil.Process().memory_info().rss
    _loaded["decoder"] = kind(path, threads)


def hold_pieces(tokens: np.ndarray, size: int) -> None:
    """The call to time feeds the tokens from an empty cache, so many at once."""
    pieces = np.split(tokens, len(tokens) // size)

    def run() -> None:
        _loaded["decoder"].reset()
        for piece in pieces:
            _loaded["decoder"].feed(piece)

    run()
    hold(run)


def logits(tokens: np.ndarray) -> np.ndarray:
    """After each token."""
    _loaded["decoder"].reset()
    return np.array([_loaded["decoder"].feed(piece).copy() for piece in np.split(tokens, len(tokens))])


def by_context(tokens: np.ndarray) -> tuple[dict[int, float], int]:
    """The median time of a token as the cache fills, and the bytes that the process has gained by the end."""
    decoder, seconds = _loaded["decoder"], {}
    decoder.reset()
    for start in range(0, LONGEST, PROMPT):
        times = []
        for piece in np.split(tokens[start : start + TOKENS], TOKENS):
            began = time.perf_counter()
            decoder.feed(piece)
            times.append(time.perf_counter() - began)
        seconds[start] = float(np.median(times))
        for piece in np.split(tokens[start + TOKENS : start + PROMPT], 2):
            decoder.feed(piece)
    return seconds, psutil.Process().memory_info().rss - _loaded["before"]


def hold_reading(nbytes: int, threads: int) -> None:
    """The call to time only reads so many bytes for each token, in four streams a thread."""
    import numba

    from autosched.runtime.memory import allocate

    @numba.njit(parallel=threads > 1)
    def total(x: np.ndarray) -> int:
        result = 0
        for n in numba.prange(len(x)):
            own = 0
            for k in range(x.shape[2]):
                own += x[n, 0, k] ^ x[n, 1, k] ^ x[n, 2, k] ^ x[n, 3, k]
            result += own
        return result

    words = allocate(nbytes // (256 * threads) * (256 * threads)).view(np.int64).reshape(threads, 4, -1)
    words.fill(1)
    total(words)
    hold(lambda: [total(words) for _ in range(TOKENS)])
