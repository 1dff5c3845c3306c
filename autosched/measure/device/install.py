"""Finding a folder on the device in which programs run, and starting the agent there."""

import os
import shlex
import uuid
from typing import NamedTuple

from autosched.errors import AutoschedError
from autosched.measure.device import programs
from autosched.measure.device.address import Device, DeviceError
from autosched.measure.device.shell import Shell
from autosched.target.triple import arch_of, normalise_triple

_FOLDERS = ('"$TMPDIR"', "/data/local/tmp", "/tmp", "/var/tmp", '"$HOME"', "/dev/shm")
_SYSTEM = (
    "if [ -e /system/bin/linker64 ]; then echo android; elif [ -e /etc/alpine-release ]; then echo musl; "
    "else uname -s; fi"
)


class Installation(NamedTuple):
    folder: str
    triple: str


def find_folder(shell: Shell, device: Device) -> Installation:
    """The shell removes the folder when it ends."""
    triple = _triple(shell, device)
    # A launcher may be an emulator.
    arches = sorted(programs.ARCHES, key=lambda arch: arch != arch_of(triple))[: 2 if device.launcher else 1]
    shell.ask("""trap '[ -z "$own" ] || rm -rf "$own"' EXIT; trap exit HUP PIPE TERM; own=; umask 077""")
    failures = []
    for parent in _FOLDERS if device.remote_dir is None else [_quoted(device.remote_dir)]:
        if device.remote_dir is None and not shell.ask(f"[ -d {parent} ]")[0]:
            continue
        name = f"autosched-{uuid.uuid4().hex[:12]}"
        made, words = shell.ask(
            f'mkdir -p {parent} && base=$(CDPATH= cd {parent} && pwd) && mkdir "$base/{name}" && own="$base/{name}" '
            '&& printf %s "$own"'
        )
        if not made:
            failures.append(words)
            continue
        for arch in arches:
            octal = "".join(f"\\{byte:03o}" for byte in programs.probe(arch))
            run = f'{shlex.join(device.launcher)} "$own/probe"'
            ran, reason = shell.ask(f'printf \'{octal}\' > "$own/probe" && chmod 700 "$own/probe" && {run}')
            if ran:
                return Installation(words, arch + triple.removeprefix(arch_of(triple)))
            failures.append(reason or f"a program in {words} failed")
        shell.ask('rm -rf "$own"; own=')
    where = "any of the usual folders" if device.remote_dir is None else f"remote_dir={device.remote_dir!r}"
    raise DeviceError(
        f"{device.address} cannot run a program from {where}. It says:\n  " + "\n  ".join(failures) + "\n"
        "Set remote_dir (--remote-dir) to a folder that can be written and is not mounted noexec"
        f"{', and check the launcher' * bool(device.launcher)}."
    )


def start_agent(shell: Shell, device: Device, installation: Installation, silence_s: int) -> None:
    """The shell ends with this one line, whatever happens, and so never takes the program's bytes for commands."""
    agent = programs.agent(arch_of(installation.triple))
    line = (
        f'echo {shell.marker}; head -c {len(agent)} > "$own/agent" && chmod 700 "$own/agent" && '
        f'exec {shlex.join(device.launcher)} "$own/agent" "$own" {shell.marker} {silence_s}; exit 1\n'
    )
    shell.send(os.fsencode(line))
    shell.until_marker()
    shell.send(agent)
    shell.until_marker()


def _triple(shell: Shell, device: Device) -> str:
    (_, machine), (_, system) = shell.ask("uname -m"), shell.ask(_SYSTEM)
    if system in ("Linux", "android", "musl"):
        try:
            return normalise_triple(f"{machine}-{system}")
        except AutoschedError:
            pass
    raise DeviceError(
        f"{device.address} is {machine} with {system}. A device must have 64-bit ARM or x86-64, with Linux or Android. "
        "On other systems, run `autosched worker`."
    )


def _quoted(folder: str) -> str:
    if folder == "~" or folder.startswith("~/"):
        return '"$HOME"' + shlex.quote(folder[1:])
    return shlex.quote(folder if folder.startswith("/") else f"./{folder}")
