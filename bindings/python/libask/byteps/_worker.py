"""This process's part in the job, from init() to shutdown()."""

import hashlib
import os
import secrets
import threading
import warnings
from concurrent.futures import Future
from contextlib import suppress
from multiprocessing.util import Finalize
from typing import Any, NoReturn

import numpy as np

from .._group import Array, Collective, Group
from .._named_switch import named_switch, should_use_switch
from .._native import Error
from .._reasons import public, reason_for, uncaught
from . import _job

_MOST_PENDING_CALLS = 4096  # ASK_MAX_PENDING_CALLS
_LONGEST_PLAIN_TAG = 160
_SECONDS_TO_TELL_OTHERS = 30.0


def _tag_for(name: str | None) -> str | None:
    """A tag is a short C string, and a name is anything. Errors show the tag."""
    if name is None or (len(name) <= _LONGEST_PLAIN_TAG and name.isascii() and name.isprintable()):
        return name
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:32]
    return f"{ascii(name)[1:-1][:_LONGEST_PLAIN_TAG]}#{digest}"


class Worker:
    def __init__(self, *, is_resuming: bool = False) -> None:
        """Returns once all ranks have come."""
        self.is_suspended = False
        self.local_size = _job.number("BYTEPS_LOCAL_SIZE", 1, least=1)
        self.local_rank = _job.number(
            "BYTEPS_LOCAL_RANK", 0 if self.local_size == 1 else None, below=self.local_size
        )
        self.size = _job.hosts() * self.local_size
        if _job.role() != "worker":
            self._refuse(
                f"DMLC_ROLE is {os.environ['DMLC_ROLE']!r}, and only a worker calls init()"
            )
        if _job.number("BYTEPS_ENABLE_ASYNC", 0):
            raise ValueError("BYTEPS_ENABLE_ASYNC is set, and libask trains only synchronously")
        self.rank = self._read_rank()
        self._room = threading.Semaphore(_MOST_PENDING_CALLS)
        self._failure: BaseException | None = None
        self._group = Group(self.rank, self.size, **_job.meeting_place(self.size))
        self._lifeline: Group | None = None
        try:
            with _job.explaining_absence():
                if is_resuming:  # Two may claim rank 0, which the scheduler would not survive.
                    self._group.barrier(tag="roll call")
                    self._open_lifeline()
                else:
                    self._open_lifeline()
                    self._group.barrier(tag="roll call")
                self._group.barrier(tag="all are workers")
            self._move_to_own_run()
        except BaseException as error:
            self._failure = error
            self.close(error)
            raise

    def _open_lifeline(self) -> None:
        if self.rank == 0 and _job.has_scheduler():
            self._lifeline = _job.open_lifeline()
            self._lifeline.barrier()

    def _move_to_own_run(self) -> None:
        """Rank 0 draws a run id, since other jobs and this one's restarts may use ASK_SWITCH too,
        and ranks that come early for a resume() would collide with these at the scheduler."""
        settings = _job.group_settings("workers")
        has_switch = bool(named_switch(settings))
        is_going = self.rank == 0 and has_switch and should_use_switch(settings)
        drawn = secrets.randbits(63) if self.rank == 0 else 0
        own = np.array([has_switch, is_going, drawn], np.uint64)
        with_switch, all_go, run = self._group.allreduce(own).tolist()
        if 0 < with_switch < self.size:
            raise public(ValueError(f"only {with_switch} of {self.size} ranks have ASK_SWITCH"))
        if all_go or _job.has_scheduler():
            settings = settings if all_go else _job.meeting_place(self.size)
            settings.update({"run": f"{settings['run']} {run:x}", "unique": True})
            with self._group:
                self._group = Group(self.rank, self.size, **settings)
            self._group.barrier()

    def _read_rank(self) -> int:
        if os.environ.get("BYTEPS_GLOBAL_RANK", "").strip():
            return _job.number("BYTEPS_GLOBAL_RANK", below=self.size)
        hosts = _job.hosts()
        host = _job.number("DMLC_WORKER_ID", 0 if hosts == 1 else None, below=hosts)
        return host * self.local_size + self.local_rank

    def _refuse(self, reason: str) -> NoReturn:
        """Takes this rank's place if it has one, so that the others learn why it fails."""
        with suppress(Error, ValueError):
            settings = _job.meeting_place(self.size)
            if "timeout" in settings:
                settings["timeout"] = _SECONDS_TO_TELL_OTHERS
            with Group(self._read_rank(), self.size, **settings) as group:
                group.barrier(tag="roll call")
                group.cancel(reason)
        raise ValueError(reason)

    def start(
        self, collective: Collective, array: Array, out: Array, name: str | None, **terms: Any
    ) -> Future[Array | None]:
        """Waits only while the group has all the calls that it can hold."""
        if self.is_suspended:
            raise ValueError(f"{_job.SUSPENDED}: call bps.resume() first")
        tag = _tag_for(name)
        self._room.acquire()
        try:
            future = self._group.start(collective, array, out, tag=tag, **terms)
        except BaseException as error:
            self._room.release()
            self._failure = self._failure or error
            raise
        future.add_done_callback(self._on_end)
        return future

    def _on_end(self, future: Future[Array | None]) -> None:
        self._room.release()
        self._failure = self._failure or future.exception()

    def suspend(self) -> None:
        """A failure is forgotten, since the job may go on without the rank that caused it."""
        self.is_suspended = True
        if self._lifeline:
            self._lifeline.cancel(_job.SUSPENDED)
            self._lifeline.close()
            self._lifeline = None
        # Nobody may resume before the lifeline is free for the next rank 0.
        with self._group, suppress(Error):
            self._group.barrier(tag="suspend")

    def close(self, failure: BaseException | None = None) -> None:
        if self.is_suspended:
            return
        if failure is not None:
            self._group.cancel(reason_for(failure))
        try:
            self._group.close()
        finally:
            if self._lifeline:
                if isinstance(self._failure, Error):  # The group's, which all ranks have heard.
                    self._lifeline.cancel(str(self._failure))
                elif (failure := self._failure or failure) is not None:
                    self._lifeline.cancel(reason_for(failure))
                else:
                    self._lifeline.cancel(_job.FINISHED)
                self._lifeline.close()


_worker: Worker | None = None


def current() -> Worker:
    if _worker is None:
        raise ValueError("call bps.init() first")
    return _worker


def _adopt(worker: Worker) -> None:
    global _worker
    _worker = worker
    Finalize(None, _leave_at_exit, exitpriority=1)  # It runs before the groups' own.


def has_peers() -> bool:
    return _worker is not None and _worker.size > 1


def init(lazy: bool = True) -> None:
    """Joins the job, and waits for the other ranks, whatever `lazy` is."""
    if _worker is None or _worker.is_suspended:
        _adopt(Worker())


def _leave(failure: BaseException | None) -> None:
    global _worker
    worker, _worker = _worker, None
    if worker is not None:
        worker.close(failure)


def _leave_at_exit() -> None:
    """The others hear of an exception that ended the script."""
    _leave(uncaught())


def shutdown() -> None:
    """Leaves the job once this rank's calls have ended."""
    _leave(None)


def suspend() -> None:
    """Leaves the job together with the other ranks. rank() and size() keep their values."""
    if not current().is_suspended:
        current().suspend()


def resume(num_workers: int, num_servers: int, global_rank: int, context: object = None) -> None:
    """Joins a job of `num_workers` hosts, and waits for its other ranks, which may be new.

    Call it after suspend(), which may follow the libask.Error of a dead rank. Then broadcast the
    parameters and the optimizer's state. The scheduler stays for ASK_TIMEOUT, but ends if rank 0
    dies. A job on one host has none until you start one.

    A new worker calls init() with the new DMLC_NUM_WORKER: at any time, or after suspend() if it is
    to be rank 0. It must wrap the same models in the same order. Its DistributedDataParallel
    broadcasts, which the others meet with broadcast_parameters(model.module.state_dict(), 0).

    Ranks that give the same `global_rank` keep their old numbers, with a warning, if the job's size
    is unchanged. Otherwise that is an error.
    """
    before = current()
    if not before.is_suspended:
        raise ValueError("call bps.suspend() before bps.resume()")
    _job.resize(num_workers, num_servers)
    if global_rank != before.rank and "root" in _job.meeting_place(before.size):
        # A new rank 0 would race the old one for the port.
        raise ValueError("ranks with neither bpslaunch nor a scheduler must keep their numbers")
    # BytePS lets ranks share a number, and its example does. Each collision sends some ranks back
    # to their old numbers, which tell them apart if the size is the same.
    retries = before.size if num_workers * before.local_size == before.size else 0
    while True:
        os.environ["BYTEPS_GLOBAL_RANK"] = str(global_rank)
        try:
            return _adopt(Worker(is_resuming=True))
        except Error as error:
            if not retries or "came twice" not in str(error):
                raise
        if global_rank != before.rank:
            warnings.warn(
                f"two ranks resumed with one global_rank, so rank {before.rank} keeps its own",
                stacklevel=2,
            )
        global_rank, retries = before.rank, retries - 1


def rank() -> int:
    return current().rank


def size() -> int:
    return current().size


def local_rank() -> int:
    return current().local_rank


def local_size() -> int:
    return current().local_size
