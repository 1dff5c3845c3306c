import os
import subprocess
import sys

import pytest

from autosched.target import Hardware, Target, TargetError
from support import gpus


@pytest.mark.parametrize(
    ("text", "canonical"),
    [
        ("cuda -arch=9.0", "cuda -arch=sm_90"),
        ("cuda --arch SM_90a", "cuda -arch=sm_90"),
        ("cuda -arch=compute_120", "cuda -arch=sm_120"),
        ("cuda -keys=cuda,gpu -arch=sm_80 -max_num_threads=1024 -thread_warp_size=32", "cuda -arch=sm_80"),
        ('opencl -device="RTX 4090"', "opencl -device='RTX 4090'"),
    ],
)
def test_a_gpu_is_named_as_its_tools_name_it(text, canonical):
    assert str(Target(text, host="llvm")) == canonical and Target(canonical) == Target(text)


def test_machine_code_runs_on_later_minor_versions_only():
    a100, rtx, h100 = (Target(f"cuda -arch=sm_{n}").hardware for n in (80, 86, 90))
    assert (rtx.lacks(a100), a100.lacks(rtx), h100.lacks(a100)) == ([], ["sm_86"], ["sm_80"])
    assert Hardware.from_json(h100.to_json()) == h100 and "gpu" not in Target().hardware.to_json()


def test_an_unknown_device_gets_the_list():
    name = Target(gpus.require("opencl")).hardware.model
    assert Target(f"opencl -device={name.split()[0].upper()}").hardware.model == name
    with pytest.raises(TargetError, match=f"They are: '{name[:5]}"):
        _ = Target("opencl -device=abacus").hardware


@pytest.mark.long
@pytest.mark.parametrize(
    ("target", "missing", "advice"),
    [
        ("opencl", "pyopencl", "pip install 'pyopencl"),
        ("cuda", "cuda", "pip install 'cuda-bindings"),
        ("cuda -arch=sm_90", "cuda", "pip install 'cuda-bindings"),
        ("opencl", None, "apt install pocl-opencl-icd"),
        ("cuda", None, "Install NVIDIA's driver"),
    ],
)
def test_what_is_missing_is_named(target, missing, advice, tmp_path):
    if missing:
        (tmp_path / f"{missing}.py").write_text("raise ImportError")
    else:
        pytest.importorskip({"opencl": "pyopencl", "cuda": "cuda.bindings"}[target])
    hidden = {"PYTHONPATH": str(tmp_path), "OCL_ICD_VENDORS": str(tmp_path), "CUDA_VISIBLE_DEVICES": ""}
    program = f"""if True:
        from autosched import AutoschedError, SearchTask, TuningOptions, te
        x = te.placeholder((8,))
        task = SearchTask(lambda: [x, te.compute((8,), lambda i: x[i] + 1)], target={target!r})
        for action in (task.compile, lambda: task.tune(TuningOptions(1, verbose=0))):
            try:
                action()
            except AutoschedError as error:
                print(error)
    """
    child = subprocess.run([sys.executable, "-c", program], env=os.environ | hidden, capture_output=True, text=True)
    assert child.stdout.count(advice) == 2, child.stdout + child.stderr
