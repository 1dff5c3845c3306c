"""MobileNet for Android as an Ansor user tunes it: through a tracker and a worker, to an emulated device.

At full size, from `tests/`: `python -m support.android 224 [ssh]`.
"""

import contextlib
import os
import sys
import tempfile
from pathlib import Path

import numpy as np

import autosched
from autosched.target.dots import needing_only
from benchmarks.machines import servers
from support.devices import QEMU, run_example, ssh_server


def tune_and_export(folder, size, address="local"):
    import onnxruntime

    model = autosched.networks.mobilenet(layout="NHWC", image_shape=(size, size, 3))
    target, log = autosched.Target("llvm -device=arm_cpu", "llvm -mtriple=arm64-linux-android"), folder / "log.json"
    tasks, weights = autosched.extract_tasks(model, None, target)
    with servers.tracker() as port, servers.worker(port, "phone", "--device", address, "--launcher", *QEMU):
        options = autosched.TuningOptions(
            num_measure_trials=50,
            builder=autosched.LocalBuilder(build_func="ndk"),
            runner=autosched.RPCRunner("phone", "0.0.0.0", port, priority=0, number=3, repeat=1),
            measure_callbacks=[autosched.RecordToFile(log)],
        )
        summary = autosched.TaskScheduler(tasks, weights).tune(options)
    assert (summary.trials, summary.failures) == (50, {})
    net = autosched.compile(model, target=target, records=log, strict=True)
    without_dots = needing_only(tasks[0].target.hardware)  # A float network must run on cores that lack them.
    assert net._image.hardware == without_dots, "the records complete the target as the runner did"
    net.export(folder / "exported")
    feed = {"input": np.random.default_rng(0).standard_normal((1, size, size, 3), np.float32)}
    [ours], _ = run_example(folder / "exported", net, feed, "aarch64-linux-musl", QEMU)
    [right] = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)
    error = np.abs(ours - right).max() / np.abs(right).max()
    assert error < 1e-4
    return error


if __name__ == "__main__":
    import torch  # noqa: F401  Its OpenMP runtime is the one that a trainer must not meet.

    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        device = "local"
        if sys.argv[2:] == ["ssh"]:
            device, os.environ["PATH"], _ = stack.enter_context(ssh_server(Path(name)))
        print(f"largest error {tune_and_export(Path(name), int(sys.argv[1]), device):.1e}")
