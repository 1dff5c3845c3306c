"""Naming the files that people give in the place of records."""

import re

from autosched.files import identify_format

_TUNE = "Its schedules have no meaning here, so tune afresh. Of TVM's logs, only those of auto_scheduler can be used."
_NAME = "Name a file that tuning wrote, or a new one"
_BY_BYTES = {
    rb"PK\x03\x04": "a zip archive. Unpack it first",
    rb"\x89autosched net": f"a saved network. {_NAME}",
    rb"autosched cost model": f"a saved cost model. {_NAME}",
    rb"\x08[\x01-\x1f][\x12\x3a]": f"probably an ONNX model. {_NAME}",
    rb"version https://git-lfs": "a Git LFS pointer. Run `git lfs pull` in its repository",
}
_BY_TEXT = {
    r'\{\s*"(?:input|i)"\s*:\s*\[\s*"|"code_hash"\s*:': f"it is a log of TVM's AutoTVM. {_TUNE}",
    r'(?m)^\[\d+,\s*\[\s*\[\s*\[|^\["-?\d+",\s*"[\w+/=]{40}': f"it is a database of TVM's MetaSchedule. {_TUNE}",
}


def explain_foreign(head: bytes, text: str) -> str:
    """`head` is the start of the file, and `text` is that decoded."""
    if kind := identify_format(head, _BY_BYTES):
        return f"it is {kind}."
    known = (about for pattern, about in _BY_TEXT.items() if re.search(pattern, text))
    return next(known, f"it starts with {head[:24]!r}. {_NAME}.")
