"""The scheduler hosts the switch. A server has no work, and only lives as long as the job."""

import os
import select
import socket
import sys
import time
from contextlib import suppress

from .. import _native
from .._group import Group
from .._native import Error, Status
from .._switch import Switch
from . import _job

_SECONDS_TO_SPREAD_AN_ERROR = 1.0
_SECONDS_BETWEEN_LOOKS, _SECONDS_TO_ANSWER = 1.0, 30.0


def _await_end(group: Group) -> str:
    """Returns the group's error."""
    with group._handle.use() as address:
        ended = select.poll()
        ended.register(_native.group_fd(address), select.POLLIN)
        ended.poll()
        return str(_native.group_error(address).decode(errors="replace"))


def _see_workers_off(switch: Switch) -> bool:
    """Returns once they have left, with whether they mean to resume."""
    try:
        with _job.open_lifeline(_own(switch)) as lifeline:
            with _job.explaining_absence():
                lifeline.barrier()
            raise Error(Status.PEER, _await_end(lifeline))
    except Error as error:
        if str(error).endswith((_job.SUSPENDED, _job.FINISHED)):
            return str(error).endswith(_job.SUSPENDED)
        # The ranks should hear the cause, and not that the switch has gone.
        time.sleep(_SECONDS_TO_SPREAD_AN_ERROR)
        raise


def _schedule() -> None:
    address = _job.scheduler_address(to_listen=True)
    with Switch(address, backend=_job.meeting_backend(), insecure=_job.is_insecure()) as switch:
        while _see_workers_off(switch):
            print(f"libask: {_job.SUSPENDED}, and its scheduler waits for it", file=sys.stderr)


def _own(switch: Switch) -> str:
    return switch.address.replace("0.0.0.0:", "127.0.0.1:").replace("[::]:", "[::1]:")


def _stand_by() -> None:
    """A group would outlive the scheduler's switch, so this watches its port."""
    settings = _job.at_scheduler(f"server {os.urandom(8).hex()}")
    with Group(**settings) as group, _job.explaining_absence():
        group.barrier()
    print("libask: this server has joined, and idles until the job ends", file=sys.stderr)
    host = _job.scheduler_address().rpartition(":")[0].strip("[]")
    with suppress(OSError):
        while True:
            socket.create_connection((host, _job.root_port()), _SECONDS_TO_ANSWER).close()
            time.sleep(_SECONDS_BETWEEN_LOOKS)


def serve() -> None:
    """Plays DMLC_ROLE until the job ends."""
    role = _job.role()
    if role not in ("scheduler", "server"):
        raise ValueError(f"DMLC_ROLE is {role!r}, and only a scheduler or a server serves")
    if not _job.has_scheduler():
        return
    if role == "scheduler":
        _schedule()
    else:
        _stand_by()
