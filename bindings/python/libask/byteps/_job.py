"""A job as BytePS's variables describe it, and where its processes meet."""

import ipaddress
import os
from collections.abc import Iterator
from contextlib import contextmanager

from .._group import Group
from .._native import Error, Status
from .._settings import GroupSettings

ROLES = ("worker", "server", "scheduler")
# Where the ranks of a job with no scheduler meet, and with what key. bpslaunch sets them.
MEETING_VARIABLE, KEY_VARIABLE = "ASK_BYTEPS_MEETING", "ASK_BYTEPS_KEY_FILE"
# Rank 0 cancels the lifeline with one of these. Closing it would wait for a scheduler that is dead.
SUSPENDED, FINISHED = "the job is suspended", "the job has finished"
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


def resize(hosts: int, servers: int) -> None:
    """Scripts may read these, since BytePS sets them. A job that shrinks keeps its scheduler."""
    if has_scheduler():
        os.environ["BYTEPS_FORCE_DISTRIBUTED"] = "1"
    os.environ.update(DMLC_NUM_WORKER=str(hosts), DMLC_NUM_SERVER=str(servers))


def is_insecure() -> bool:
    return any(number(name, 0, below=2) for name in ("ASK_BYTEPS_INSECURE", "ASK_INSECURE"))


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


def group_settings(name: str) -> GroupSettings:
    """The run is not a launcher's, since each role or host may have been launched on its own."""
    run = f"byteps {os.environ.get('ASK_RUN', '')}".strip()
    settings: GroupSettings = {"name": f"byteps {name}", "run": run, "insecure": is_insecure()}
    if not os.environ.get("ASK_TIMEOUT"):
        settings["timeout"] = _DEFAULT_TIMEOUT
    return settings


def meeting_backend() -> str | None:
    """ASK_BACKEND is about the switch that does the sums."""
    return "auto" if os.environ.get("ASK_SWITCH") else None


def at_scheduler(name: str, address: str | None = None) -> GroupSettings:
    """For a group that does no sums."""
    settings = group_settings(name)
    settings.update({"switch": address or scheduler_address(), "backend": "auto"})
    return settings


def meeting_place(ranks: int) -> GroupSettings:
    """Of the workers. It is the job's own, unlike ASK_SWITCH."""
    settings = group_settings("workers")
    settings["backend"] = meeting_backend()
    if has_scheduler():
        settings["switch"] = scheduler_address()
    elif launchers := os.environ.get(MEETING_VARIABLE):
        settings.update({"switch": launchers, "key_file": os.environ[KEY_VARIABLE], "unique": True})
    elif ranks > 1:
        settings["root"] = f"127.0.0.1:{root_port()}"
    else:
        settings["switch"] = ""
    return settings


def open_lifeline(own_switch: str | None = None) -> Group:
    """A group whose end tells the scheduler of the job's. The scheduler gives its switch's address
    and is rank 1, and the job's rank 0 is the other."""
    return Group(1 if own_switch else 0, 2, **at_scheduler("scheduler", own_switch))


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
