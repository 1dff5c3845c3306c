"""A network in the style of an Ansor script. The model is ONNX, and `compile` stands for Relay's build and executor."""

import numpy as np

import autosched as auto_scheduler

model = auto_scheduler.networks.mobilenet()  # or the path of an ONNX file
target, log_file = auto_scheduler.Target("llvm"), "mobilenet-llvm.json"

tasks, task_weights = auto_scheduler.extract_tasks(model, None, target)
for task, weight in zip(tasks, task_weights):
    print(f"{weight} × {task.workload_key}\n{task.compute_dag}")

tuner = auto_scheduler.TaskScheduler(tasks, task_weights)
options = auto_scheduler.TuningOptions(
    num_measure_trials=200,
    runner=auto_scheduler.LocalRunner(repeat=10, enable_cpu_cache_flush=True),
    measure_callbacks=[auto_scheduler.RecordToFile(log_file)],
)
tuner.tune(options)

with auto_scheduler.ApplyHistoryBest(log_file):
    net = auto_scheduler.compile(model, target=target)

data = np.random.default_rng(0).random((1, 3, 224, 224), np.float32)
print(net.benchmark({"input": data}))
