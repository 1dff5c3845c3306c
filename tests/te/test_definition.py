import copy
import json
import pickle
import random
from pathlib import Path

import numpy as np
import pytest

from autosched import te
from autosched.errors import AutoschedError, DefinitionError
from autosched.te.definition import Definition, define
from autosched.te.evaluate import evaluate
from support import definitions


def dense(names="xwry", shape=(4, 6), dtype="float32", constant=True, strides=None, bias=0.0, table=(1, 2), swap=False):
    x, w = te.placeholder(shape, dtype, names[0]), te.placeholder((shape[1], 2), dtype, names[1])
    r, scale = te.reduce_axis((0, shape[1]), names[2]), te.table(table, dtype, names[2])
    attrs = {"layout_free_placeholders": [w] * constant}
    y = te.compute((shape[0], 2), lambda i, j: te.sum(x[i, r] * w[r, j], r), names[3], names[0], attrs)
    out = te.compute(y.shape, lambda i, j: y[i, j] * scale[j] + bias, names[3])
    return define([w, x, out] if swap else [x, w, out], strides=strides and {x: strides})


def everything():
    x, k = te.placeholder((3, 4), name="x\n☃"), te.placeholder((3,), "uint8", "k")
    r, table = te.reduce_axis((1, 4)), te.table([-np.inf, 0.1, -0.0])
    pair = te.comm_reducer(lambda a, b: (a[0] + b[0], te.max(a[1], b[1])), lambda s, t: (0, te.min_value(t)))
    total, top = te.compute(3, lambda i: pair((r, x[k[i] % 3, r]), r))
    return define([x, k, total, te.compute(3, lambda i: te.if_then_else(i > 0, top[i - 1] ** table[i], np.nan))])


def test_names_do_not_change_the_key():
    assert dense().key == dense("abcd").key == dense("aaaa").key == dense(["t1", "t0", "i0", "r0"]).key


def test_shapes_types_strides_roles_constants_and_order_change_the_key():
    changes = [{}, {"shape": (5, 6)}, {"shape": (4, 7)}, {"dtype": "float64"}, {"constant": False}, {"swap": True}]
    changes += [{"strides": (8, 1)}, {"strides": (1, 4)}, {"bias": -0.0}, {"bias": 1e-30}, {"table": (2, 1)}]
    assert len({dense(**change).key for change in changes}) == len(changes)


def test_strides_that_mean_the_same_give_one_key():
    assert dense(strides=(6, 1)).key == dense().key
    assert dense(shape=(1, 6), strides=(99, 1)).key == dense(shape=(1, 6)).key


def test_the_stored_sample_keeps_its_key():
    """A change here would orphan every record file."""
    stored = json.loads(Path(__file__).with_name("definition-1.json").read_text(encoding="utf-8"))
    assert Definition.from_json(stored["definition"]).key == everything().key == stored["key"]


def test_tensors_of_one_name_get_distinct_labels():
    assert len({buffer.label for buffer in dense(["a_2", "a", "a", "a"]).buffers}) == 5


def test_a_definition_prints_as_formulas_and_counts_its_operations():
    assert "y[i0:4, i1:2] = sum(x[i0, r0] * w[r0, i1] for r0 in range(6))" in str(definitions.matmul(4, 2, 6))
    assert dense().flop_ct == 4 * 2 * (2 * 6 + 2)


@pytest.mark.parametrize("make", [dense, everything, lambda: definitions.winograd(5, 2, 3)])
def test_json_and_pickle_give_the_same_definition_back(make):
    definition = make()
    inputs = definitions.random_inputs(definition)
    text = json.dumps(definition.to_json(), allow_nan=False)
    for back in (Definition.from_json(json.loads(text)), pickle.loads(pickle.dumps(definition))):
        assert (back, back.key, str(back)) == (definition, definition.key, str(definition))
        np.testing.assert_equal(evaluate(back, inputs), evaluate(definition, inputs))


def test_a_long_chain_of_stages_needs_no_recursion():
    x = y = te.placeholder(2)
    for _ in range(2000):
        y = te.compute(2, lambda i, y=y: y[i] + 1)
    definition = Definition.from_json(define([x, y]).to_json())
    assert evaluate(definition, [np.zeros(2)])[0].tolist() == [2000, 2000]


def test_a_stored_read_outside_its_tensor_is_refused():
    data = dense().to_json()
    data["buffers"][0][1] = [3, 6]
    with pytest.raises(DefinitionError, match="reaches 3"):
        Definition.from_json(data)


def test_damaged_json_is_refused_or_is_a_definition_that_works():
    rng, refused = random.Random(0), 0
    junk = [None, True, -1, 0, 1, 2, 5, 10**30, 0.5, "", "t0", "i0", "nan", "int8", "table", "select", [], [0], {}]
    originals = [everything().to_json(), dense().to_json()]
    for _ in range(3000):
        data = copy.deepcopy(rng.choice(originals))
        for _ in range(rng.randint(1, 2)):
            holder, place = data, rng.choice(["nodes", "nodes", "buffers", "stages", "labels"])
            while isinstance(holder[place], list) and holder[place] and rng.random() < 0.9:
                holder, place = holder[place], rng.randrange(len(holder[place]))
            holder[place] = (
                rng.randrange(len(originals[0]["nodes"])) if rng.random() < 0.4 else copy.copy(rng.choice(junk))
            )
        try:
            definition = Definition.from_json(data)
            assert str(definition) and definition.key and definition.flop_ct >= 0
            evaluate(definition, [np.zeros(arg.shape) for arg in definition.args if arg.role != "output"])
        except AutoschedError:
            refused += 1
    assert 2000 < refused < 3000
