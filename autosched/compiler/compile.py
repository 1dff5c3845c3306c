"""From a model and its records to a network that runs. One that is in the cache needs none of the compiler."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from autosched.compiler.cache import limit
from autosched.compiler.cache_entry import Entry
from autosched.errors import ArgumentError
from autosched.process.collector import collector_paused
from autosched.process.spread import Spread
from autosched.records.errors import notices
from autosched.records.paths import FileNames, paths_of
from autosched.target import Target
from autosched.target.cores import usable_cpus

if TYPE_CHECKING:
    from autosched.compiler.network import Network
    from autosched.frontend.load import Operators, Shapes
    from autosched.frontend.onnx.state import State
    from autosched.typical import Typical

_LARGE_FILE_BYTES, _MANY_NODES = 1 << 17, 100  # A file's weights may lie in another.


def compile(
    model: Any,
    params: Mapping[str, Any] | None = None,
    target: str | Target | None = None,
    *,
    records: FileNames | None = None,
    shapes: Shapes = None,
    example_inputs: Any = None,
    strict: bool = False,
    exact: bool = False,
    typical: Typical = None,
    precision: str | None = None,
    state: State = None,
    operators: Operators = None,
    cache: bool = True,
) -> Network:
    """The model, as `extract_tasks` takes it, with the best schedules in `records` or an enclosing `ApplyHistoryBest`.

    A task without a record gets the default schedule and is listed in `untuned`; with `strict` that is an error.
    With `exact`, records of fast algorithms such as Winograd's are passed over. `typical` is by default what the
    records were made for. With `cache`, the result is kept for the next process that compiles the same.
    """
    if not isinstance(cache, bool):
        raise ArgumentError(f"cache must be True or False, not {cache!r}. AUTOSCHED_CACHE_DIR names its folder.")
    asked, records = Target.of(target), None if records is None else paths_of(records)
    if example_inputs is not None or not isinstance(model, str | os.PathLike | bytes):
        from autosched.frontend.load import opened
        from autosched.typical import is_given

        model = opened(model, example_inputs, is_given(typical), shapes, state)
    settings = params, shapes, strict, exact, typical, precision, state, operators
    entry = Entry(model, records, asked, settings) if cache and limit() else None
    if entry and (net := entry.fetch()):
        return net
    with builders() as children, notices() as said, collector_paused():
        if _is_large(model):
            children.start()  # They import while this process reads the model.
        from autosched.compiler.pipeline import compile_plans
        from autosched.compiler.sizes import plans_of
        from autosched.frontend.load import graphs, opened
        from autosched.frontend.onnx.declared import declared

        found = graphs(model := opened(model), params, shapes, None, False, state, operators)
        net = compile_plans(asked, plans_of(found, exact, precision, typical, records), records, children, strict)
    net._declared = declared(model.proto)
    if entry:
        entry.store(net, said, model.weight_files)
    return net


def builders() -> Spread:
    cpus = usable_cpus()
    return Spread("builder", ["autosched.compiler.jobs", "llvmlite.binding"], cpus * (cpus > 1))


def _is_large(model: Any) -> bool:
    if isinstance(model, str | os.PathLike):
        return os.path.isfile(model) and os.path.getsize(model) >= _LARGE_FILE_BYTES
    if isinstance(model, bytes):
        return len(model) >= _LARGE_FILE_BYTES
    return len(model.proto.graph.node) >= _MANY_NODES
