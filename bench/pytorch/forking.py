"""Ranks that are forked from one process, since importing torch takes seconds, and their clock."""

import ctypes
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from torch import distributed

PR_SET_PDEATHSIG, SIGKILL = 1, 9


def timed(work: Callable[[], object]) -> str:
    distributed.barrier()
    began = time.monotonic()
    work()
    ended = time.monotonic()
    distributed.barrier()
    return f"{began} {ended}\n"


def fork_into(namespaces: Sequence[str], be_rank: Callable[[int, int], None]) -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    for rank, name in enumerate(namespaces):
        if os.fork() == 0:
            with Path("/run/netns", name).open() as namespace:
                if libc.prctl(PR_SET_PDEATHSIG, SIGKILL) or libc.setns(namespace.fileno(), 0):
                    raise OSError(ctypes.get_errno(), f"cannot enter {name}")
            be_rank(rank, len(namespaces))
            os._exit(0)
    for _ in namespaces:
        os.wait()
