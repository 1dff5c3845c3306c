"""Tune a network for a minute, and run it. Run this again to tune further."""

import numpy as np

import autosched

model, records = autosched.networks.mobilenet(), "mobilenet.json"  # or the path of an ONNX file

tasks, weights = autosched.extract_tasks(model)
tuner = autosched.TaskScheduler(tasks, weights, load_log_file=records)
tuner.tune(autosched.TuningOptions(time_limit_s=60, measure_callbacks=[autosched.RecordToFile(records)]))

net = autosched.compile(model, records=records)
[logits] = net.run({"input": np.zeros((1, 3, 224, 224), np.float32)})
print(f"Class {logits.argmax()}, in a {net.benchmark()}")
