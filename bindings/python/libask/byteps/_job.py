"""A job as BytePS's variables describe it, and where its processes meet."""

import ipaddress
import os
from collections.abc import Iterator
from contextlib import contextmanager

from .._group import Group
from .._native import Error, Status
from .._settings import GroupSettings

ROLES = ("worker", "server", "scheduler")
JOB_VARIABLE = "ASK_BYTEPS_JOB"
# BytePS waits for ever, so scripts expect others to wait while one rank saves or evaluates.
_DEFAULT_TIMEOUT = 600.0


def number(name: str, default: int | None = None, *, least: int = 0, below: int = 2**32) -> int:
    text = os.environ.get(name, "").strip()
    if not text:
        if default is None:
            raise ValueError(f"{name} is not set")
        return default
    if not text.isdecimal() or not least <= int(text) < below:
        raise ValueError(f"{name} is {text!r}, and must be a number from {least} to {below - 1}")
    return int(text)


def role() -> str:
    return (os.environ.get("DMLC_ROLE") or "worker").lower()


def hosts() -> int:
    return number("DMLC_NUM_WORKER", 1, least=1)


def has_scheduler() -> bool:
    return hosts() > 1 or bool(number("BYTEPS_FORCE_DISTRIBUTED", 0))


def is_insecure() -> bool:
    return bool(number("ASK_BYTEPS_INSECURE", 0, below=2))


def root_port() -> int:
    return number("DMLC_PS_ROOT_PORT", least=1, below=2**16)


def _is_loopback(host: str) -> bool:
    """Other names do not count, since a host may know its own by a loopback address."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def scheduler_address(*, to_listen: bool = False) -> str:
    host = os.environ.get("DMLC_PS_ROOT_URI", "").strip("[]")
    if not host:
        raise ValueError("DMLC_PS_ROOT_URI is not set")
    if not _is_loopback(host):
        if not os.environ.get("ASK_KEY_FILE") and not is_insecure():
            raise ValueError(
                f"the scheduler at {host} is beyond loopback, so the job needs a secret: set "
                "ASK_KEY_FILE to a copy of one key on every host, or set ASK_BYTEPS_INSECURE=1"
            )
        if to_listen:  # The name may be a service's, and no address of this host.
            host = "::" if ":" in host else "0.0.0.0"
    return f"[{host}]:{root_port()}" if ":" in host else f"{host}:{root_port()}"


def patience() -> GroupSettings:
    return {} if os.environ.get("ASK_TIMEOUT") else {"timeout": _DEFAULT_TIMEOUT}


def _at(switch: str, name: str) -> GroupSettings:
    settings = patience()
    settings.update({"switch": switch, "name": name})
    return settings


def at_scheduler(name: str) -> GroupSettings:
    return _at(scheduler_address(), f"byteps {name}")


def meeting_place(ranks: int) -> GroupSettings:
    """Of the workers. At a switch that others may use too, the name keeps the jobs apart."""
    switch = os.environ.get("ASK_SWITCH")
    if has_scheduler():
        return _at(switch, f"byteps {scheduler_address()}") if switch else at_scheduler("workers")
    if switch:
        job = os.environ.get(JOB_VARIABLE) or (os.urandom(8).hex() if ranks == 1 else root_port())
        return _at(switch, f"byteps {job}")
    settings = patience()
    if ranks > 1:
        settings["root"] = f"127.0.0.1:{root_port()}"
    return settings


def open_lifeline(own_switch: str | None = None) -> Group:
    """A group whose end tells the scheduler of the job's. The scheduler gives its switch's address
    and is rank 1, and the job's rank 0 is the other."""
    switch = own_switch or scheduler_address()
    return Group(1 if own_switch else 0, 2, **_at(switch, "byteps scheduler"))


@contextmanager
def explaining_absence() -> Iterator[None]:
    """Adds BytePS's likely causes to an error of joining."""
    try:
        yield
    except Error as error:
        if "never joined" in str(error):
            hint = "is each worker running, with DMLC_ROLE=worker and its own DMLC_WORKER_ID?"
        elif error.status in (Status.SWITCH, Status.TIMEOUT, Status.PEER) and "cannot" in str(
            error
        ):
            holder = "a process with DMLC_ROLE=scheduler" if has_scheduler() else "rank 0"
            hint = f"is {holder} running, and did it find DMLC_PS_ROOT_PORT free?"
        else:
            raise
        raise Error(error.status, f"{error} ({hint})") from None
