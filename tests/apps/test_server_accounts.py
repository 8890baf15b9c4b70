"""Whose a connection is, on sockets of the test's own."""

import socket
from types import SimpleNamespace

import psutil
import pytest
from archived import socket_of_another_account

from calipers.apps.pacs.accounts import is_own_connection


def as_on(monkeypatch, system):
    """Linux can be asked in each system's way."""
    if psutil.LINUX:
        names = {name: name == system for name in ("LINUX", "WINDOWS")}
        monkeypatch.setattr("calipers.apps.pacs.accounts.psutil", SimpleNamespace(**vars(psutil) | names))


@pytest.mark.parametrize("system", ["LINUX", "WINDOWS", "MACOS"] if psutil.LINUX else ["its own"])
@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_a_connection_is_ours_only_while_we_hold_it(monkeypatch, host, system):
    as_on(monkeypatch, system)
    try:
        listener = socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError:
        pytest.skip("this machine has no such address")
    server = listener.getsockname()[:2]
    with listener, socket.create_connection(server) as connection:
        port = connection.getsockname()[1]
        assert is_own_connection((host, port), server)
        assert not is_own_connection(("127.0.0.2", port), server)
        connection.close()
        assert not is_own_connection((host, port), server)


def test_another_accounts_connection_is_not_ours():
    with socket.create_server(("127.0.0.1", 0)) as listener, socket_of_another_account() as connection:
        connection.connect(listener.getsockname())
        assert not is_own_connection(connection.getsockname(), listener.getsockname())
