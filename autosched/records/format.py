"""The lines of a record file. Each is a JSON object that starts with the format's version, and is one of:

    {"autosched":1,"task":ID,"definition":{…}}
    {"autosched":1,"machine":ID,"hardware":{…}}
    {"autosched":1,"task":ID,"machine":ID,"costs":[…],…,"schedule":{…}}

Identifiers derive from content, so they mean the same in every file and files can be concatenated.
"""

import functools
import hashlib
import json
import math
from typing import Any

from autosched.records.errors import RecordError
from autosched.records.record import ErrorNo, MeasureInput, MeasureResult
from autosched.target import Hardware
from autosched.task import Task
from autosched.te import ir

VERSION = 2
"""That of lines with open sizes, a GPU, newer types or steps. Others stay in format 1, which every release reads."""
LINE_START = '{"autosched":'
MAX_LINE_LENGTH = 1 << 24
MAX_MESSAGE_LENGTH = 4000

_NEWER_TYPES = {"float16", "bfloat16", "uint16", "uint32", "uint64"}
_NEWER_STEPS = [f'["{name}",' for name in ("tensorize", "defer", "carry", "scan", "factor", "skip_masked")]
_SCHEDULE = ',"schedule":'
_ERRORS = {int(number): number for number in ErrorNo}
_decode = json.JSONDecoder().raw_decode


class DamagedLine(Exception):
    """One line is unusable; the rest of its file is not affected."""


def compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


def machine_id(hardware: Hardware) -> str:
    return hashlib.sha256(json.dumps(hardware.to_json(), sort_keys=True).encode()).hexdigest()[:12]


@functools.lru_cache(maxsize=256)
def _version(task: Task) -> int:
    nodes = [node for stage in task.definition.stages for node in ir.walk(stage.body)]
    types = {each.dtype for each in task.definition.buffers} | {node.dtype for node in nodes}
    has_sweeps = any(isinstance(node, ir.Sweep) for node in nodes)
    return VERSION if task.definition.symbols or types & _NEWER_TYPES or has_sweeps else 1


def task_line(task: Task) -> str:
    return compact({"autosched": _version(task), "task": task.key, "definition": task.to_json()})


def machine_line(hardware: Hardware) -> str:
    version = VERSION if hardware.gpu else 1
    return compact({"autosched": version, "machine": machine_id(hardware), "hardware": hardware.to_json()})


def trial_line(inp: MeasureInput, res: MeasureResult) -> str:
    is_newer = inp.hardware.gpu or any(step in inp.state_json for step in _NEWER_STEPS)
    fields = {
        "autosched": VERSION if is_newer else _version(inp.task),
        "task": inp.task.key,
        "machine": machine_id(inp.hardware),
        "costs": [float(cost) for cost in res.costs if math.isfinite(cost)],
        "error_no": int(res.error_no),
        "error_msg": res.error_msg[:MAX_MESSAGE_LENGTH],
        "all_cost": round(float(res.all_cost), 4),
        "timestamp": round(float(res.timestamp), 3),
        "weight_bytes": int(inp.weight_bytes),
        **({"count": inp.count} if inp.count != 1 else {}),
        **({"settled": True} if res.settled else {}),
        **({"drift": float(f"{res.drift:.5g}")} if res.drift != 1 else {}),
    }
    return f"{compact(fields)[:-1]}{_SCHEDULE}{inp.state_json}}}"


def split_trial_line(line: str) -> tuple[dict[str, Any], str] | None:
    """The fields of a whole trial line as `trial_line` wrote it, and its schedule unparsed. None for any other line.

    The schedule is most of the line, and parsing it would be most of the time that a large file takes to load.
    """
    head, found, rest = line.partition(_SCHEDULE)
    if not (found and head.startswith(LINE_START) and rest.endswith("}}")):
        return None
    if rest.count("{") + 1 != rest.count("}") or LINE_START in rest:
        return None
    try:
        fields, end = _decode(head + "}")
    except (ValueError, RecursionError):
        return None
    return (fields, rest[:-1]) if end > len(head) else None


def parse_result(fields: dict[str, Any]) -> MeasureResult:
    try:
        costs = tuple(map(float, fields["costs"]))
        result = MeasureResult(
            costs,
            _ERRORS[fields["error_no"]],
            str(fields["error_msg"]),
            float(fields["all_cost"]),
            float(fields["timestamp"]),
            fields.get("settled") is True,
            float(fields.get("drift", 1)),
        )
    except (KeyError, TypeError, ValueError, OverflowError):
        raise DamagedLine("a field of the result is missing or of the wrong type") from None
    in_range = 0 <= result.all_cost < math.inf and 0 < result.drift < math.inf and math.isfinite(result.timestamp)
    if type(fields["costs"]) is not list or not in_range:
        raise DamagedLine("a field of the result is missing or of the wrong type")
    if not result.error_no and not (costs and min(costs) > 0 and sum(costs) < math.inf):
        raise DamagedLine("a successful trial without positive costs")
    return result


def too_new(place: str, version: int) -> RecordError:
    return RecordError(
        f"{place} is in record format {version}, and this autosched reads up to format {VERSION}. Upgrade autosched."
    )
