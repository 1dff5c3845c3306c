"""What a device says about its processor. Under a launcher such as `taskset`, that is of the cores that it allows."""

from functools import cache

from autosched.measure.device.agent import Agent
from autosched.target import Hardware
from autosched.target.cores import count_cores
from autosched.target.cpuid import BITS
from autosched.target.cpus import ARM_PARTS, BASELINE, CPUS, Caches
from autosched.target.features import enabled_features
from autosched.target.machine import linux_caches, linux_facts, linux_model_name
from autosched.target.target import described

_X86_LEVELS = ("x86-64-v4", "x86-64-v3", "x86-64-v2", "x86-64")


def hardware_of(agent: Agent) -> Hardware:
    def read(path: object) -> str:
        return agent.read(str(path).replace("\\", "/"))

    cpus = agent.allowed_cpus()
    last = cpus[-1]  # Where there are two kinds, the large cores come last.
    facts = linux_facts(cpu=last, read=read)
    features = _features(agent)
    if agent.arch == "aarch64":
        name = ARM_PARTS.get((facts.get("CPU implementer", ""), facts.get("CPU part", "")))
        cpu = CPUS[name] if name else BASELINE[agent.arch]
    else:
        cpu = next(CPUS[name] for name in _X86_LEVELS if enabled_features(CPUS[name].features) <= set(features))
    caches = Caches.of(linux_caches(cpu=last, read=read), cpu.caches)
    model = " ".join(linux_model_name(facts).split()) or agent.arch
    listed = ",".join(f"+{name}" for name in features)
    return described(agent.triple, cpu.name, listed, model, count_cores(cpus, read=read), caches)


def _features(agent: Agent) -> list[str]:
    identify, found = cache(agent.identify), ["neon"] if agent.arch == "aarch64" else []
    for name, bit in BITS[agent.arch].items():
        answer = identify(bit.leaf, bit.subleaf)
        if answer[bit.register] >> bit.position & 1 and answer[4] & bit.states == bit.states:
            found.append(name)
    return found
