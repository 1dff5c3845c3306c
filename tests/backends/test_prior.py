import pytest

from autosched.backends.cpu import features, prior
from cost_model.forest import Forest
from support.children import run_script


def test_the_shipped_prior_fits_the_features_and_is_small():
    """If it does not, run `python -m benchmarks.prior train`."""
    forest = Forest.load(prior.FILE, features.NAMES, schema=features.SCHEMA_VERSION)
    assert len(forest.trees) and forest == prior.prior()
    assert prior.FILE.stat().st_size < 2_000_000


def test_it_predicts_with_no_child_and_no_xgboost():
    source = """
import psutil
from autosched.backends.cpu import features, prior
from support.cost_samples import programs
batch, _ = programs(5, width=len(features.NAMES))
corrected = prior.predict(batch) != batch.total(batch.baseline)
print(corrected.all(), psutil.Process().children(), "xgboost" in sys.modules)
"""
    assert run_script(source) == "True [] False\n"


def test_a_damaged_prior_is_not_passed_over_in_silence(tmp_path, monkeypatch):
    (tmp_path / "prior.model").write_bytes(prior.FILE.read_bytes()[:-9])
    monkeypatch.setattr(prior, "FILE", tmp_path / "prior.model")
    with pytest.warns(UserWarning, match="Reinstall"):
        assert prior.prior.__wrapped__() == Forest()
