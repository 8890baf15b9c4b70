"""Whether a connection from this machine was made by the account that runs the server."""

import ipaddress
import os
import struct
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from cachetools import LRUCache

End = tuple[str, int]  # an address and a port

_ROOT = 0  # it can read the credentials anyway, and WSL's relay from Windows runs as it
_known: LRUCache = LRUCache(256)
_lock = threading.Lock()


def is_own_connection(client: End, server: End) -> bool:
    """The server gives all of a connection's requests the same `client` object, so each is looked up once."""
    with _lock:
        if _known.get(id(client)) is client:
            return True
    ends = _plain(*client), _plain(*server)
    is_own = (_in_kernel_table if psutil.LINUX else _in_all_connections if psutil.WINDOWS else _in_own_processes)(ends)
    if is_own:
        with _lock:
            _known[id(client)] = client
    return is_own


def _in_kernel_table(ends: tuple[End, End]) -> bool:
    """Linux hides the sockets of sshd and of some browsers even from their own account, but not whose they are."""
    ports = [f":{port:04X}" for _, port in ends]
    for table in filter(Path.exists, (Path("/proc/net/tcp"), Path("/proc/net/tcp6"))):
        for line in table.read_text("ascii").splitlines():
            if all(port in line for port in ports):
                _, near, far, _, _, _, _, owner, _, inode, *_ = line.split()
                if (_listed(near), _listed(far)) == ends and inode != "0":  # a closed socket is shown as root's
                    return int(owner) in (os.geteuid(), _ROOT)
    return False


def _in_all_connections(ends: tuple[End, End]) -> bool:
    """Windows has one table for everybody, and would read it all again for each process that was asked about."""
    for connection in psutil.net_connections("tcp"):
        if connection.pid and _joins(connection, ends):
            with suppress(psutil.Error):
                return psutil.Process(connection.pid).username() == psutil.Process().username()
    return False


def _in_own_processes(ends: tuple[End, End]) -> bool:
    """macOS shows the whole table to root alone."""
    account = psutil.Process().username()
    for process in psutil.process_iter(["username"]):
        with suppress(psutil.Error):
            sockets = process.net_connections("tcp") if process.info["username"] == account else []
            if any(_joins(each, ends) for each in sockets):
                return True
    return False


def _joins(connection: Any, ends: tuple[End, End]) -> bool:
    return bool(connection.raddr) and (_plain(*connection.laddr), _plain(*connection.raddr)) == ends


def _listed(end: str) -> End:
    """The kernel prints an address as 32-bit words, each in the machine's own byte order."""
    address, port = end.split(":")
    words = (struct.pack("=I", int(address[start : start + 8], 16)) for start in range(0, len(address), 8))
    return _plain(b"".join(words), int(port, 16))


def _plain(address: str | bytes, port: int) -> End:
    parsed = ipaddress.ip_address(address)
    return str(getattr(parsed, "ipv4_mapped", None) or parsed), port
