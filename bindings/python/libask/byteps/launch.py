"""Usage: bpslaunch [COMMAND...]

With DMLC_ROLE=worker, runs COMMAND in a shell once for each device that NVIDIA_VISIBLE_DEVICES
lists, or else BYTEPS_LOCAL_SIZE times. With scheduler or server, plays that role until the job
ends. Signals are passed on. If one rank fails, the others get SIGTERM after 3 s and SIGKILL after
13 s, and bpslaunch exits with the first one's status.

The scheduler hosts the switch, on TCP and UDP, and on all interfaces unless its address is
loopback. It ends after rank 0, with status 1 if that failed. Servers do nothing, and none is
needed. A job on one host needs no scheduler.

  DMLC_ROLE                   worker (default), scheduler or server
  DMLC_NUM_WORKER             the number of worker hosts (default 1)
  DMLC_WORKER_ID              this host's number, from 0
  DMLC_PS_ROOT_URI            the scheduler's host
  DMLC_PS_ROOT_PORT           its port; on one host without bpslaunch, rank 0's
  BYTEPS_LOCAL_SIZE           the number of ranks on each host (default 1)
  BYTEPS_LOCAL_RANK           a rank's number on its host, which bpslaunch sets
  BYTEPS_GLOBAL_RANK          its number in the job (default: worker * local size + local rank)
  BYTEPS_FORCE_DISTRIBUTED=1  use a scheduler even on one host
  OMP_NUM_THREADS             each rank's threads (default: its share of the cores)
  ASK_KEY_FILE                the job's secret, required if the scheduler is beyond loopback
  ASK_BYTEPS_INSECURE=1       in every role: go without it (also ASK_INSECURE=1). Whoever
                              reaches the port can then join, and run code in the ranks
  ASK_SWITCH                  a switch that does the sums, if it answers within 3 s
  ASK_BACKEND                 the backend that must do the sums; none leaves them to the workers
  ASK_TIMEOUT                 seconds to wait for a rank to join, answer or call (default 600)

Without the package that supplies BytePS's names, run python -m libask.byteps.launch, and import
libask.byteps.torch.
"""

import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress

from .._named_switch import is_auto
from .._native import Error
from .._switch import Switch
from . import _job
from ._roles import serve

_PASSED_ON = [
    signal.Signals[f"SIG{name}"] for name in ["HUP", "INT", "QUIT", "TERM", "USR1", "USR2"]
]
# After one worker fails, the others get time to report the cause, and then time to clean up.
_ESCALATION = [(3.0, signal.SIGTERM), (13.0, signal.SIGKILL)]
_POLL_SECONDS = 0.05


def _say(message: object) -> None:
    print(f"bpslaunch: {message}", file=sys.stderr, flush=True)


class _Workers:
    """Each leads a process group, so that a signal reaches what its shell has started."""

    def __init__(self) -> None:
        self._running: dict[int, subprocess.Popen[bytes]] = {}
        self._signals: list[int] = []
        for number in _PASSED_ON:
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, lambda caught, _: self._signals.append(caught))

    def start(self, local_rank: int, command: str, environment: dict[str, str]) -> None:
        # bash gives its place to a simple command. dash stays, and dies of signals that it handles.
        self._running[local_rank] = subprocess.Popen(
            [shutil.which("bash") or "/bin/sh", "-c", command],
            env={**environment, "BYTEPS_LOCAL_RANK": str(local_rank)},
            start_new_session=True,
        )

    def send(self, number: int) -> None:
        for process in self._running.values():
            with suppress(ProcessLookupError):
                os.killpg(process.pid, number)

    def _reap(self) -> int:
        """The status of a worker that has failed since the last call, or 0."""
        status = 0
        for local_rank, process in list(self._running.items()):
            if (code := process.poll()) is None:
                continue
            del self._running[local_rank]
            if code:
                how = f"exited with {code}" if code > 0 else f"died: {signal.strsignal(-code)}"
                _say(f"local rank {local_rank} {how}")
                status = status or (code if code > 0 else 128 - code)
        return status

    def wait(self) -> int:
        """Returns the status of the first to fail, or 0."""
        status, steps = 0, []
        while self._running:
            time.sleep(_POLL_SECONDS)
            while self._signals:
                self.send(self._signals.pop(0))
            if (failed := self._reap()) and not status:
                status = failed
                steps = [(time.monotonic() + delay, number) for delay, number in _ESCALATION]
            if steps and time.monotonic() >= steps[0][0]:
                self.send(steps.pop(0)[1])
        return status


def _local_size() -> int:
    """Container runtimes also take words for NVIDIA_VISIBLE_DEVICES, which give no count."""
    asked = _job.number("BYTEPS_LOCAL_SIZE", 0, least=1)
    visible = os.environ.get("NVIDIA_VISIBLE_DEVICES", "")
    devices = visible.replace(",", " ").split()
    if any(device.rpartition("=")[2] == "all" for device in devices):  # Or nvidia.com/gpu=all.
        if not asked:
            _say(f"starting one rank: with NVIDIA_VISIBLE_DEVICES={visible}, set BYTEPS_LOCAL_SIZE")
    elif devices not in ([], ["none"], ["void"]):
        if asked not in (0, len(devices)):
            _say(f"NVIDIA_VISIBLE_DEVICES lists {len(devices)}: ignoring BYTEPS_LOCAL_SIZE={asked}")
        return len(devices)
    return asked or 1


def _host_switch(stack: ExitStack) -> dict[str, str]:
    """Where the ranks of a job on this host alone meet. Returns the variables that lead to it."""
    key = stack.enter_context(tempfile.NamedTemporaryFile("w", prefix="bpslaunch-"))  # noqa: SIM115
    print(secrets.token_hex(32), file=key, flush=True)
    backend = "none" if is_auto({}) or os.environ.get("ASK_SWITCH") else None
    switch = stack.enter_context(Switch("127.0.0.1:0", backend=backend, key_file=key.name))
    return {_job.MEETING_VARIABLE: switch.address, _job.KEY_VARIABLE: key.name}


def _run_workers(command: str) -> int:
    if not command:
        raise ValueError("a worker needs a command, such as: bpslaunch python train.py")
    local_size = _local_size()
    environment = {**os.environ, "BYTEPS_LOCAL_SIZE": str(local_size), "PYTHONUNBUFFERED": "1"}
    if local_size > 1:  # Each would take every core.
        threads = max(1, len(os.sched_getaffinity(0)) // local_size)
        environment.setdefault("OMP_NUM_THREADS", str(threads))
    workers = _Workers()
    with ExitStack() as stack:
        if local_size > 1 and not _job.has_scheduler():
            environment |= _host_switch(stack)
        stack.callback(workers.send, signal.SIGKILL)
        for local_rank in range(local_size):
            workers.start(local_rank, command, environment)
        return workers.wait()


def main() -> int:
    if sys.argv[1:] in (["-h"], ["--help"]):
        print(__doc__, end="")
        return 0
    try:
        if (role := _job.role()) not in _job.ROLES:
            raise ValueError(f"DMLC_ROLE is {role!r}, and not one of {', '.join(_job.ROLES)}")
        if role == "worker":
            return _run_workers(" ".join(sys.argv[1:]))
        serve()
    except (Error, OSError, ValueError) as error:
        _say(error)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0


if __name__ == "__main__":
    sys.exit(main())
