"""python -m benchmarks.machines fleet
python -m benchmarks.machines export resnet18 --threads 2 --python numpy-env/bin/python
"""

import argparse
import os

import autosched
from autosched.cli.values import count, duration
from benchmarks.machines import export, fleet


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.machines", __doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    scaling = commands.add_parser("fleet", help=fleet.__doc__)
    scaling.add_argument("--workers", type=count, default=8)
    scaling.add_argument("--time", type=duration, default=60, help="of each of the two runs (default: 60s)")
    parity = commands.add_parser("export", help=export.__doc__)
    parity.add_argument("model", help="an ONNX file, or a built-in network")
    parity.add_argument("--records")
    parity.add_argument("--threads", type=count, default=1)
    parity.add_argument("--rounds", type=count, default=21)
    parity.add_argument("--python", type=os.path.abspath, help="an interpreter with NumPy and without autosched")
    options = parser.parse_args()
    if options.command == "fleet":
        one, many = (fleet.trials_per_s(workers, options.time) for workers in (1, options.workers))
        print(f"Trials a second: {one:.2f} with 1 worker, {many:.2f} with {options.workers}: {many / one:.2f}x.")
        return
    model = options.model if os.path.exists(options.model) else getattr(autosched.networks, options.model)()
    net = autosched.compile(model, target=f"llvm -num-cores={options.threads}", records=options.records)
    if options.threads == 1 and hasattr(os, "sched_setaffinity"):  # On a shared host, processors differ in speed.
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    for name, ratio in export.ratios(net, options.threads, options.rounds, options.python).items():
        print(f"{name}: the same outputs, in {ratio:.3f} times the latency of Network.run.")


if __name__ == "__main__":
    main()
