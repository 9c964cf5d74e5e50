"""bpslaunch, and the package that offers it and `byteps`, as pip installs them."""

import os
import shlex
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import libask
import pytest

PACKAGE = Path(__file__).parents[2] / "bindings/python/byteps"
PATIENCE = 120
WITH_TORCH = """
import byteps.torch as bps
import torch
from byteps.torch.compression import Compression
from byteps.torch.cross_barrier import CrossBarrier
from byteps.torch.ops import push_pull_inplace, resume, suspend
from byteps.torch.parallel import DistributedDataParallel

bps.init()
assert Compression is bps.Compression
suspend()
resume(1, 1, 1 - bps.local_rank())
assert bps.rank() != bps.local_rank()
say(bps.rank(), push_pull_inplace(torch.tensor(bps.rank() + 1), average=False, name="x").item())
"""
# The others spare the time that importing PyTorch takes.
PRELUDE = """
import os, signal, sys, time
import numpy as np
from libask.byteps import _worker as bps

def say(*words):
    os.write(1, (" ".join(map(str, words)) + "\\n").encode())

def total(number):
    array = np.array([number])
    return bps.current().start("allreduce", array, array, "total").result()[0]
"""
INTRODUCTION = """
bps.init()
say(bps.rank(), bps.size(), bps.local_rank(), bps.local_size(), total(bps.rank()))
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    offline = ["--no-index", "--no-deps", "--no-build-isolation"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *offline, "-t", site, PACKAGE], check=True
    )
    return site


@pytest.fixture
def launch(site, tmp_path):
    def launch(script=None, *, program=(site / "bin/bpslaunch",), **variables):
        command = list(program)
        if script:
            (tmp_path / "script.py").write_text(PRELUDE + script)
            command += [shlex.quote(sys.executable), "script.py"]
        environment = {k: v for k, v in os.environ.items() if k != "NVIDIA_VISIBLE_DEVICES"}
        environment["PYTHONPATH"] = f"{site}:{Path(libask.__file__).parents[1]}"
        process = subprocess.Popen(
            command,
            cwd=tmp_path,
            env=environment | {name: str(value) for name, value in variables.items()},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        stack.enter_context(process)
        stack.callback(process.terminate)
        return process

    with ExitStack() as stack:
        yield launch


def lines_of(process, status=0):
    """Returns only once no worker holds the pipes."""
    out, error = process.communicate(timeout=PATIENCE)
    assert process.returncode == status, error
    return sorted((error if status else out).splitlines())


def two_hosts(**more):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    return {"DMLC_NUM_WORKER": 2, "DMLC_PS_ROOT_URI": "127.0.0.1", "DMLC_PS_ROOT_PORT": port} | more


def test_a_script_for_byteps(launch):
    assert lines_of(launch(WITH_TORCH, NVIDIA_VISIBLE_DEVICES="0,1")) == ["0 3", "1 3"]


@pytest.mark.parametrize(
    ("devices", "asked", "ranks", "note"),
    [
        ("all", 4, 4, ""),
        ("nvidia.com/gpu=all", 2, 2, ""),
        ("none", 2, 2, ""),
        ("void", 2, 2, ""),
        ("0, GPU-8f6a,", "", 2, ""),
        ("all", "", 1, "set BYTEPS_LOCAL_SIZE"),
        ("3", 4, 1, "ignoring BYTEPS_LOCAL_SIZE=4"),
    ],
)
def test_the_number_of_local_ranks(launch, site, devices, asked, ranks, note):
    program = [site / "bin/bpslaunch", "echo $BYTEPS_LOCAL_RANK/$BYTEPS_LOCAL_SIZE"]
    launcher = launch(program=program, NVIDIA_VISIBLE_DEVICES=devices, BYTEPS_LOCAL_SIZE=asked)
    out, said = launcher.communicate(timeout=PATIENCE)
    assert sorted(out.split()) == [f"{rank}/{ranks}" for rank in range(ranks)]
    assert note in said if note else not said


def test_one_worker_needs_no_variable_and_no_scheduler(launch):
    assert lines_of(launch(INTRODUCTION)) == ["0 1 0 1 0"]
    assert lines_of(launch(DMLC_ROLE="scheduler", DMLC_NUM_WORKER=1)) == []


def test_every_role_ends_with_the_job(launch, tmp_path):
    (tmp_path / "key").write_text(os.urandom(16).hex())
    job = two_hosts(BYTEPS_LOCAL_SIZE=2, ASK_KEY_FILE="key")
    scheduler = launch(DMLC_ROLE="scheduler", **job)
    servers = [
        launch(DMLC_ROLE="server", **job),
        launch(program=[sys.executable, "-c", "import byteps.server"], DMLC_ROLE="server", **job),
    ]
    for server in servers:  # One that came after the job's end would wait for another.
        assert "has joined" in server.stderr.readline()
    hosts = [launch(INTRODUCTION, DMLC_WORKER_ID=i, **job) for i in range(2)]
    assert lines_of(hosts[0]) == ["0 4 0 2 6", "1 4 1 2 6"]
    assert lines_of(hosts[1]) == ["2 4 0 2 6", "3 4 1 2 6"]
    assert [lines_of(each) for each in (scheduler, *servers)] == [[], [], []]


def test_workers_outlive_the_scheduler_and_leave_without_it(launch, tmp_path):
    script = """
bps.init()
say("ready")
while not os.path.exists("killed"):
    time.sleep(0.01)
say(total(1))
"""
    job = two_hosts(ASK_TIMEOUT=10 * PATIENCE)
    scheduler = launch(DMLC_ROLE="scheduler", **job)
    hosts = [launch(script, DMLC_WORKER_ID=i, **job) for i in range(2)]
    assert [host.stdout.readline() for host in hosts] == ["ready\n"] * 2
    scheduler.kill()
    scheduler.wait()
    (tmp_path / "killed").touch()
    assert [lines_of(host) for host in hosts] == [["2"]] * 2


def test_workers_meet_at_ask_switch(launch):
    with libask.Switch("127.0.0.1:0", backend="none") as switch:
        script = "bps.init(); total(1); say(bps.current()._group.info().backend)"
        job = two_hosts(ASK_SWITCH=switch.address)
        scheduler = launch(DMLC_ROLE="scheduler", **job)
        launchers = [launch(script, DMLC_WORKER_ID=i, **job) for i in range(2)]
        launchers.append(launch(script, BYTEPS_LOCAL_SIZE=2, ASK_SWITCH=switch.address))
        assert [line for each in launchers for line in lines_of(each)] == ["none"] * 4
        assert lines_of(scheduler) == []


def test_a_failure_ends_all_local_workers(launch):
    script = """
try:
    bps.init()
    total(bps.rank() or int("private"))
finally:
    if os.environ["BYTEPS_LOCAL_RANK"] == "1":
        time.sleep(600)
"""
    said = "\n".join(lines_of(launch(script, BYTEPS_LOCAL_SIZE=3), status=1))
    assert "local rank 0 exited with 1" in said
    assert "local rank 1 died: Terminated" in said
    heard = [line for line in said.splitlines() if "failed: ValueError" in line]
    assert heard and not any("private" in line for line in heard)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_signals_are_passed_on(launch, number):
    script = f"""
signal.signal({number:d}, lambda *_: (time.sleep(0.2), say("caught"), sys.exit()))
say("ready")
while True:
    time.sleep(0.05)
"""
    launcher = launch(script, BYTEPS_LOCAL_SIZE=2)
    assert [launcher.stdout.readline() for _ in range(2)] == ["ready\n"] * 2
    launcher.send_signal(number)
    assert lines_of(launcher) == ["caught"] * 2


def test_mistakes(launch):
    assert "DMLC_ROLE is 'wroker'" in lines_of(launch("pass", DMLC_ROLE="wroker"), status=1)[0]
    assert "needs a command" in lines_of(launch(), status=1)[0]
    afar = two_hosts(DMLC_PS_ROOT_URI="0.0.0.0", DMLC_WORKER_ID=0, ASK_KEY_FILE="")
    for role in ("scheduler", "server", "worker"):
        said = lines_of(launch("bps.init()", DMLC_ROLE=role, **afar), status=1)
        assert any("needs a secret" in line for line in said)
