"""With no key, only processes of one user on one host meet."""

import errno
import os
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest
import wire
from askrack.namespaces import Network, why_unavailable
from harness import (
    PATIENCE,
    Start,
    address_of,
    ask,
    assert_refused,
    deliver,
    finish,
    output,
    totals,
)
from users import ALICE, BOB, NOBODY, ROOT, as_user, ask_inside

TASK = ["--task", "payroll"]
ANY_PORT = ["--listen", "127.0.0.1:0"]
WAY_OUT = ["ASK_KEY_FILE", "--insecure"]
REFUSAL = bytes(4)

each_pair = pytest.mark.parametrize(
    ("owner", "stranger"), [(ALICE, BOB), (ALICE, ROOT), (ROOT, BOB)]
)


@contextmanager
def sockets_of(uid: int) -> Iterator[None]:
    os.seteuid(uid)
    try:
        yield
    finally:
        os.seteuid(ROOT)


@pytest.mark.usefixtures("public")
@each_pair
@pytest.mark.parametrize("flags", [[], ["--insecure"]], ids=["careful", "insecure"])
def test_another_user_cannot_supply_the_result(
    start: Start, owner: int, stranger: int, flags: list[str]
) -> None:
    receiver = start("recv", *ANY_PORT, *TASK, **as_user(owner))
    send = ["send", "--to", address_of(receiver), *TASK]
    assert_refused(ask(*send, *flags, data=b"a\t100\n", **as_user(stranger)), *WAY_OUT)
    assert output(ask(*send, data=b"a\t1\n", **as_user(owner))) == b""
    assert totals(finish(receiver)) == {b"a": 1}


@pytest.mark.usefixtures("public")
@each_pair
def test_another_user_cannot_list_the_tasks(start: Start, owner: int, stranger: int) -> None:
    top = ["top", "--once", "--switch", address_of(start("switch", *ANY_PORT, **as_user(owner)))]
    assert_refused(ask(*top, "--insecure", **as_user(stranger)), *WAY_OUT)
    assert output(ask(*top, **as_user(owner)))


@pytest.mark.usefixtures("public")
@each_pair
def test_another_user_who_listens_first_gets_nothing(
    start: Start, owner: int, stranger: int
) -> None:
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(PATIENCE)
        address = f"127.0.0.1:{server.getsockname()[1]}"
        sender = start("send", "--to", address, *TASK, **as_user(owner))
        with sockets_of(stranger):  # A socket belongs to whoever accepts it.
            stream = server.accept()[0]
        with stream:
            wire.Control(stream)
            assert wire.read_exactly(stream, len(REFUSAL)) == REFUSAL
            assert wire.read_to_end(stream) == b""
    assert_refused(finish(sender), f"belongs to user {stranger}", *WAY_OUT)


@pytest.mark.usefixtures("public")
def test_a_closed_socket_does_not_pass_for_roots(start: Start) -> None:
    """The kernel reports uid 0 for it, while its bytes still wait to be read."""
    receiver = start("recv", *ANY_PORT, *TASK)
    address = address_of(receiver)
    with sockets_of(BOB):
        stream = wire.connect(address)
    with stream:
        wire.read_exactly(stream, wire.GREETING_SIZE)
        deliver(receiver, signal.SIGSTOP)
        stream.sendall(wire.greeting() + wire.message(wire.JOIN, wire.join_fields(TASK[1])))
    receiver.send_signal(signal.SIGCONT)
    assert output(ask("send", "--to", address, *TASK, data=b"a\t1\n")) == b""
    assert totals(finish(receiver)) == {b"a": 1}


@pytest.mark.usefixtures("public")
@pytest.mark.parametrize("way", ["option", "variable", "key"])
def test_two_users_meet_if_both_say_so(start: Start, way: str) -> None:
    output(ask("keygen", "key"))
    Path("key").chmod(0o644)
    flags = {"option": ["--insecure"], "variable": [], "key": ["--key-file", "key"]}[way]
    env = {"ASK_INSECURE": str(int(way == "variable"))}
    receiver = start("recv", *ANY_PORT, *TASK, *flags, env=env, **as_user(ALICE))
    send = ["send", "--to", address_of(receiver), *TASK]
    assert_refused(ask(*send, data=b"a\t100\n", **as_user(BOB)), "ASK_KEY_FILE")
    assert output(ask(*send, *flags, data=b"a\t1\n", env=env, **as_user(BOB))) == b""
    assert totals(finish(receiver)) == {b"a": 1}


@pytest.mark.usefixtures("public")
def test_another_user_cannot_share_the_udp_port(start: Start) -> None:
    host, port = wire.split_address(address_of(start("recv", *ANY_PORT, *TASK, **as_user(ALICE))))
    with sockets_of(BOB), socket.socket(type=socket.SOCK_DGRAM) as rival:
        rival.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        rival.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        with pytest.raises(OSError, match="in use"):
            rival.bind((host, port))


@pytest.mark.usefixtures("public")
def test_nothing_listens_where_another_user_has_the_udp_port() -> None:
    with sockets_of(BOB):
        rival = socket.socket(type=socket.SOCK_DGRAM)
    with rival:
        rival.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        rival.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        rival.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{rival.getsockname()[1]}"
        assert_refused(ask("recv", "--listen", address, *TASK, **as_user(ALICE)), "in use")


@pytest.mark.usefixtures("public")
def test_unmapped_users_do_not_pass_for_one(start: Start) -> None:
    receiver = start("recv", *ANY_PORT, *TASK, "--insecure", **as_user(ALICE))
    send = ["send", "--to", address_of(receiver), *TASK]
    assert_refused(ask_inside(["unshare", "--user"], *send), "user namespace", *WAY_OUT)
    as_root_inside = ["unshare", "--user", "--map-root-user"]
    assert_refused(ask_inside(as_root_inside, *send), "belongs to user", *WAY_OUT)
    assert output(ask_inside(as_root_inside, *send, **as_user(ALICE))) == b""
    assert totals(finish(receiver)) == {b"a": 1}


@pytest.mark.usefixtures("public")
def test_nobody_is_a_user_like_any_other(start: Start) -> None:
    if Path("/proc/self/uid_map").read_text().split()[2] != str(2**32 - 1):
        pytest.skip("in this user namespace, nobody stands for all unmapped users")
    receiver = start("recv", *ANY_PORT, *TASK, **as_user(NOBODY))
    output(ask("send", "--to", address_of(receiver), *TASK, data=b"a\t1\n", **as_user(NOBODY)))
    assert totals(finish(receiver)) == {b"a": 1}


@pytest.fixture
def network() -> Iterator[Network]:
    if reason := why_unavailable():
        pytest.skip(reason)
    with Network() as made:
        yield made


@pytest.mark.parametrize("to", ["127.0.0.2", "[::1]", "[::ffff:127.0.0.1]", "its interface"])
def test_one_user_meets_at_any_address_of_the_host(start: Start, network: Network, to: str) -> None:
    host = network.add_host("host")
    to = host.address if to == "its interface" else to
    with host.entered():
        receiver = start("recv", "--listen", "[::]:0", *TASK, "--insecure")
        port = address_of(receiver).rpartition(":")[2]
        assert output(ask("send", "--to", f"{to}:{port}", *TASK, data=b"a\t1\n")) == b""
    assert totals(finish(receiver)) == {b"a": 1}


def test_another_host_needs_insecure_on_the_connecting_side(start: Start, network: Network) -> None:
    far, near = network.add_host("far"), network.add_host("near")
    with far.entered():
        receiver = start("recv", "--listen", f"{far.address}:0", *TASK, "--insecure")
    address = address_of(receiver)
    send = ["send", "--to", address, *TASK]
    with near.entered():
        assert_refused(ask(*send, data=b"a\t100\n"), "another host", *WAY_OUT)
        # Asked about the peer, the kernel now answers with this socket of our own.
        with socket.create_server(("", wire.split_address(address)[1])):
            assert_refused(ask(*send, data=b"a\t100\n"), "another host", *WAY_OUT)
        assert output(ask(*send, "--insecure", data=b"a\t1\n")) == b""
    assert totals(finish(receiver)) == {b"a": 1}


def test_a_system_that_does_not_name_the_owner_is_refused(
    start: Start, faulty: dict[str, str]
) -> None:
    receiver = start("recv", *ANY_PORT, *TASK)
    send = ["send", "--to", address_of(receiver), *TASK]
    env = faulty | {"FAULT_NETLINK": str(errno.EAFNOSUPPORT)}
    assert_refused(ask(*send, data=b"a\t100\n", env=env), "sock_diag", *WAY_OUT)
    assert output(ask(*send, "--insecure", data=b"a\t1\n", env=env)) == b""
    assert totals(finish(receiver)) == {b"a": 1}
