"""libask.byteps.torch: its calls, its optimizer, and how its ranks meet."""

import copy
import os
import shlex
import signal
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import libask
import libask.byteps.torch as bps
import numpy as np
import pytest
import torch
from byteps_ranks import (
    LOCAL_RANKS,
    RANKS,
    as_text,
    assert_all_say,
    await_listener,
    ending,
    job,
    loss_of,
    mean_loss_of,
    model_of,
    on_one_host,
    one_host,
    outcomes,
    results,
    role,
)
from harness import free_port
from libask.byteps import _worker
from lossy_relay import LossyRelay
from torch import nn
from torch.testing import assert_close
from torch_ranks import hosts_in_a_rack

CASES = []


def case(function):
    """A test that runs in each of three ranks."""
    CASES.append(function)
    return function


@case
def the_four_forms():
    for dtype in (torch.uint8, torch.int32, torch.int64, torch.half, torch.bfloat16, torch.double):
        base = torch.arange(12).reshape(3, 4).to(dtype)
        own = base * (bps.rank() + 1)
        assert bps.declare("x") == 0
        assert_close(bps.push_pull(own, name="x"), 2 * base)
        assert_close(bps.synchronize(bps.push_pull_async(own.T, False, "x")), 6 * base.T)
        assert_close(own, base * (bps.rank() + 1))
        column = own[:, 1]
        assert bps.push_pull_inplace(column, average=False) is column
        assert_close(own[:, 1], 6 * base[:, 1])
        assert_close(own[:, 2], base[:, 2] * (bps.rank() + 1))
        handle = bps.push_pull_async_inplace(own[0], name="row")
        while not bps.poll(handle):
            time.sleep(0.001)
        assert_close(bps.synchronize(handle)[2:], 2 * base[0, 2:])
        assert bps.synchronize(handle) is None
    with pytest.raises(TypeError, match="bool"):
        bps.push_pull(torch.tensor([True]), name="bool")


@case
def a_name_gives_the_new_sum_each_time():
    for step in range(1, 4):
        total = bps.push_pull(torch.full((step,), step * bps.rank()), average=False, name="again")
        assert total.tolist() == [3 * step] * step


@case
def names_match_in_any_order():
    long = "layer." * 200
    names = ["a", "b", long + "x", long + "y", "nul\0x", "nul\0y", "größe" * 60, "\udc80"]
    places = np.random.default_rng(bps.rank()).permutation(len(names)).tolist()
    handles = {i: bps.push_pull_async(torch.tensor(10**i), False, names[i]) for i in places}
    assert all(bps.synchronize(handle) == 3 * 10**i for i, handle in handles.items())


@case
def more_calls_than_a_group_holds():
    if bps.rank() == 0:
        time.sleep(0.5)
    handles = [bps.push_pull_async(torch.tensor(i), False, str(i)) for i in range(4200)]
    assert [bps.synchronize(handle).item() for handle in handles] == list(range(0, 12600, 3))


@case
def an_fp16_average_whose_sum_overflows():
    own = torch.full((1000,), 49152.0 + 4096 * bps.rank())
    expected = torch.full((1000,), 53248.0)
    assert_close(bps.push_pull(own.half(), name="half"), expected.half(), rtol=0, atol=0)
    compressed = bps.push_pull(own + 1, name="half", compression=bps.Compression.fp16)
    assert_close(compressed, expected, rtol=0, atol=0)


@case
def an_integer_sum_wraps_and_an_average_does_not():
    own = torch.tensor([2_000_000_000], dtype=torch.int32)
    assert bps.push_pull(own, average=False, name="sum").item() == 6_000_000_000 - 2**32
    assert bps.push_pull(own, name="mean").item() == 2_000_000_000


@case
def an_empty_tensor():
    assert bps.push_pull(torch.empty(0, 3), name="empty").shape == (0, 3)
    bps.broadcast_parameters({"empty": torch.empty(0)}, root_rank=1)


@case
def autograd_goes_through_push_pull():
    own = torch.ones(2, requires_grad=True)
    (bps.push_pull(own, average=False, name="grad") * (bps.rank() + 1)).sum().backward()
    assert own.grad.tolist() == [6, 6]


def pair(kind, options, **wrapping):
    """A model with a distributed optimizer, and its copy with a plain one."""
    model, plain = model_of(0), model_of(0)
    wrapping.setdefault("named_parameters", model.named_parameters())
    optimizer = bps.DistributedOptimizer(kind(model.parameters(), **options), **wrapping)
    assert isinstance(optimizer, kind)
    return model, optimizer, plain, kind(plain.parameters(), **options)


@case
def broadcasts():
    def made_by(rank):
        model = model_of(rank).append(nn.BatchNorm1d(1))
        model.register_buffer("mask", torch.tensor([rank == 2]))
        loss_of(model, rank)
        return model

    model = made_by(bps.rank())
    bps.broadcast_parameters(model.state_dict(), root_rank=2)
    assert_close(model.state_dict(), made_by(2).state_dict(), rtol=0, atol=0)
    for listed in (nn.Module.parameters, nn.Module.named_parameters):
        model = model_of(bps.rank())
        bps.broadcast_parameters(list(listed(model)), 1)
        assert_close(model.state_dict(), model_of(1).state_dict(), rtol=0, atol=0)
    assert bps.broadcast_object({"epoch": 7} if bps.rank() == 1 else None, 1) == {"epoch": 7}


@case
def the_state_of_a_fresh_adam():
    model, optimizer, plain, _ = pair(torch.optim.AdamW, {"lr": 0.1 * (bps.rank() + 1)})
    bps.broadcast_optimizer_state(optimizer, root_rank=0)
    assert optimizer.param_groups[0]["lr"] == 0.1
    assert not optimizer.state
    assert_close(model.state_dict(), plain.state_dict(), rtol=0, atol=0)


@case
def a_state_that_only_the_root_has_loaded_and_an_earlier_scheduler():
    plain = model_of(0)
    reference = torch.optim.Adam(plain.parameters(), lr=0.1)
    loss_of(plain, 0).backward()
    reference.step()
    model = copy.deepcopy(plain)
    inner = torch.optim.Adam(model.parameters(), lr=0.1)
    schedulers = [torch.optim.lr_scheduler.ExponentialLR(o, 0.5) for o in (inner, reference)]
    optimizer = bps.DistributedOptimizer(inner, model.named_parameters())
    if bps.rank() == 1:
        optimizer.load_state_dict(copy.deepcopy(reference.state_dict()))
    bps.broadcast_optimizer_state(optimizer, root_rank=1)
    hooked = []
    optimizer.register_step_post_hook(lambda *_: hooked.append(1))
    for step in range(3):
        optimizer.zero_grad()
        reference.zero_grad()
        loss_of(model, bps.rank(), step).backward()
        mean_loss_of(plain, step).backward()
        for each in (optimizer, reference, *schedulers):
            each.step()
    assert_close(model.state_dict(), plain.state_dict())
    assert len(hooked) == 3


@case
def backward_passes_per_step():
    model, optimizer, plain, reference = pair(
        torch.optim.SGD, {"lr": 0.1}, named_parameters=None, backward_passes_per_step=3
    )
    for step, passes in enumerate([3, 2, 3]):
        optimizer.zero_grad(set_to_none=step == 1)
        reference.zero_grad()
        for each in range(passes):
            loss_of(model, bps.rank(), step, each).backward()
            mean_loss_of(plain, step, each).backward()
        optimizer.step()
        reference.step()
    assert_close(model.state_dict(), plain.state_dict())
    optimizer.set_backward_passes_per_step(1)
    loss_of(model, 0).backward()
    with pytest.raises(AssertionError, match="backward_passes_per_step"):
        loss_of(model, 0).backward()


@case
def unused_sparse_and_thawed_parameters():
    weights = [nn.Parameter(torch.zeros(3, 2)) for _ in range(6)]
    *by_rank, unused, table, thawed = weights
    thawed.requires_grad = False
    optimizer = bps.DistributedOptimizer(torch.optim.SGD(weights, lr=3))
    for step in range(3):
        optimizer.zero_grad()
        thawed.requires_grad = step > 0
        row = nn.functional.embedding(torch.tensor([bps.rank()]), table, sparse=True)
        (by_rank[bps.rank()].sum() + row.sum() + bps.rank() * thawed.sum()).backward()
        optimizer.step()
    for weight, value in [*((w, -3) for w in by_rank), (unused, 0), (table, -3), (thawed, -6)]:
        assert_close(weight.data, torch.full((3, 2), float(value)))


@case
def clipping_needs_synchronize():
    model, optimizer, plain, reference = pair(
        torch.optim.SGD, {"lr": 1}, compression=bps.Compression.fp16
    )
    loss_of(model, bps.rank()).backward()
    mean_loss_of(plain).backward()
    optimizer.synchronize()
    for each in (model, plain):
        nn.utils.clip_grad_norm_(each.parameters(), 0.5)
    with optimizer.skip_synchronize():
        optimizer.step()
    reference.step()
    assert_close(model.state_dict(), plain.state_dict(), rtol=0, atol=1e-3)
    loss_of(model, bps.rank()).backward()
    nn.utils.clip_grad_norm_(model.parameters(), 0.01)
    with pytest.raises(RuntimeError, match="synchronize"):
        optimizer.step()


@case
def unscaling_needs_synchronize():
    model, optimizer, plain, reference = pair(torch.optim.SGD, {"lr": 1})
    scaler = torch.amp.GradScaler("cpu")
    scaler.scale(loss_of(model, bps.rank())).backward()
    mean_loss_of(plain).backward()
    optimizer.synchronize()
    with optimizer.skip_synchronize():
        scaler.step(optimizer)
    scaler.update()
    reference.step()
    assert_close(model.state_dict(), plain.state_dict())
    scaler.scale(loss_of(model, bps.rank())).backward()
    with pytest.raises(RuntimeError, match="synchronize"):
        scaler.step(optimizer)


@case
def a_closure_and_a_second_optimizer_for_one_model():
    model, optimizer, plain, reference = pair(torch.optim.LBFGS, {"max_iter": 3})
    optimizer = bps.DistributedOptimizer(torch.optim.LBFGS(model.parameters(), max_iter=3))

    def closure(model, loss_of, *seed):
        model.zero_grad()
        loss = loss_of(model, *seed)
        loss.backward()
        return loss

    loss = optimizer.step(lambda: closure(model, loss_of, bps.rank()))
    assert_close(loss, reference.step(lambda: closure(plain, mean_loss_of)))
    assert_close(model.state_dict(), plain.state_dict(), rtol=0, atol=1e-4)


@case
def forked_loader_workers_disturb_nothing():
    loader = torch.utils.data.DataLoader(range(4), num_workers=2, multiprocessing_context="fork")
    for epoch in range(2):
        pending = bps.push_pull_async(torch.ones(300_000), False, "across the fork")
        sums = [bps.push_pull(batch + epoch, False, "batch").item() for batch in loader]
        assert sums == [3 * (i + epoch) for i in range(4)]
        assert bps.synchronize(pending).eq(3).all()


@pytest.mark.parametrize("function", CASES)
def test_in_three_ranks(function):
    on_one_host(function, ASK_BACKEND="softswitch")


def train(images, labels, epochs):
    """Every batch of 60 is shared among the ranks."""
    images, labels = torch.from_numpy(images), torch.from_numpy(labels)
    torch.manual_seed(bps.rank())
    model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    if bps.size() > 1:
        optimizer = bps.DistributedOptimizer(optimizer, model.named_parameters())
        bps.broadcast_parameters(model.state_dict(), root_rank=0)
        bps.broadcast_optimizer_state(optimizer, root_rank=0)
    for batch in torch.arange(1440).repeat(epochs).split(60):
        own = batch[bps.rank() :: bps.size()]
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images[own]), labels[own]).backward()
        optimizer.step()
    accuracy = model(images[1440:]).argmax(1).eq(labels[1440:]).float().mean().item()
    return accuracy, nn.utils.parameters_to_vector(model.parameters()).detach().numpy()


def test_digits_train_as_in_one_process_and_to_the_same_bits_under_loss():
    from sklearn.datasets import load_digits
    from sklearn.utils import shuffle

    images, labels = shuffle(*load_digits(return_X_y=True), random_state=0)
    work = (train, images.astype(np.float32) / 16, labels, 5)
    ((alone, weights_alone),) = results({}, *work, each=[{}])
    runs = []
    for loss in (0, 0.03):
        variables = job()
        with role("scheduler", variables) as scheduler:
            await_listener(variables)
            with LossyRelay(variables["DMLC_PS_ROOT_PORT"], loss) as relay:
                runs += results(variables | {"DMLC_PS_ROOT_PORT": relay.port}, *work)
                assert ending(scheduler) == (0, "")
        assert (relay.lost > 20) == (loss > 0)
    assert len({weights.tobytes() for _, weights in runs}) == 1
    accuracy, weights = runs[0]
    print(f"accuracy {accuracy:.4f}, and {alone:.4f} in one process; {relay.lost} packets lost")
    assert alone > 0.93
    assert accuracy == pytest.approx(alone, abs=0.01)
    assert np.abs(weights - weights_alone).max() < 0.05


def push_own_size():
    bps.push_pull(torch.ones(4 + (bps.rank() == 1)), name="bias")


def test_tensors_of_different_sizes():
    variables = job()
    with role("scheduler", variables) as scheduler:
        errors = outcomes(variables, push_own_size)
        status, said = ending(scheduler)
    assert status == 1
    assert_all_say([*errors, said], r'length of their call "bias".*rank 1 has 5')


def push_own_shape():
    bps.push_pull(torch.ones((2, 3) if bps.rank() == 1 else (3, 2)), name="w")


def broadcast_own_shape():
    bps.broadcast_parameters({"w": torch.ones((2, 3) if bps.rank() == 1 else (3, 2))}, 0, "")


@pytest.mark.parametrize("function", [push_own_shape, broadcast_own_shape])
def test_tensors_of_different_shapes(function):
    errors = outcomes(*one_host(function), each=LOCAL_RANKS)
    assert_all_say(errors, 'shape or type of their call "w"')
    assert "rank 1 has float32[2, 3]" in str(errors[1])


def sum_and_carrier(value):
    total = bps.push_pull(torch.tensor(value), average=False, name="x").item()
    return total, _worker.current()._group.info().backend


def test_the_default_backend_uses_only_a_switch_that_is_named_and_up():
    assert on_one_host(sum_and_carrier, 1) == [(3, "none")] * RANKS
    with libask.Switch("127.0.0.1:0") as switch:
        assert on_one_host(sum_and_carrier, 1, ASK_SWITCH=switch.address)[0] == (3, "softswitch")
        bound = one_host(bps.rank, ASK_SWITCH=switch.address, ASK_BACKEND="tofino")
        assert_all_say(outcomes(*bound, each=LOCAL_RANKS), "tofino")
    assert on_one_host(sum_and_carrier, 1, ASK_SWITCH=switch.address) == [(3, "none")] * RANKS


def sum_while_a_successor_runs(folder):
    (folder / str(bps.rank())).touch()
    while not (folder / "successor").exists():
        time.sleep(0.01)
    return sum_and_carrier(1)


def test_a_restart_with_the_same_variables_does_not_meet_its_predecessor(tmp_path):
    with libask.Switch("127.0.0.1:0") as switch, ThreadPoolExecutor(1) as pool:
        same = {"ASK_SWITCH": switch.address, "DMLC_PS_ROOT_PORT": free_port(), "ASK_RUN": "7"}
        first = pool.submit(on_one_host, sum_while_a_successor_runs, tmp_path, **same)
        try:
            while len(list(tmp_path.iterdir())) < RANKS and not first.done():
                time.sleep(0.01)
            assert on_one_host(sum_and_carrier, 100, **same) == [(300, "softswitch")] * RANKS
        finally:
            (tmp_path / "successor").touch()
        assert first.result() == [(3, "softswitch")] * RANKS


def test_hosts_that_slurm_launched_in_steps_of_their_own_meet():
    variables = job(SLURM_JOB_ID=5)
    each = [{"DMLC_WORKER_ID": rank, "SLURM_STEP_ID": rank} for rank in range(RANKS)]
    with role("scheduler", variables | {"SLURM_STEP_ID": 9}) as scheduler:
        assert results(variables, sum_and_carrier, 1, each=each) == [(3, "softswitch")] * RANKS
        assert ending(scheduler) == (0, "")


@pytest.mark.parametrize("variable", ["ASK_BYTEPS_INSECURE", "ASK_INSECURE", "ASK_KEY_FILE"])
def test_a_key_or_going_without_one_holds_for_the_roles_that_connect_too(variable, tmp_path):
    (key := tmp_path / "key").write_text(os.urandom(16).hex())
    key.chmod(0o600)
    script = shlex.join([sys.executable, "-c", "from libask.byteps._worker import init; init()"])
    with hosts_in_a_rack(2) as hosts, ExitStack() as stack:
        variables = job(DMLC_NUM_WORKER=2, DMLC_PS_ROOT_URI=hosts[0].address)
        variables[variable] = key if variable == "ASK_KEY_FILE" else 1
        with hosts[0].entered():
            roles = [stack.enter_context(role("scheduler", variables))]
        for number, host in enumerate(hosts):
            with host.entered():
                worker = role("worker", variables | {"DMLC_WORKER_ID": number}, script)
                roles.append(stack.enter_context(worker))
        assert [ending(each) for each in roles] == [(0, "")] * 3


def test_a_wrong_role():
    variables = job()
    each = [{"DMLC_WORKER_ID": rank} for rank in range(RANKS)]
    each[2]["DMLC_ROLE"] = "server"
    with role("scheduler", variables):
        assert_all_say(outcomes(variables, bps.rank, each=each), "DMLC_ROLE is 'server'")


def test_a_worker_that_was_launched_as_a_server():
    variables = job(DMLC_NUM_WORKER=2)
    with role("scheduler", variables), role("server", variables | {"DMLC_WORKER_ID": 1}):
        await_listener(variables)
        errors = outcomes(variables, bps.rank, each=[{"DMLC_WORKER_ID": 0, "ASK_TIMEOUT": 3}])
    assert_all_say(errors, "rank 1 of 2 never joined.*DMLC_ROLE=worker")


def test_a_busy_port():
    with socket.create_server(("127.0.0.1", 0)) as squatter:
        port = squatter.getsockname()[1]
        variables = job(DMLC_PS_ROOT_PORT=port, ASK_TIMEOUT=1)
        with role("scheduler", variables) as scheduler:
            errors = outcomes(variables, bps.rank)
            status, said = ending(scheduler)
    assert status == 1
    assert_all_say([said], f"{port}.*in use")
    assert_all_say(errors, f"{port}.*DMLC_PS_ROOT_PORT free")


def die_as(victim):
    bps.push_pull(torch.ones(1), name="all are here")
    if bps.rank() == victim:
        os.kill(os.getpid(), signal.SIGKILL)
    bps.push_pull(torch.ones(1), name="one is not")


@pytest.mark.parametrize("victim", [0, 2])
def test_a_killed_rank(victim):
    variables = job()
    with role("scheduler", variables) as scheduler:
        errors = outcomes(variables, die_as, victim)
        status, said = ending(scheduler)
    assert str(errors.pop(victim)) == "died"
    assert status == 1
    assert_all_say([*errors, said], f"lost rank {victim}")


@pytest.mark.parametrize(
    ("variables", "complaint"),
    [
        ({"DMLC_WORKER_ID": 3}, "DMLC_WORKER_ID is '3'.* 0 to 2"),
        ({"DMLC_WORKER_ID": ""}, "DMLC_WORKER_ID is not set"),
        ({"BYTEPS_LOCAL_SIZE": 2}, "BYTEPS_LOCAL_RANK is not set"),
        ({"DMLC_PS_ROOT_PORT": "http"}, "DMLC_PS_ROOT_PORT is 'http'"),
        ({"BYTEPS_ENABLE_ASYNC": 1}, "BYTEPS_ENABLE_ASYNC"),
    ],
)
def test_bad_variables(monkeypatch, variables, complaint):
    for name, value in as_text(job(DMLC_WORKER_ID=0) | variables).items():
        monkeypatch.setenv(name, value)
    with pytest.raises(ValueError, match=complaint):
        bps.init()
    with pytest.raises(ValueError, match="init"):
        bps.rank()
