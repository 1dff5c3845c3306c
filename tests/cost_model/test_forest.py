import os

import pytest

from cost_model.forest import Forest, ModelFileError

FOREST = Forest((b"first\nbooster", b"second"), -0.25)


@pytest.fixture
def path(tmp_path):
    FOREST.save(tmp_path / "model", schema=3)
    return tmp_path / "model"


def test_a_saved_model_loads_unchanged(path):
    assert Forest.load(path, schema=3) == FOREST


def test_a_cut_or_a_changed_bit_anywhere_is_detected(path):
    data = path.read_bytes()
    for at in range(len(data)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(ModelFileError):
                Forest.load(path, schema=3)


def test_other_versions_are_refused_by_name(path):
    with pytest.raises(ModelFileError, match="version 3 of the features, and these are 4"):
        Forest.load(path, schema=4)
    path.write_bytes(path.read_bytes().replace(b"model\n\x01", b"model\n\x02"))
    with pytest.raises(ModelFileError, match="format is version 2"):
        Forest.load(path, schema=3)


def test_a_failed_save_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        Forest().save(path, schema=3)
    assert Forest.load(path, schema=3) == FOREST
    assert list(path.parent.iterdir()) == [path]
