"""An operator in the style of an Ansor script. Only the imports and the arrays differ."""

import numpy as np

import autosched as auto_scheduler
from autosched import te


@auto_scheduler.register_workload
def affine(rows, depth, columns, dtype):
    x = te.placeholder((rows, depth), name="x", dtype=dtype)
    w = te.placeholder((depth, columns), name="w", dtype=dtype)
    b = te.placeholder((columns,), name="b", dtype=dtype)
    k = te.reduce_axis((0, depth), name="k")
    attrs = {"layout_free_placeholders": [w]}
    product = te.compute((rows, columns), lambda i, j: te.sum(x[i, k] * w[k, j], axis=k), name="product", attrs=attrs)
    return [x, w, b, te.compute((rows, columns), lambda i, j: product[i, j] + b[j], name="y")]


target, log_file = auto_scheduler.Target("llvm"), "affine.json"
task = auto_scheduler.SearchTask(func=affine, args=(128, 256, 192, "float32"), target=target)
print(task.compute_dag)

resume = auto_scheduler.PreloadMeasuredStates(log_file)  # The log may be one that TVM wrote.
policy = auto_scheduler.SketchPolicy(task, auto_scheduler.XGBModel(), init_search_callbacks=[resume])
options = auto_scheduler.TuningOptions(
    num_measure_trials=64, measure_callbacks=[auto_scheduler.RecordToFile(log_file)], verbose=2
)
task.tune(options, search_policy=policy)

sch, args = task.apply_best(log_file)
print(auto_scheduler.lower(sch, args, simple_mode=True))
func = auto_scheduler.build(sch, args, target)

x, w, b, y = (np.random.default_rng(0).random(arg.shape, np.float32) for arg in args)
func(x, w, b, y)
np.testing.assert_allclose(y, x @ w + b, rtol=1e-4)
print(func.benchmark(x, w, b, y))
