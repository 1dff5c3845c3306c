"""Which device is meant, and the command that gives a shell on it."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from autosched.errors import ArgumentError
from autosched.process.failures import StartFailed

_SSH = re.compile(
    r"ssh://(?:(?P<user>\w[\w.@-]*)@)?(?:(?P<host>\w[\w.-]*)|\[(?P<ipv6>[0-9a-fA-F:][\w:.%]*)\])(?::(?P<port>[0-9]{1,5}))?/?"
)
_ADB = re.compile(r"adb://(?P<serial>[\w\[][^\s]*)?")
_SSH_OPTIONS = (
    "IgnoreUnknown=*",  # An older ssh lacks some of these.
    # No prompt may wait for a person, and a dead link must show within seconds.
    *("BatchMode=yes", "ConnectTimeout=10", "ServerAliveInterval=5", "ServerAliveCountMax=3"),
    # What a host's configuration sets up for a person's session would replace the shell or take its streams,
    *("RemoteCommand=none", "SessionType=default", "StdinNull=no", "ForkAfterAuthentication=no"),
    # or clash with that session.
    *("PermitLocalCommand=no", "ClearAllForwardings=yes", "ControlMaster=no"),
)
_MOST_WORDS = 200


class DeviceError(StartFailed):
    """The device cannot be reached or used. Its own words are in the message."""


@dataclass(frozen=True, slots=True)
class Device:
    address: str
    shell: tuple[str, ...]
    place: str
    """Equal for two addresses of one machine, as far as can be told."""
    remote_dir: str | None
    launcher: tuple[str, ...]

    @staticmethod
    def of(address: object, remote_dir: object, launcher: object) -> Device:
        if remote_dir is not None and not (_is_word(remote_dir) and remote_dir):
            raise ArgumentError(f"remote_dir must be the name of a folder on the device, not {remote_dir!r}.")
        words = () if launcher is None else launcher
        if isinstance(words, str) or not isinstance(words, Sequence) or not all(map(_is_word, words[:_MOST_WORDS])):
            raise ArgumentError(f'launcher must be a list of words, such as ["taskset", "f0"], not {launcher!r}.')
        assert remote_dir is None or isinstance(remote_dir, str)
        return Device(str(address), *_shell(address), remote_dir, tuple(words))


def _is_word(value: object) -> bool:
    return isinstance(value, str) and not re.search("[\0\n]", value)


def _shell(address: object) -> tuple[tuple[str, ...], str]:
    """The remote command is only `sh`, which means the same in every login shell."""
    if address == "local":
        if sys.platform != "linux":
            raise ArgumentError('The device "local" must run Linux. Use LocalRunner on this system.')
        return ("sh",), "local"
    if isinstance(address, str) and (ssh := _SSH.fullmatch(address)) and 0 < int(ssh["port"] or 22) < 65536:
        options = [word for option in _SSH_OPTIONS for word in ("-o", option)]
        options += [word for flag, name in (("-l", "user"), ("-p", "port")) if ssh[name] for word in (flag, ssh[name])]
        host = ssh["host"] or ssh["ipv6"]
        return ("ssh", "-T", *options, host, "sh"), f"{host}:{ssh['port'] or 22}"
    if isinstance(address, str) and (adb := _ADB.fullmatch(address)):
        if sys.platform == "win32":
            raise ArgumentError("On Windows, adb may alter binary data in a shell. Use it from WSL, Linux or macOS.")
        return ("adb", *(("-s", adb["serial"]) if adb["serial"] else ()), "shell", "-T", "sh"), address
    raise ArgumentError(f'A device is "ssh://user@host:port", "adb://serial" or "local", not {address!r}.')
