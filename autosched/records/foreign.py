"""Naming the files that people give in the place of records."""

import re

_TUNE = "Its schedules have no meaning here, so tune afresh. Of TVM's logs, only those of auto_scheduler can be used."
_UNPACK = "Unpack it first."
_NAME = "Name a file that tuning wrote, or a new one."

_BY_BYTES = {
    rb"\x1f\x8b": f"it is compressed with gzip. {_UNPACK}",
    rb"BZh[1-9]|\xfd7zXZ|\x28\xb5\x2f\xfd": f"it is compressed with bzip2, xz or zstd. {_UNPACK}",
    rb"PK\x03\x04|(?s:.{257})ustar": f"it is a zip or tar archive. {_UNPACK}",
    rb"\x89autosched net": f"it is a saved network. {_NAME}",
    rb"autosched cost model": f"it is a saved cost model. {_NAME}",
    rb"\x08[\x01-\x1f][\x12\x3a]": f"it seems to be an ONNX model. {_NAME}",
    rb"version https://git-lfs": "it is a Git LFS pointer. Run `git lfs pull` in its repository.",
}
_BY_TEXT = {
    r'\{\s*"(?:input|i)"\s*:\s*\[\s*"|"code_hash"\s*:': f"it is a log of TVM's AutoTVM. {_TUNE}",
    r'(?m)^\[\d+,\s*\[\s*\[\s*\[|^\["-?\d+",\s*"[\w+/=]{40}': f"it is a database of TVM's MetaSchedule. {_TUNE}",
}


def explain_foreign(head: bytes, text: str) -> str:
    """`head` is the start of the file, and `text` is that decoded."""
    known = [about for pattern, about in _BY_BYTES.items() if re.match(pattern, head)]
    known += [about for pattern, about in _BY_TEXT.items() if re.search(pattern, text)]
    return known[0] if known else f"it starts with {head[:24]!r}. {_NAME}"
