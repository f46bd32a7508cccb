import socket

import pytest

from benchmarks.harness.ports import reserve_port


class Owner:
    pass


def test_a_reserved_port_is_never_picked_again():
    owner = Owner()
    reserved = {reserve_port(owner) for _ in range(200)}
    assert len(reserved) == 200
    for _ in range(2000):
        with socket.create_server(("127.0.0.1", 0)) as other:
            assert other.getsockname()[1] not in reserved


def test_a_server_can_restart_on_it_and_is_unreachable_in_between():
    owner = Owner()
    address = "127.0.0.1", reserve_port(owner)
    for _ in range(2):
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(address)
        with socket.create_server(address), socket.create_connection(address) as client:
            assert client.getpeername() == address


def test_it_is_released_with_its_owner():
    owner = Owner()
    address = "127.0.0.1", reserve_port(owner)
    with socket.socket() as exclusive:
        with pytest.raises(OSError, match="in use"):
            exclusive.bind(address)
        del owner
        exclusive.bind(address)
