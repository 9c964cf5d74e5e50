"""Opens a group whose ranks share only a torch.distributed store."""

import ipaddress
import json
import os
import secrets
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from torch._C._distributed_c10d import PrefixStore, Store, TCPStore

from .._group import Group
from .._native import Error, Status
from .._settings import GroupSettings

_T = TypeVar("_T")
_LONGEST_PAUSE, _SECONDS_TO_HEAR, _SECONDS_TO_CONNECT = 0.1, 5, 30


class _Meeting:
    """A store may hold the keys of an earlier or crashed attempt, so these are under a fresh name.

    Rank 0 gives that name in answer to a number that each rank has just drawn.
    """

    def __init__(self, store: Store, rank: int, ranks: int, timeout: float) -> None:
        self._store = PrefixStore("libask", store)
        self._rank, self._ranks, self._timeout = rank, ranks, timeout
        self._round = 0
        self.name = secrets.token_hex(16)
        if rank:
            self._store.set(f"question/{rank}", self.name)
            answer = f"answer/{self.name}"
            self._await(lambda: [] if self._store.check([answer]) else [0], timeout)
            self.name = self._store.get(answer).decode()

    def _await(self, find_absent: Callable[[], list[int]], seconds: float) -> None:
        began = time.monotonic()
        while absent := find_absent():
            waited = time.monotonic() - began
            if waited > seconds:
                who = ", ".join(f"rank {rank}" for rank in absent)
                raise Error(Status.TIMEOUT, f"timed out after {seconds:g} s: {who} did not join")
            time.sleep(min(0.001 + waited / 10, _LONGEST_PAUSE))

    def _answer(self, rank: int) -> None:
        if self._store.check([f"question/{rank}"]):
            self._store.set(f"answer/{self._store.get(f'question/{rank}').decode()}", self.name)

    def _exchange(self, value: object, seconds: float) -> list[Any]:
        self._round += 1
        keys = [f"{self.name}/{self._round}/{rank}" for rank in range(self._ranks)]
        self._store.set(keys[self._rank], json.dumps(value))
        absent = list(range(self._ranks))

        def find_absent() -> list[int]:
            absent[:] = [rank for rank in absent if not self._store.check([keys[rank]])]
            if (self._rank, self._round) == (0, 1):
                for rank in absent:
                    self._answer(rank)
            return absent

        self._await(find_absent, seconds)
        return [json.loads(each) for each in self._store.multi_get(keys)]

    def all_do(self, step: Callable[[], _T]) -> list[_T]:
        """Gives every rank's result, or raises one's error in all."""
        own_error = None
        try:
            outcome: dict[str, Any] = {"result": step()}
        except Exception as error:
            own_error = error
            status = error.status if isinstance(error, Error) else Status.USAGE
            outcome = {"status": status, "error": str(error)}
        outcomes = self._exchange(outcome, self._timeout)
        for rank, each in enumerate(outcomes):
            if "error" in each:
                # The store may end with this process, so the others must read the error first.
                with suppress(RuntimeError):
                    self._exchange(None, _SECONDS_TO_HEAR)
                message = f"rank {rank} cannot open the group: {each['error']}"
                raise Error(each["status"], message) from own_error
        return [each["result"] for each in outcomes]


def _network() -> str:
    """The same for processes that share a loopback."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    return f"{boot} {Path('/proc/self/ns/net').stat().st_ino}"


def _address_toward(host: str) -> str | None:
    """This host's, unless it is a loopback's. Connecting a UDP socket sends nothing."""
    with suppress(OSError):
        for family, kind, _, _, target in socket.getaddrinfo(host, 1, type=socket.SOCK_DGRAM):
            with suppress(OSError), socket.socket(family, kind) as probe:
                probe.connect(target)
                address = ipaddress.ip_address(probe.getsockname()[0])
                if not address.is_loopback and not address.is_link_local:
                    return str(address)
    return None


def _own_address(store: Store) -> str | None:
    if given := os.environ.get("ASK_HOST"):
        return given
    while isinstance(store, PrefixStore):
        store = store.underlying_store
    host = store.host if isinstance(store, TCPStore) else socket.gethostname()
    return _address_toward(host)


def _reachable_root(addresses: list[str | None]) -> str:
    """The store's host often knows it by a loopback address, and then asks the way to a peer."""
    found = (_address_toward(address) for address in addresses if address)
    host = os.environ.get("ASK_HOST") or next(filter(None, found), None)
    if not host:
        raise ValueError("it knows no address of its own that other hosts reach: set ASK_HOST")
    return f"[{host}]:0" if ":" in host else f"{host}:0"


def open_group(store: Store, rank: int, ranks: int, given: GroupSettings) -> Group:
    """Returns once all ranks are connected. `given` must have a timeout."""
    settings, timeout = given.copy(), given["timeout"] or 0
    meeting = _Meeting(store, rank, ranks, timeout)
    settings["name"] = f"{given.get('name') or 'torch'}-{meeting.name}"
    # By now the ranks are all there, so a long wait could only hide a wrong address.
    settings.setdefault("join_timeout", min(timeout, _SECONDS_TO_CONNECT))
    has_switch = not given.get("root") and bool(given.get("switch") or os.environ.get("ASK_SWITCH"))
    networks, switches = zip(*meeting.all_do(lambda: (_network(), has_switch)), strict=True)
    opened: list[Group] = []

    def host(addresses: list[str | None] | None) -> tuple[str, str] | None:
        if rank:
            return None
        if any(switches):
            raise ValueError(f"it has no ASK_SWITCH, and rank {switches.index(True)} has")
        if not given.get("root"):
            settings["root"] = _reachable_root(addresses) if addresses else "127.0.0.1:0"
        settings["secret"] = secret = secrets.token_bytes(32)
        opened.append(Group(rank, ranks, **settings))
        return opened[0].info().address, secret.hex()

    def join() -> None:
        if has_switch != switches[0]:
            raise ValueError("it has no ASK_SWITCH, and rank 0 has")
        if not opened:
            opened.append(Group(rank, ranks, **settings))

    try:
        if not switches[0]:
            is_spread = len(set(networks)) > 1
            addresses = meeting.all_do(lambda: _own_address(store)) if is_spread else None
            if offer := meeting.all_do(lambda: host(addresses))[0]:
                settings["root"], settings["secret"] = offer[0], bytes.fromhex(offer[1])
        meeting.all_do(join)
        opened[0].barrier()
    except BaseException as error:
        for group in opened:
            group.cancel(str(error))
            group.close()
        raise
    return opened[0]
