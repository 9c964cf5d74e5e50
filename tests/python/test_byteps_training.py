"""DistributedDataParallel, CrossBarrier, suspend and resume, against Gloo or one process."""

import copy
import os
import signal
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import libask
import libask.byteps.torch as bps
import pytest
import torch
from byteps_ranks import (
    PATIENCE,
    RANKS,
    assert_all_say,
    ending,
    job,
    loss_of,
    mean_loss_of,
    model_of,
    on_one_host,
    outcomes,
    results,
    role,
)
from libask.byteps.torch.cross_barrier import CrossBarrier
from libask.byteps.torch.parallel import DistributedDataParallel
from torch import distributed, nn
from torch.optim import SGD
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint


def gradients_of(model):
    return [parameter.grad for parameter in model.parameters()]


def train_beside_gloo(folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    distributed.init_process_group("gloo", f"file://{folder}/s", rank=bps.rank(), world_size=RANKS)
    ends = []
    for wrap in (DistributedDataParallel, nn.parallel.DistributedDataParallel):
        model = wrap(model_of(bps.rank()).insert(1, nn.BatchNorm1d(5)))
        optimizer = SGD(model.parameters(), lr=0.1, momentum=0.9)
        for step in range(4):
            optimizer.zero_grad()
            if step == 2:
                with model.no_sync():
                    loss_of(model, bps.rank(), 9).backward()
                # PyTorch's, unlike BytePS's, would now skip its broadcast of the buffers.
                model.require_forward_param_sync = True
            loss_of(model, bps.rank(), step).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 0.5)
            optimizer.step()
        ends.append(model.state_dict())
    # The group stays, or DDP's reducer would join Gloo's threads while they wait for the GIL.
    assert_close(*ends)


def test_ddp_gives_the_weights_and_buffers_of_pytorchs_on_gloo(tmp_path):
    on_one_host(train_beside_gloo, tmp_path)


class Branches(nn.Module):
    """Each rank takes its own branch, so gradients come in different orders or never."""

    def __init__(self, is_checkpointed):
        super().__init__()
        self.branches = nn.ModuleList(model_of(seed) for seed in range(RANKS))
        self.is_checkpointed = is_checkpointed

    def forward(self, batch, rank):
        total = self.branches[rank - 1](batch)
        if self.is_checkpointed:
            return checkpoint(self.branches[rank], total.expand(-1, 4), use_reentrant=True)
        return self.branches[rank](total.expand(-1, 4))


def mean_gradients_of_branches():
    plain = Branches(False)
    for rank in range(RANKS):
        (loss_of(lambda batch, rank=rank: plain(batch, rank), rank) / RANKS).backward()
    return gradients_of(plain)


def average_what_few_ranks_use():
    for is_checkpointed in (False, bps.rank() > 0):
        model = DistributedDataParallel(Branches(is_checkpointed), device_ids=[bps.local_rank()])
        for _ in range(2):
            model.zero_grad()
            loss_of(lambda batch, model=model: model(batch, bps.rank()), bps.rank()).backward()
            assert_close(gradients_of(model), mean_gradients_of_branches())
            if bps.rank() == 1:  # BytePS asks for it only where a branch was skipped.
                model.synchronize()


def average_in_a_copy_with_a_thawed_layer_and_an_idle_rank():
    plain = model_of(0)
    frozen = model_of(bps.rank()).requires_grad_(False)
    model = copy.deepcopy(DistributedDataParallel(frozen, compression=bps.Compression.fp16))
    model.requires_grad_(True)
    mean_loss_of(plain).backward()
    loss_of(model, bps.rank()).backward()
    assert_close(gradients_of(model), gradients_of(plain), rtol=0, atol=2e-3)
    assert all(each.equal(each.half().float()) for each in gradients_of(model))
    model.synchronize()
    for each in (model, plain):
        each.zero_grad()
    (loss_of(plain, 0) / RANKS).backward()
    if bps.rank() == 0:
        loss_of(model, 0).backward()
    model.synchronize()
    assert_close(gradients_of(model), gradients_of(plain), rtol=0, atol=2e-3)
    with pytest.raises(ValueError, match="one device"):
        DistributedDataParallel(plain, device_ids=[0, 1])


def go_backward_through_two_forward_passes():
    plain = model_of(0).insert(1, nn.BatchNorm1d(5))
    model = DistributedDataParallel(copy.deepcopy(plain))
    sum(loss_of(model, bps.rank(), each) for each in range(2)).backward()
    sum(mean_loss_of(plain, each) for each in range(2)).backward()
    assert_close(gradients_of(model), gradients_of(plain))


class Roundabout(nn.Module):
    """Uses parameters without calling their module, before calling it, and in TorchScript."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.attention = nn.MultiheadAttention(4, 2, bias=False, kdim=2, vdim=2)
        self.early = nn.Linear(4, 4)
        self.scripted = torch.jit.script(nn.Linear(4, 1))

    def forward(self, batch):
        batch = self.early(batch + self.early.bias)
        return self.scripted(self.attention(batch, batch[:, :2], batch[:, 2:])[0] + batch)


class Counting(torch.optim.Optimizer):
    """Keeps a count in its groups, so it cannot take a step in parts."""

    def __init__(self, groups):
        super().__init__(groups, {"lr": 0.1, "steps": 0})

    def step(self, closure=None):
        for group in self.param_groups:
            group["steps"] += 1
            for parameter in group["params"]:
                parameter.data -= group["lr"] / group["steps"] * parameter.grad


def cross_with_any_optimizer_and_a_scheduler():
    for make in (
        lambda groups: SGD(groups, lr=0.1, momentum=0.9, weight_decay=0.1),
        lambda groups: torch.optim.AdamW(groups, lr=torch.tensor(0.01), eps=1e-3),
        lambda groups: torch.optim.RMSprop(groups, centered=True, eps=1e-3),
        Counting,
    ):
        model, plain = Roundabout(), Roundabout()
        inner, reference = (
            make([{"params": rest}, {"params": [first], "lr": 0.05}])
            for first, *rest in (model.parameters(), plain.parameters())
        )
        optimizer = CrossBarrier(model, inner, model.named_parameters(), backward_passes_per_step=2)
        schedulers = [
            torch.optim.lr_scheduler.ExponentialLR(o, 0.5) for o in (optimizer, reference)
        ]
        for step in range(3):
            reference.zero_grad()  # CrossBarrier needs none.
            for each in range(2):
                loss_of(model, bps.rank(), step, each).backward()
                mean_loss_of(plain, step, each).backward()
            for each in (optimizer, reference, *schedulers):
                each.step()
            if step == 0:
                assert_close(optimizer.state_dict()["state"], reference.state_dict()["state"])
            elif step == 1:
                with torch.inference_mode():
                    assert_close(loss_of(model, 0), loss_of(plain, 0))
        assert_close(copy.deepcopy(model.early).state_dict(), plain.early.state_dict())
        assert_close(model.state_dict(), plain.state_dict())


def read_the_state_after_a_step():
    model, plain = model_of(0), model_of(0)
    optimizer = CrossBarrier(model, SGD(model.parameters(), lr=1, momentum=0.9))
    reference = SGD(plain.parameters(), lr=1, momentum=0.9)
    for each, its_optimizer in (model, optimizer), (plain, reference):
        loss_of(each, 0).backward()
        its_optimizer.step()
    assert_close(optimizer.state[model[0].bias], reference.state[plain[0].bias])


def refuse_a_use_that_went_unnoticed():
    model = model_of(0)
    optimizer = CrossBarrier(model, SGD(model.parameters(), lr=1))
    view = model[0].bias[:2]
    loss_of(model, 0).backward()
    optimizer.step()
    with pytest.raises(RuntimeError, match="before its update"):
        view.sum().backward()


@pytest.mark.parametrize(
    "function",
    [
        average_what_few_ranks_use,
        average_in_a_copy_with_a_thawed_layer_and_an_idle_rank,
        go_backward_through_two_forward_passes,
        cross_with_any_optimizer_and_a_scheduler,
        read_the_state_after_a_step,
        refuse_a_use_that_went_unnoticed,
    ],
)
def test_in_three_ranks(function):
    on_one_host(function)


def await_file(path):
    deadline = time.monotonic() + PATIENCE / 2
    while not path.exists():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def step_ahead_of_a_late_rank(folder):
    model, plain = model_of(0), model_of(0)
    optimizer = CrossBarrier(model, SGD(model.parameters(), lr=1), num_steps=2)
    reference = SGD(plain.parameters(), lr=1)
    unwatched = [parameter.detach() for parameter in model.parameters()]
    if bps.rank() == 1:
        await_file(folder / "0")
    for step in range(2):
        loss_of(model, bps.rank(), step).backward()
        optimizer.step()
        optimizer.zero_grad()
        model.zero_grad()
        (folder / str(bps.rank())).touch()
        reference.zero_grad()
        mean_loss_of(plain, step).backward()
        reference.step()
    assert_close(unwatched, list(plain.parameters()))


def test_only_the_last_step_waits_for_the_other_ranks(tmp_path):
    on_one_host(step_ahead_of_a_late_rank, tmp_path)


def with_an_optimizer(model):
    return model, bps.DistributedOptimizer(SGD(model.parameters(), lr=0.1, momentum=0.9))


def with_cross_barrier(model):
    return model, CrossBarrier(model, SGD(model.parameters(), lr=0.1, momentum=0.9))


def with_ddp(model):
    return DistributedDataParallel(model), SGD(model.parameters(), lr=0.1, momentum=0.9)


def take_steps(trainers, steps):
    for step in steps:
        for model, optimizer in trainers:
            optimizer.zero_grad()
            loss_of(model, bps.rank(), step).backward()
            optimizer.step()


def weights_after(sizes):
    """One process's, with as many ranks' batches in each step as `sizes` says."""
    model = model_of(0)
    optimizer = SGD(model.parameters(), lr=0.1, momentum=0.9)
    for step, size in enumerate(sizes):
        optimizer.zero_grad()
        (sum(loss_of(model, rank, step) for rank in range(size)) / size).backward()
        optimizer.step()
    return list(model.parameters())


def grow_and_shrink(folder):
    """A, at first alone, is joined by B and C. It then leaves, and C becomes rank 0."""
    is_first = bps.size() == 1
    trainers = [wrap(model_of(bps.rank())) for wrap in (with_ddp, with_cross_barrier)]
    trainers.append(with_an_optimizer(model_of(0)))
    if is_first:
        (folder / "begun").touch()
        take_steps(trainers, [0, 1])
        bps.suspend()
        assert (bps.rank(), bps.size()) == (0, 1)
        with pytest.raises(ValueError, match="resume"):
            bps.push_pull(torch.ones(1))
        bps.resume(3, 1, 0)
        bps.broadcast_parameters(trainers[0][0].module.state_dict(), 0)  # Meets the new wrappers.
        model, old = trainers.pop()
        trainers.append(with_an_optimizer(model))
        trainers[-1][1].load_state_dict(old.state_dict())
        del old
    for model, optimizer in trainers:
        bps.broadcast_parameters(model.state_dict(), 0)
        bps.broadcast_optimizer_state(optimizer, 0)
    take_steps(trainers, [2, 3])
    bps.suspend()
    if not is_first:
        bps.resume(2, 1, 2 - bps.rank())
        take_steps(trainers, [4])
    for model, _ in trainers:
        assert_close(list(model.parameters()), weights_after([1, 1, 3, 3, 2][: 5 - is_first]))
    return bps.rank(), bps.size()


def test_a_job_grows_and_then_loses_rank_0(tmp_path):
    variables = job(BYTEPS_FORCE_DISTRIBUTED=1)
    work = (variables, grow_and_shrink, tmp_path)
    with role("scheduler", variables) as scheduler, ThreadPoolExecutor(1) as pool:
        first = pool.submit(results, *work, each=[{"DMLC_NUM_WORKER": 1}])
        await_file(tmp_path / "begun")
        later = results(*work, each=[{"DMLC_WORKER_ID": 1}, {"DMLC_WORKER_ID": 2}])
        assert first.result() + later == [(0, 3), (1, 2), (0, 2)]
        assert ending(scheduler)[0] == 0


def outlive_rank_2(folder):
    trainers = [wrap(model_of(0)) for wrap in (with_cross_barrier, with_an_optimizer, with_ddp)]
    take_steps(trainers, [0])
    for model, _ in trainers:
        assert_close(list(model.parameters()), weights_after([3]))
    if bps.rank() == 2:
        for rank in "01":
            await_file(folder / rank)
        os.kill(os.getpid(), signal.SIGKILL)
    take_steps(trainers[:1], [1])
    loss_of(trainers[1][0], 9).backward()
    (folder / str(bps.rank())).touch()  # The first two now have gradients under way.
    with pytest.raises(libask.Error, match="lost rank 2"):
        take_steps(trainers[2:], [1])
    bps.suspend()
    bps.resume(2, 1, bps.rank())
    take_steps(trainers, [1])
    bps.suspend()
    if bps.rank() == 1:
        bps.resume(1, 1, 0)
        take_steps(trainers, [2])
    expected = weights_after([3, 2, 1] if bps.size() == 1 else [3, 2])
    for model, _ in trainers:
        assert_close(list(model.parameters()), expected)


def test_a_job_goes_on_without_a_killed_rank_and_then_on_one_host(tmp_path):
    variables = job()
    with role("scheduler", variables) as scheduler:
        found = outcomes(variables, outlive_rank_2, tmp_path)
        assert [str(each) for each in found] == ["None", "None", "died"]
        assert ending(scheduler)[0] == 0


def resume_as_rank_0(hosts):
    with pytest.raises(ValueError, match="suspend"):
        bps.resume(hosts, 1, 0)
    bps.suspend()
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        bps.resume(hosts, 1, 0)
    total = bps.push_pull(torch.tensor(10 ** bps.rank()), average=False).item()
    return bps.rank(), total, any("keeps its own" in str(each.message) for each in warned)


def test_ranks_that_resume_with_one_number_keep_their_own_only_at_the_same_size():
    variables = job()
    with role("scheduler", variables) as scheduler:
        found = results(variables, resume_as_rank_0, RANKS)
        assert found == [(rank, 111, rank > 0) for rank in range(RANKS)]
        assert ending(scheduler)[0] == 0
    variables = job(DMLC_NUM_WORKER=2)
    with role("scheduler", variables):
        each = [{"DMLC_WORKER_ID": rank} for rank in range(2)]
        assert_all_say(outcomes(variables, resume_as_rank_0, 3, each=each), "rank 0 came twice")


def resume_again_and_again():
    for _ in range(3):
        bps.suspend()
        with pytest.raises(ValueError, match="keep their numbers"):
            bps.resume(1, 1, (bps.rank() + 1) % RANKS)
        bps.resume(1, 1, bps.rank())
    return bps.push_pull(torch.tensor(10 ** bps.rank()), average=False).item()


def test_ranks_that_meet_in_rank_0_resume_with_their_own_numbers():
    assert on_one_host(resume_again_and_again) == [111] * RANKS
