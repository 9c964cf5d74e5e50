"""Jobs for the BytePS shim's tests. Ranks are forked from one process that has imported PyTorch."""

import multiprocessing
import os
import re
import socket
import subprocess
import sys
import time
import traceback
from contextlib import contextmanager

import libask.byteps.torch as bps
import numpy as np
import torch
from harness import free_port
from torch import nn

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["libask.byteps.torch", "torch._dynamo", "pytest"])
RANKS = 3
LOCAL_RANKS = [{"BYTEPS_LOCAL_RANK": rank} for rank in range(RANKS)]
PATIENCE = 120


def job(**more):
    return {
        "DMLC_NUM_WORKER": RANKS,
        "DMLC_NUM_SERVER": 1,
        "DMLC_PS_ROOT_URI": "127.0.0.1",
        "DMLC_PS_ROOT_PORT": free_port(),
        "ASK_TIMEOUT": 60,
    } | more


def as_text(variables):
    return {name: str(value) for name, value in variables.items()}


@contextmanager
def role(name, variables, *command):
    with subprocess.Popen(
        [sys.executable, "-m", "libask.byteps.launch", *command],
        env=os.environ | as_text(variables) | {"DMLC_ROLE": name},
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            yield process
        except AssertionError:
            process.kill()
            if not process.stderr.closed:  # Its words may explain why the ranks failed.
                print(f"the {name} ended with {process.wait()}: {process.stderr.read()}")
            raise
        finally:
            process.kill()


def ending(process):
    said = process.communicate(timeout=PATIENCE)[1]
    return process.returncode, said


def be_rank(variables, pipe, function, arguments):
    os.environ.update(as_text(variables))
    torch.set_num_threads(1)
    try:
        bps.init()
        outcome = function(*arguments)
    except BaseException:
        outcome = RuntimeError(traceback.format_exc())
    bps.shutdown()
    pipe.send(outcome)


def outcomes(variables, function, *arguments, each=None):
    """Each rank's result or error. `each` has every rank's own variables."""
    ranks = []
    try:
        for own in each or [{"DMLC_WORKER_ID": rank} for rank in range(RANKS)]:
            ours, theirs = FORKS.Pipe(duplex=False)
            process = FORKS.Process(
                target=be_rank, args=(variables | own, theirs, function, arguments)
            )
            process.start()
            theirs.close()
            ranks.append((process, ours))
        return [receive(pipe) for _, pipe in ranks]
    finally:
        for process, _ in ranks:
            process.kill()
            process.join()


def receive(pipe):
    assert pipe.poll(PATIENCE), "a rank hangs"
    try:
        return pipe.recv()
    except EOFError:
        return RuntimeError("died")


def results(*arguments, **options):
    found = outcomes(*arguments, **options)
    errors = [str(each) for each in found if isinstance(each, Exception)]
    assert not errors, "\n".join(errors)
    return found


def one_host(function, **variables):
    return job(DMLC_NUM_WORKER=1, BYTEPS_LOCAL_SIZE=RANKS, **variables), function


def on_one_host(function, *arguments, **variables):
    return results(*one_host(function, **variables), *arguments, each=LOCAL_RANKS)


def assert_all_say(errors, pattern):
    for error in errors:
        assert re.search(pattern, str(error).splitlines()[-1]), error


def model_of(seed):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 1))


def loss_of(model, *seed):
    batch = torch.from_numpy(np.random.default_rng(seed).random((8, 4), np.float32))
    return (model(batch) - 1).square().mean()


def mean_loss_of(model, *seed):
    return sum(loss_of(model, rank, *seed) for rank in range(RANKS)) / RANKS


def await_listener(variables):
    deadline = time.monotonic() + PATIENCE
    while True:
        with socket.socket() as probe:
            if not probe.connect_ex(("127.0.0.1", variables["DMLC_PS_ROOT_PORT"])):
                return
        assert time.monotonic() < deadline
        time.sleep(0.05)
