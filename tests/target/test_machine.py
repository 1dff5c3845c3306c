import math

import pytest

from autosched.target.cores import count_cores, cpu_quota
from autosched.target.machine import linux_caches, linux_facts, linux_model_name


def system(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return root


@pytest.mark.parametrize(
    ("groups", "files", "quota"),
    [
        ("0::/", {"cpu.max": "max 100000"}, math.inf),
        ("0::/", {"cpu.max": "150000 100000"}, 1.5),
        ("0::/pod/box", {"pod/cpu.max": "200000 100000", "pod/box/cpu.max": "400000 100000"}, 2),
        ("0::/pod/box", {"other/cpu.max": "100000 100000"}, math.inf),
        ("3:cpu,cpuacct:/docker/1", {"cpu,cpuacct/cpu.cfs_quota_us": 300, "cpu,cpuacct/cpu.cfs_period_us": 100}, 3),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100}, math.inf),
    ],
)
def test_the_tightest_quota_of_the_control_groups_counts(tmp_path, groups, files, quota):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    assert cpu_quota(system(tmp_path, {"proc/self/cgroup": groups, **files})) == quota


def test_two_threads_of_a_core_count_once(tmp_path):
    siblings = {
        f"sys/devices/system/cpu/cpu{n}/topology/thread_siblings_list": f"{n % 2},{n % 2 + 2}" for n in range(4)
    }
    root = system(tmp_path, siblings)
    assert [count_cores(cpus, root) for cpus in ([0, 1, 2, 3], [0, 2], [0, 1])] == [2, 1, 2]


def test_data_caches_are_read_and_instruction_caches_are_not(tmp_path):
    caches = [(1, "Data", "48K", 64), (1, "Instruction", "32K", 64), (2, "Unified", "1280K", 64)]
    files = {
        f"sys/devices/system/cpu/cpu0/cache/index{n}/{name}": value
        for n, cache in enumerate(caches)
        for name, value in zip(("level", "type", "size", "coherency_line_size"), cache)
    }
    assert linux_caches(system(tmp_path, files)) == {"l1": 48 << 10, "l2": 1280 << 10, "line": 64}


def test_an_arm_processor_is_named_by_its_numbers(tmp_path):
    cores = (
        f"processor\t: {n}\nCPU implementer\t: 0x41\nCPU part\t: {part}" for n, part in enumerate(["0xd03", "0xd08"])
    )
    root = system(tmp_path, {"proc/cpuinfo": "\n\n".join(cores)})
    assert linux_model_name(linux_facts(root)) == "ARM implementer 0x41 part 0xd08"
    assert linux_model_name(linux_facts(root, cpu=0)) == "ARM implementer 0x41 part 0xd03"


def test_a_system_that_tells_nothing_is_no_error(tmp_path):
    assert (cpu_quota(tmp_path), count_cores([0, 1], tmp_path), linux_caches(tmp_path)) == (math.inf, 2, {})
