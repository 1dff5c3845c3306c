import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def built(kind, project, folder):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", kind, "-d", folder], cwd=project, check=True)
    [archive] = folder.iterdir()
    return archive


def test_a_wheel_built_from_the_sdist_holds_every_file_of_the_packages_and_the_licence(tmp_path):
    pytest.importorskip("hatchling", reason="building the package needs hatchling")
    with tarfile.open(built("sdist", ROOT, tmp_path / "sdist")) as sdist:
        sdist.extractall(tmp_path / "source", **({"filter": "data"} if hasattr(tarfile, "data_filter") else {}))
    [project] = (tmp_path / "source").iterdir()
    with zipfile.ZipFile(built("wheel", project, tmp_path / "wheel")) as wheel:
        metadata = {name.partition("/")[2] for name in wheel.namelist() if ".dist-info/" in name}
        shipped = {name for name in wheel.namelist() if ".dist-info/" not in name}
    files = (path for package in ("autosched", "cost_model") for path in (ROOT / package).rglob("*") if path.is_file())
    assert shipped == {path.relative_to(ROOT).as_posix() for path in files if "__pycache__" not in path.parts}
    assert {"autosched/py.typed", "autosched/backends/cpu/prior.model", "autosched/measure/device/agent.c"} <= shipped
    assert {"licenses/LICENSE", "entry_points.txt"} <= metadata
