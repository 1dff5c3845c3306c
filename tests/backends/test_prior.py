from dataclasses import replace

import pytest

from autosched.backends.backend import CPU
from autosched.search.model import prior
from cost_model.forest import Forest
from support.children import run_script


def test_the_shipped_prior_fits_the_features_and_is_small():
    """If it does not, run `python -m benchmarks.prior train`."""
    forest = Forest.load(CPU.prior_file, CPU.feature_names, schema=CPU.feature_version)
    assert len(forest.trees) and forest == prior.prior(CPU)
    assert CPU.prior_file.stat().st_size < 2_000_000


def test_it_predicts_with_no_child_and_no_xgboost():
    source = """
import psutil
from autosched.backends.backend import CPU
from autosched.search.model import prior
from support.cost_samples import programs
batch, _ = programs(5, width=len(CPU.feature_names))
corrected = prior.predict(CPU, batch) != batch.total(batch.baseline)
print(corrected.all(), psutil.Process().children(), "xgboost" in sys.modules)
"""
    assert run_script(source) == "True [] False\n"


def test_a_damaged_prior_is_not_passed_over_in_silence(tmp_path):
    (tmp_path / "prior.model").write_bytes(CPU.prior_file.read_bytes()[:-9])
    with pytest.warns(UserWarning, match="Reinstall"):
        assert prior.prior(replace(CPU, prior_file=tmp_path / "prior.model")) == Forest()
