"""Opens a group whose ranks share only a torch.distributed store."""

import ipaddress
import json
import os
import secrets
import socket
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from torch._C._distributed_c10d import PrefixStore, Store, TCPStore

from .._group import Group
from .._named_switch import named_switch, should_use_switch
from .._native import Error, Status
from .._reasons import reason_for
from .._settings import GroupSettings, in_seconds

_T = TypeVar("_T")
_LONGEST_PAUSE, _SECONDS_TO_HEAR, _SECONDS_TO_CONNECT = 0.1, 5, 30


class Meeting:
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

    def fresh_store(self) -> Store:
        return PrefixStore(self.name, self._store)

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


def _reachable_address(rank: int, addresses: list[str | None], switch: str | None) -> str | None:
    """The store's host often knows it by a loopback address, and then asks the way to a peer."""
    others = [*addresses, switch and switch.rpartition(":")[0].strip("[]")]
    return addresses[rank] or next(filter(None, map(_address_toward, filter(None, others))), None)


def _root_at(host: str | None) -> str:
    if not host:
        raise ValueError("it knows no address of its own that other hosts reach: set ASK_HOST")
    return f"[{host}]:0" if ":" in host else f"{host}:0"


class _Situation(NamedTuple):
    network: str
    user: str
    has_switch: bool
    has_key: bool


def _situation(settings: GroupSettings) -> _Situation:
    user = f"{os.geteuid()} {Path('/proc/self/ns/user').stat().st_ino}"
    key = settings.get("secret") or settings.get("key_file") or os.environ.get("ASK_KEY_FILE")
    return _Situation(_network(), user, bool(named_switch(settings)), bool(key))


def _check_all_or_none(has: list[bool], what: str) -> None:
    if any(has) and not all(has):
        lacking, having = has.index(False), has.index(True)
        raise Error(Status.USAGE, f"rank {lacking} has no {what}, and rank {having} has")


class Opened(NamedTuple):
    group: Group
    meeting: Meeting
    address: str | None  # At which the other ranks reach this one.
    expects_secrecy: bool  # The user gave a key, and the ranks are on several hosts.


def open_group(
    store: Store, rank: int, ranks: int, default_timeout: timedelta, options: Mapping[str, Any]
) -> Opened:
    """Returns once all ranks are connected."""
    given: Any = {name: value for name, value in options.items() if name != "fixed_point"}
    timeout = given["timeout"] = in_seconds("timeout", given.get("timeout") or default_timeout)
    settings: GroupSettings = given.copy()
    meeting = Meeting(store, rank, ranks, timeout)
    # A launcher's id would be the same for a job's subgroups, and for its restarts.
    run = "-".join(filter(None, [given.get("run") or os.environ.get("ASK_RUN"), meeting.name]))
    settings.update({"name": given.get("name") or "torch", "run": run, "unique": True})
    # By now the ranks are all there, so a long wait could only hide a wrong address.
    settings.setdefault("join_timeout", min(timeout, _SECONDS_TO_CONNECT))
    everyones = [_Situation(*each) for each in meeting.all_do(lambda: _situation(given))]
    address: str | None = "127.0.0.1"
    if is_spread := len({each.network for each in everyones}) > 1:
        addresses = meeting.all_do(lambda: _own_address(store))
        address = _reachable_address(rank, addresses, named_switch(given))
    opened: list[Group] = []

    def choose_switch() -> bool:
        _check_all_or_none([each.has_switch for each in everyones], "ASK_SWITCH")
        _check_all_or_none([each.has_key for each in everyones], "ASK_KEY_FILE")
        return not rank and everyones[0].has_switch and should_use_switch(settings)

    def host() -> tuple[str, str | None] | None:
        if rank:
            return None
        if not given.get("root"):
            settings["root"] = _root_at(address)
        # Others may be able to read the store, so it carries a secret only where one is lacking.
        are_apart = given.get("root") or len({(each.network, each.user) for each in everyones}) > 1
        secret = secrets.token_hex(32) if are_apart and not everyones[0].has_key else None
        if secret:
            settings["secret"] = secret.encode()
        opened.append(Group(rank, ranks, **settings))
        return opened[0].info().address, secret

    def join() -> None:
        if not opened:
            opened.append(Group(rank, ranks, **settings))

    try:
        if not meeting.all_do(choose_switch)[0] and (offer := meeting.all_do(host)[0]):
            settings["root"], secret = offer
            if secret:
                settings["secret"] = secret.encode()
        meeting.all_do(join)
        opened[0].barrier()
    except BaseException as error:
        for group in opened:
            group.cancel(reason_for(error))
            group.close()
        raise
    return Opened(opened[0], meeting, address, is_spread and everyones[0].has_key)
