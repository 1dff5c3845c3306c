"""What the flags for devices and fleets describe."""

import os
import ssl
from argparse import Namespace
from typing import Any

from autosched.errors import ArgumentError
from autosched.measure.device.runner import DeviceRunner
from autosched.measure.fleet.runner import RPCRunner
from autosched.measure.fleet.tracker import check_installed
from autosched.measure.runner import LocalRunner


def runner_of(options: Namespace, timeout: float = 10) -> LocalRunner | DeviceRunner | RPCRunner:
    if options.device and options.tracker:
        raise ArgumentError("Give --device or --tracker, not both. A fleet's device is named to `autosched worker`.")
    if (options.tracker is None) != (options.key is None) or (options.tls and not options.tracker):
        raise ArgumentError("--tracker and --key go together, and --tls only with them.")
    own = own_runner(options, timeout)
    if options.tracker:
        host, port = options.tracker
        return RPCRunner(options.key, host, port, timeout=timeout, security=security_of(options))
    return own


def own_runner(options: Namespace, timeout: float = 10) -> LocalRunner | DeviceRunner:
    if options.device is not None:
        return DeviceRunner(options.device, remote_dir=options.remote_dir, launcher=options.launcher, timeout=timeout)
    if options.remote_dir or options.launcher:
        raise ArgumentError("--remote-dir and --launcher need --device.")
    return LocalRunner(timeout)


def security_of(options: Namespace) -> Any:
    if options.tls is None:
        return None
    check_installed()
    from distributed import Security

    authority, certificate, key = map(os.path.abspath, options.tls)
    try:
        ssl.create_default_context(cafile=authority).load_cert_chain(certificate, key)
    except OSError as error:
        raise ArgumentError(f"--tls needs an authority's certificate, one of our own and its key: {error}") from error
    roles = ("client", "scheduler", "worker")
    files = {f"tls_{role}_{kind}": file for role in roles for kind, file in (("cert", certificate), ("key", key))}
    return Security(require_encryption=True, tls_ca_file=authority, **files)
