"""DistributedDataParallel on the backend and with the hooks."""

import os
import re
import runpy
import signal
import subprocess
import sys
import threading
import time
import weakref
from pathlib import Path

import numpy as np
import pytest
import torch
import torch._dynamo  # DDP would import it in each rank.
from libask.torch import HookState, TopKState, allreduce_hook, top_k_hook
from libask.torch._top_k import largest
from torch import distributed as dist
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import powerSGD_hook
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close
from torch_ranks import PATIENCE, error_of, hosts_in_a_rack, init, run_ranks

EXAMPLE = Path(__file__).parents[2] / "examples/train_digits.py"
train = runpy.run_path(str(EXAMPLE))["train"]


def weights_of(model):
    return nn.utils.parameters_to_vector(model.parameters()).detach().numpy().tobytes()


def trained(backend, ranks=4, **options):
    """The weights and the accuracy, which all ranks must share."""

    def work(_):
        model, accuracy = train(**options)
        return weights_of(model), accuracy

    (outcome,) = set(run_ranks(ranks, work, backend))
    return outcome


def parallel(model, hook, **options):
    wrapped = DistributedDataParallel(model, **options)
    if hook == "dense":
        wrapped.register_comm_hook(HookState(), allreduce_hook)
    elif hook:
        wrapped.register_comm_hook(TopKState(ratio=hook), top_k_hook)
    return wrapped


def test_the_manuals_examples():
    manual = (Path(__file__).parents[2] / "docs/guides/pytorch.md").read_text()
    joining, hooks = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)

    def work(_, __):
        names, gradients = {"torch": torch}, []
        exec(joining, names)
        for hook in hooks.splitlines():
            names["model"] = model = DistributedDataParallel(nn.Linear(1, 1, bias=False))
            exec(hook, names)
            model(torch.tensor([3.0])).backward()
            gradients.append(model.module.weight.grad.item())
        return dist.get_backend(), gradients

    alone = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0", "RANK": "0", "WORLD_SIZE": "1"}
    assert run_ranks(1, work, None, **alone) == [("ask", [3, 3])]


def test_digits_train_to_gloos_accuracy():
    gloo = trained("gloo")[1]
    assert gloo > 0.93
    assert trained("ask")[1] == pytest.approx(gloo, abs=0.006)
    assert trained("gloo", hook="dense")[1] == pytest.approx(gloo, abs=0.006)
    assert trained("gloo", hook="top-k")[1] > gloo - 0.02


def test_loss_changes_no_bit_of_the_weights():
    def work(rank, folder):
        os.environ.update(ASK_HOST=hosts[rank].address, ASK_BACKEND="softswitch")
        with hosts[rank].entered():
            init("ask", rank, 3, folder)
            weights = tuple(weights_of(train(hook, epochs=1)[0]) for hook in (None, "top-k"))
            return weights, dist.group.WORLD.group.info().resends

    runs = []
    for loss in 0, 2:
        with hosts_in_a_rack(3, loss) as hosts:
            runs.append(list(zip(*run_ranks(3, work, None), strict=True)))
    (clean, clean_resends), (lossy, lossy_resends) = runs
    assert sum(lossy_resends) > sum(clean_resends)
    assert len({*clean, *lossy}) == 1


def test_forked_loader_workers_disturb_nothing():
    assert trained("ask", 2, epochs=2, workers=2)[0] == trained("ask", 2, epochs=2)[0]


def test_the_example_runs_under_torchrun():
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launcher += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    ended = subprocess.run([*launcher, EXAMPLE], capture_output=True, text=True, timeout=PATIENCE)
    assert ended.returncode == 0, ended.stderr
    assert float(re.search(r"accuracy: (.*)%", ended.stdout)[1]) > 93


class Weights(nn.Module):
    """Its gradient is its input."""

    def __init__(self, *sizes, dtype=torch.float32):
        super().__init__()
        self.parts = nn.ParameterList(torch.zeros(size, dtype=dtype) for size in sizes)

    def forward(self, given):
        shares = given.split([len(part) for part in self.parts])
        return sum((part * share).sum() for part, share in zip(self.parts, shares, strict=True))


def gradient_for(model, given):
    model.zero_grad()
    model(given).backward()
    return torch.cat([parameter.grad for parameter in model.parameters()])


@pytest.mark.parametrize("hook", ["dense", 0.5])
def test_the_hooks_refuse_models_that_differ_in_shape_or_type(hook):
    def work(rank):
        shaped = nn.Linear(2 + rank, 3 - rank, bias=False)
        typed = nn.Linear(2, 2, dtype=[torch.half, torch.bfloat16][rank])
        models = [parallel(model, hook, init_sync=False) for model in (shaped, typed)]
        return [error_of(m(m.module.weight[0].detach()).sum().backward) for m in models]

    for errors in run_ranks(2, work, "gloo"):
        assert all("disagree on the shape or type" in error for error in errors), errors


def test_a_half_average_does_not_overflow():
    def work(rank):
        given = torch.full((4,), 60000.0 - 64 * rank).half()
        models = [parallel(Weights(4, dtype=torch.half), hook) for hook in ("dense", 1.0)]
        return [gradient_for(model, given).tolist() for model in models]

    assert run_ranks(2, work, "gloo") == [[[59968] * 4] * 2] * 2


def test_top_k_sends_the_largest_and_later_the_rest_though_buckets_are_regrouped():
    def work(rank):
        given = torch.randn(2, 400, generator=torch.Generator().manual_seed(1))
        model = parallel(Weights(100, 260, 40), 0.1)
        total = gradient_for(model, given[rank])
        parts = given.split([100, 260, 40], 1)
        sent = torch.cat(
            [x * (x.abs() >= x.abs().topk(x.shape[1] // 10)[0][:, -1:]) for x in parts], 1
        )
        assert_close(total, sent.mean(0))
        for _ in range(9):
            total += gradient_for(model, torch.zeros(400))
        assert model._has_rebuilt_buckets
        assert_close(total, given.mean(0))

        assert (
            not gradient_for(model, torch.full((400,), torch.inf if rank else 0)).isfinite().all()
        )
        return gradient_for(model, torch.zeros(400)).count_nonzero().item()

    assert run_ranks(2, work, "gloo") == [0, 0]


def test_sparse_unused_and_uneven_gradients_equal_gloos():
    def gradients(rank, group, hook):
        torch.manual_seed(rank)
        model = nn.Sequential(nn.Embedding(30, 4, sparse=True), nn.Linear(4, 2))
        model.unused = nn.Parameter(torch.ones(2))
        wrapped = parallel(model, hook, process_group=group, find_unused_parameters=True)
        for _ in range(2):
            wrapped(torch.randint(30, (5,))).sum().backward()
        uneven = parallel(nn.Linear(2, 2), hook, process_group=group)
        with uneven.join():
            for _ in range(2 + rank):
                uneven(torch.randn(2)).sum().backward()
        return [model[0].weight.grad.to_dense(), model[1].weight.grad, uneven.module.weight.grad]

    def work(rank):
        gloo = dist.new_group(backend="gloo")
        expected = gradients(rank, gloo, None)
        for group, hook in (None, None), (gloo, "dense"), (gloo, 1.0):
            assert_close(gradients(rank, group, hook), expected)
        return True

    assert run_ranks(2, work) == [True] * 2


def test_a_group_is_destroyed_while_gloos_thread_still_needs_the_gil():
    def work(rank):
        group = dist.new_group()
        ended = threading.Event()
        time.sleep(0.3 * rank)  # So that rank 0's callback is left to Gloo's thread.
        call = dist.all_to_all_single(torch.empty(2), torch.ones(2), group=group, async_op=True)
        call.get_future().then(lambda _: (ended.set(), time.sleep(0.3)))
        ended.wait()
        dist.destroy_process_group(group)
        gone = weakref.ref(group)
        del group, call
        return gone() is None

    assert run_ranks(2, work) == [True] * 2


def test_powersgd_whose_callbacks_wait_equals_gloos():
    def gradient(rank, group):
        torch.manual_seed(rank)
        model = DistributedDataParallel(nn.Linear(40, 40), process_group=group)
        state = powerSGD_hook.PowerSGDState(group, start_powerSGD_iter=2)
        model.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
        for _ in range(4):
            model(torch.randn(3, 40)).square().mean().backward()
        return model.module.weight.grad

    def work(rank):
        assert_close(gradient(rank, None), gradient(rank, dist.new_group(backend="gloo")))
        return True

    assert run_ranks(2, work) == [True] * 2


@pytest.mark.parametrize(("backend", "hook"), [("ask", None), ("gloo", "dense"), ("gloo", 0.5)])
def test_backward_names_a_rank_that_is_killed_under_it(backend, hook):
    def work(rank):
        model = parallel(Weights(4), hook)
        store = dist.distributed_c10d._get_default_store()
        if rank:
            store.wait(["the call has begun"])
            os.kill(os.getpid(), signal.SIGKILL)

        def tell(_):
            torch.autograd.Variable._execution_engine.queue_callback(
                lambda: store.set("the call has begun", "")
            )

        loss = model(torch.ones(4))
        loss.register_hook(tell)
        return error_of(loss.backward)

    assert "rank 1" in run_ranks(2, work, backend)[0]


@pytest.mark.parametrize("size", [0, 1, 100, 200_000])
@pytest.mark.parametrize("kind", ["normal", "mostly zero", "equal", "large where sampled", "nan"])
def test_top_k_selection_equals_a_sort(size, kind):
    array = np.random.default_rng(size).normal(size=size)
    if kind == "mostly zero":
        array[size // 200 :] = 0
    elif kind == "equal":
        array[:] = -1
    elif kind == "large where sampled":
        array[::61] *= 1000
    elif kind == "nan":
        array[::122] = np.nan
    count = -(-size // 100)
    found, expected = largest(array, count), np.sort(np.abs(array))[size - count :]
    assert (np.diff(found) > 0).all()
    np.testing.assert_array_equal(np.sort(np.abs(array[found])), expected[expected != 0])
