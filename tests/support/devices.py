"""Devices on this machine: behind a real `sshd`, a stand-in for `adb`, and an emulator."""

import contextlib
import getpass
import importlib.util
import os
import platform
import shlex
import shutil
import socket
import subprocess
import sys

import numpy as np
import psutil
import pytest

from autosched.runtime.native.linker import Linker
from support.children import eventually

ANDROID = "llvm -mtriple=arm64-linux-android"
QEMU = ["qemu-aarch64"]
SSHD = shutil.which("sshd", path=f"{os.environ.get('PATH', '')}:/usr/sbin")

needs_linker = pytest.mark.skipif(not importlib.util.find_spec("ziglang"), reason="needs the ziglang package")
needs_dask = pytest.mark.skipif(not importlib.util.find_spec("distributed"), reason="needs Dask's distributed")
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="a device runs Linux")
needs_qemu = pytest.mark.skipif(
    not shutil.which(QEMU[0]) or platform.machine() != "x86_64", reason="needs qemu-user on x86-64"
)
needs_sshd = pytest.mark.skipif(not (SSHD and shutil.which("ssh")), reason="needs OpenSSH's server and client")

# As documented: `-s` picks a device, `shell -T` passes bytes both ways unchanged and gives the command's status, and
# the words of a command are joined by spaces. Android has /data/local/tmp in place of /tmp.
ADB = """#!/bin/sh
if [ "$1" = -s ]; then
    [ "$2" = emulator-5554 ] || { echo "adb: device '$2' not found" >&2; exit 1; }
    shift 2
fi
[ "$1 $2" = "shell -T" ] || { echo "adb: unknown command $1" >&2; exit 1; }
shift 2
echo '* daemon started successfully' >&2
exec env -i PATH=/usr/bin:/bin TMPDIR="$(dirname "$0")" sh -c "$*"
"""


def put_on_path(folder, name, text):
    """Gives the new PATH."""
    (folder / name).write_text(text)
    (folder / name).chmod(0o755)
    return f"{folder}{os.pathsep}{os.environ['PATH']}"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextlib.contextmanager
def ssh_server(folder, command=None, client=""):
    """The address, a PATH whose `ssh` knows the keys, and the server's process.

    `command` replaces the user's, and `client` is the configuration of `ssh`.
    """
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    port = free_port()
    settings = [f"ListenAddress 127.0.0.1:{port}", f'HostKey "{folder}/host"', "PidFile none", "UsePAM no"]
    settings += [f'AuthorizedKeysFile "{folder}/user.pub"', "StrictModes no", "PasswordAuthentication no"]
    (folder / "config").write_text("\n".join(settings + [f"ForceCommand {command}"] * bool(command)) + "\n")
    (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    (folder / "client").write_text(f'IdentityFile "{folder}/user"\nUserKnownHostsFile "{folder}/known"\n{client}\n')
    ssh = [shutil.which("ssh"), "-F", str(folder / "client")]
    path = put_on_path(folder, "ssh", f'#!/bin/sh\nexec {shlex.join(ssh)} "$@"\n')

    def listens():
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", port))

    with subprocess.Popen([SSHD, "-D", "-f", folder / "config"]) as server:
        try:
            assert eventually(listens), "sshd did not start"
            yield f"ssh://{getpass.getuser()}@127.0.0.1:{port}", path, psutil.Process(server.pid)
        finally:
            server.kill()


def run_example(folder, net, feed, triple, launcher=(), name="network", threads=2):
    """Builds the exported example against the static library. Gives its outputs, and the seconds that it reports."""
    program = folder / "example"
    if not program.exists():
        Linker(triple, folder).cc("-s", "example.c", f"lib{name}.a", "-lpthread", "-lm", "-o", program)
    files = [folder / f"tensor{n}" for n in range(len(net.inputs) + len(net.outputs))]
    for file, each in zip(files, net.inputs):
        feed[each.name].tofile(file)
    command = [*launcher, program, folder / f"{name}.weights", str(threads), *files]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    outputs = [np.fromfile(file, each.dtype).reshape(each.shape) for file, each in zip(files[len(feed) :], net.outputs)]
    return outputs, float(done.stdout.split()[0]) / 1e3
