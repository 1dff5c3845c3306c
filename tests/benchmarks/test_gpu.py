"""The GPU's benchmark, on OpenCL."""

import dataclasses

import pytest

import autosched
from autosched.backends.backend import GPU
from benchmarks.gpu import cases
from benchmarks.gpu.__main__ import main
from support import gpus

pytestmark = pytest.mark.long
CASE = "GMM-512x32x512"


def test_it_resumes_trains_the_prior_and_does_not_forget_a_wrong_answer(tmp_path, monkeypatch, capsys):
    torch = pytest.importorskip("torch")
    gpus.require("opencl")

    def call(flags):
        monkeypatch.setattr("sys.argv", f"gpu --target opencl --only {CASE} --folder {tmp_path} {flags}".split())
        with torch.no_grad():  # which puts the mode back for other tests
            return main(), capsys.readouterr().out

    assert "needs 40 s" in call("--time 5s")[1]
    for effort, trials in ((0.125, 6), (0.25, 12)):
        failed, said = call(f"--effort {effort}")
        assert not failed and f"; {trials} trials" in said and "All is done" in said, said
    cases.train_prior(tmp_path, prior := tmp_path / "prior.model")
    assert prior.stat().st_size > GPU.prior_file.stat().st_size
    [(candidate, result), *_] = autosched.load_records(records := tmp_path / "records" / f"{CASE}.json")
    autosched.save_records(records, [candidate], [dataclasses.replace(result, error_no=5)])
    for flags in ("--effort 0.25 --again", "--effort 0.25"):
        failed, said = call(flags)
        assert failed and "wrong_answer" in said
