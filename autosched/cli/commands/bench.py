"""`autosched bench`"""

import statistics
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from autosched.cli.context import ModelContext
from autosched.cli.output import latency, print_table
from autosched.cli.peer import (
    check_installed,
    comparison,
    difference,
    narrowing,
    open_peer,
    relative_error,
    show_narrowing,
)
from autosched.measure.paired import calls_in_turns, typical
from autosched.progress import text
from autosched.progress.table import name_cell, plain_table
from autosched.runtime.network.image import LayerTime


def run(options: Namespace) -> dict[str, Any]:
    check_installed(options.against)
    context = ModelContext(options)
    net = context.compile(context.known_records)
    if context.is_remote:
        inputs, (outputs, timings, layers) = context.feed.run_remote(net, context.runner)
        peer = open_peer(context, inputs) if options.against else None
        ours, theirs = timings.median, None
    else:
        timed, inputs = context.feed.for_local_run(net)
        outputs, layers = timed.run(inputs), timed.profile(inputs)
        peer = open_peer(context, inputs) if options.against else None
        rounds = peer and calls_in_turns([lambda: timed.run(inputs), peer])
        ours, theirs = typical(rounds) if rounds else (timed.benchmark(inputs).median, None)
    against = peer and comparison(options.against, ours, theirs, relative_error(outputs, peer()))
    result = {"latency_s": ours, "untuned": len(net.untuned), "layers": by_task(layers), "against": against}
    return context.describe(net) | result | narrowing(context, outputs, context.outputs_as_given(inputs))


def by_task(layers: Sequence[LayerTime]) -> list[dict[str, Any]]:
    """Each distinct task, how often it runs, and the mean time of one of its calls inside the network."""
    calls: dict[tuple[str, str], list[float]] = {}
    for desc, key, seconds in layers:
        calls.setdefault((desc, key), []).append(seconds)
    return [
        {"desc": desc, "workload_key": key, "count": len(times), "latency_s": statistics.fmean(times)}
        for (desc, key), times in calls.items()
    ]


def show(result: dict[str, Any]) -> None:
    table = plain_table("layer", "count", "each", "share")
    total = sum(row["count"] * row["latency_s"] for row in result["layers"]) or 1
    for row in result["layers"]:
        share = row["count"] * row["latency_s"] / total
        table.add_row(name_cell(row["desc"]), str(row["count"]), latency(row["latency_s"]), f"{share:.0%}")
    print_table(table)
    print(text.printable(f"Latency of {result['model']} on {result['machine']}: {latency(result['latency_s'])}"))
    show_narrowing(result)
    if peer := result["against"]:
        if peer["ratio"]:
            print(f"{peer['name']}: {latency(peer['latency_s'])}, so autosched is {peer['ratio']:.2f}x as fast")
        print(difference(peer))
    if result["untuned"]:
        print(f"{text.counted(result['untuned'], 'task')} had no record. `autosched tune` makes the network faster.")
