"""Whose a connection is, on sockets of the test's own."""

import socket

import psutil
import pytest
from archived import socket_of_another_account

from calipers.apps.pacs.accounts import is_own_connection


@pytest.mark.parametrize("by_kernel_table", [True, False] if psutil.LINUX else [False])
@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_a_connection_is_ours_only_while_we_hold_it(monkeypatch, host, by_kernel_table):
    monkeypatch.setattr("calipers.apps.pacs.accounts.psutil.LINUX", by_kernel_table)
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
