from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from cost_model.forest import Forest, ModelFileError
from cost_model.metrics import pairwise_accuracy
from cost_model.trees import Nodes, Trees
from support.cost_samples import programs

NAMES = ["unused", "a", "b"]
FOREST = Forest(Trees.of([Nodes([1, -1, 3, -1, -1], [2, -1, 4, -1, -1], [2, 0, 1, 0, 0], [0.5, 1, 0.25, 2, 3])]), -0.25)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "model").write_bytes(FOREST.to_bytes(NAMES, schema=3))
    return tmp_path / "model"


def test_a_saved_model_loads_unchanged(path):
    assert Forest.load(path, NAMES, schema=3) == FOREST


def test_features_are_found_by_name_when_others_were_added_dropped_or_moved(path):
    batch, _ = programs(20, width=4)
    moved = replace(batch, features=batch.features[:, [2, 3, 1]])
    assert np.array_equal(Forest.load(path, ["b", "new", "a"], schema=3).predict(moved), FOREST.predict(batch))
    with pytest.raises(ModelFileError, match=r"does not have: b$"):
        Forest.load(path, ["a"], schema=3)


def test_a_sum_of_forests_applies_both_corrections():
    batch, _ = programs(20)
    assert (FOREST + FOREST).predict(batch) == pytest.approx(FOREST.predict(FOREST.corrected(batch)))


def test_a_file_of_format_1_still_predicts():
    forest = Forest.load(Path(__file__).with_name("format-1.model"), list("abcdefghijkl"), schema=0)
    batch, seconds = programs(300, seed=99)
    assert pairwise_accuracy(forest.predict(batch), seconds) > 0.75


def test_a_cut_or_a_changed_bit_anywhere_is_detected(path):
    data = path.read_bytes()
    for at in range(len(data)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(ModelFileError):
                Forest.load(path, NAMES, schema=3)


def test_other_versions_are_refused_by_name(path):
    with pytest.raises(ModelFileError, match="version 3 of the features, and these are 4"):
        Forest.load(path, NAMES, schema=4)
    path.write_bytes(path.read_bytes().replace(b"model\n\x01", b"model\n\x02"))
    with pytest.raises(ModelFileError, match="format is version 2"):
        Forest.load(path, NAMES, schema=3)
