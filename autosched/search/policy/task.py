"""A task together with the machine that it is tuned for."""

from autosched.records.record import Record
from autosched.search.policy.default import DefaultSearch
from autosched.target import Hardware, Setting, Target
from autosched.task import Task
from autosched.te.definition import Definition


class TargetedTask:
    """What the search and the task scheduler need of a `SearchTask`, which adds the user's methods.

    A network's task is timed as if `weight_bytes` of constants passed through the caches between its runs.
    """

    def __init__(self, task: Task, target: Target, weight_bytes: int = 0) -> None:
        self.task, self.target, self.weight_bytes = task, target, weight_bytes
        self.ansor_keys: set[tuple[str, str]] = set()
        """How a log of TVM's would name it."""
        self._best: Record | None = None
        self._defaults: dict[Setting, DefaultSearch] = {}

    @property
    def default_search(self) -> DefaultSearch:
        """Kept here, so that it runs only once for each machine that the task is tuned for."""
        setting = Setting(self.target.hardware, self.weight_bytes)
        return self._defaults.setdefault(setting, DefaultSearch(self.task, setting))

    @property
    def compute_dag(self) -> Definition:
        return self.task.definition

    @property
    def workload_key(self) -> str:
        return self.task.key

    @property
    def desc(self) -> str:
        return self.task.desc

    def complete_target(self, machine: Hardware | None) -> None:
        """Take what the target leaves open from the machine that measures. None is this one."""
        if (target := self.target.on(machine)) != self.target:
            self.target, self._best = target, None

    def remember(self, record: Record | None) -> None:
        """Keep the best result of tuning, so that compiling needs no file."""
        if record and (self._best is None or record[1].seconds < self._best[1].seconds):
            self._best = record
