"""A hand-written template with tunable tiles, as AutoTVM had them, expressed as a sketch rule."""

import autosched
from autosched import PreloadCustomSketchRule, te


def matmul(n):
    a, b, k = te.placeholder((n, n), name="a"), te.placeholder((n, n), name="b"), te.reduce_axis((0, n))
    return [a, b, te.compute((n, n), lambda i, j: te.sum(a[i, k] * b[k, j], axis=k), name="c")]


def applies(policy, state, stage_id):
    is_ours = state.stages[stage_id].name == "c"
    return PreloadCustomSketchRule.APPLY_AND_SKIP_REST if is_ours else PreloadCustomSketchRule.PASS


def template(policy, state, stage_id):
    i, j, k = range(3)
    state = state.vectorize(stage_id, j).reorder(stage_id, [j, i, k])
    state = state.tile(stage_id, i, [[32, 64, 128], None, [2, 4, 8]])  # a list is a knob, and None is any size
    state = state.tile(stage_id, j, [None, None, [16, 32, 64]])
    state = state.tile(stage_id, k, [[64, 128, 256], 1])
    return [state, state.cache_read(stage_id, "b")]  # with and without a packed copy


task = autosched.SearchTask(matmul, (256,))
policy = autosched.SketchPolicy(task, init_search_callbacks=[PreloadCustomSketchRule(applies, template, "template")])
task.tune(autosched.TuningOptions(64, measure_callbacks=[autosched.RecordToFile("template.json")]), policy)
print(task.print_best("template.json"))
