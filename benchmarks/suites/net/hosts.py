"""Two network namespaces joined by a cable, which stand in for two hosts. Needs root."""

import ctypes
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

INTERFACE = "cable"
_CLONE_NEWNET = 0x40000000


def obstacle() -> str | None:
    """Why there can be no hosts here."""
    if shutil.which("ip") is None:
        return "network namespaces need iproute2: sudo apt-get install iproute2"
    if subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode != 0:
        return "network namespaces need root"
    return None


def ip(host: str, command: str) -> None:
    subprocess.run(["ip", "-netns", host, *command.split()], check=True)


@contextmanager
def two_hosts(addresses: str = "192.0.2.{}/24") -> Iterator[list[str]]:
    """Yields their names. The first gets address 1 and the second address 2."""
    hosts = [f"sparsel-{os.urandom(4).hex()}" for _ in range(2)]
    with ExitStack() as cleanup:
        for host in hosts:
            subprocess.run(["ip", "netns", "add", host], check=True)
            cleanup.callback(subprocess.run, ["ip", "netns", "delete", host], check=True)
        ip(hosts[0], f"link add {INTERFACE} type veth peer name {INTERFACE} netns {hosts[1]}")
        at_once = "nodad" if ":" in addresses else ""
        for number, host in enumerate(hosts, 1):
            ip(host, f"address add {addresses.format(number)} dev {INTERFACE} {at_once}")
            ip(host, f"link set {INTERFACE} up")
            ip(host, "link set lo up")
        yield hosts


def enter(host: str) -> None:
    """Moves this thread, and those that it starts, to that host."""
    with open(f"/run/netns/{host}") as namespace:
        if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET) != 0:
            raise OSError(ctypes.get_errno(), f"cannot enter the network namespace {host}")
