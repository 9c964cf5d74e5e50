"""Runs a whole task on a loopback of its own, whose bytes can be counted."""

import json
import os
import resource
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from askrack.namespaces import Host, Network, why_unavailable

from .lab import Lab
from .process import BenchError
from .race import Job, Race, run_racers


@dataclass(frozen=True)
class Run:
    seconds: float
    cpu_seconds: float
    bytes: int


def _bytes_so_far(host: Host) -> int:
    return int(json.loads(host.ip("-json -stats link show lo"))[0]["stats64"]["rx"]["bytes"])


def _cpu_seconds_so_far() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(lab: Lab, host: Host, backend: str, job: Job, settings: Mapping[str, str]) -> Run:
    env = {name: text for name, text in os.environ.items() if not name.startswith("ASK_")}
    env |= {**settings, "ASK_BACKEND": backend, "ASK_COMBINE": str(int(job.combine))}
    bytes_before, cpu_before = _bytes_so_far(host), _cpu_seconds_so_far()
    with ExitStack() as stack:
        if backend != "none":
            command = [str(lab.programs / "ask"), "switch", "--listen", "127.0.0.1:0"]
            switch = stack.enter_context(host.start(command, env=env, stderr=subprocess.PIPE))
            stack.callback(switch.terminate)
            assert switch.stderr is not None
            env["ASK_SWITCH"] = switch.stderr.readline().decode().split()[-1]
        race = Race(lab, backend, job, env, host, "127.0.0.1", [host] * len(job.inputs))
        times = run_racers(race)
    cpu_seconds = _cpu_seconds_so_far() - cpu_before
    race.check()
    return Run(times.seconds, cpu_seconds, _bytes_so_far(host) - bytes_before)


@contextmanager
def open_host() -> Iterator[Host]:
    if reason := why_unavailable():
        raise BenchError(f"there can be no network namespace: {reason}")
    with Network() as network:
        host = network.add_unplugged_host("alone")
        host.ip("link set lo mtu 1500")
        yield host
