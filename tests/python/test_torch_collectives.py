"""The backend's collectives against Gloo's, and its errors."""

import os
import re
import select
import signal
import socket
import subprocess
import sys
import warnings
from datetime import timedelta
from pathlib import Path

import libask
import numpy as np
import pytest
import tomllib
import torch
from libask.torch import ProcessGroupAsk
from libask.torch._seals import Seals
from torch import distributed as dist
from torch.distributed import ReduceOp
from torch.distributed import _functional_collectives as functional
from torch.distributed.nn import functional as differentiable
from torch.testing import assert_close
from torch_ranks import (
    TIMEOUT,
    all_gather_single,
    await_all,
    error_of,
    hosts_in_a_rack,
    init,
    reduce_scatter_single,
    run_ranks,
)

INTEGERS = [torch.int8, torch.uint8, torch.int32, torch.int64]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
# It lacks complex numbers. Its averages and reduce_scatter are made here of what it has.
HAS_OLD_GLOO = torch.__version__ < "2.8"
TYPES = [*INTEGERS, *FLOATS, torch.bool, *([] if HAS_OLD_GLOO else [torch.complex64])]
BITWISE = [ReduceOp.BAND, ReduceOp.BOR, ReduceOp.BXOR]
ARITHMETIC = [ReduceOp.SUM, ReduceOp.PRODUCT, ReduceOp.MIN, ReduceOp.MAX]


def operators_for(dtype):
    if dtype.is_complex:
        return [ReduceOp.SUM, ReduceOp.AVG]
    return ARITHMETIC + ([ReduceOp.AVG] if dtype.is_floating_point else BITWISE)


def draw(dtype, *shape):
    """Small whole numbers, whose sums and products every type holds exactly."""
    numbers = torch.randint(0 if dtype in (torch.uint8, torch.bool) else -3, 3, shape)
    return (numbers + 1j * numbers.flip(0) if dtype.is_complex else numbers).to(dtype)


def all_collectives(group, dtype, shape, prepare):
    """Every result by name. `prepare` lays a tensor out."""
    torch.manual_seed(dist.get_rank())
    ranks, rank, last = group.size(), group.rank(), group.size() - 1
    results = {}

    def one(times=1):
        return prepare(draw(dtype, times * shape[0], *shape[1:]))

    def each():
        return [one() for _ in range(ranks)]

    def keep(name, value):
        results[name] = value
        return value

    is_limited = group.name() == "gloo" and HAS_OLD_GLOO

    def all_reduce(tensor, op):
        is_made = is_limited and op == ReduceOp.AVG
        dist.all_reduce(tensor, ReduceOp.SUM if is_made else op, group)
        return tensor.div_(ranks) if is_made else tensor

    for op in operators_for(dtype):
        keep(f"all_reduce {op}", all_reduce(one(), op))
    dist.reduce(reduced := one(), group=group, group_dst=last)
    keep("reduce", reduced if rank == last else None)
    dist.broadcast(keep("broadcast", one()), group=group, group_src=last)
    dist.all_gather(keep("all_gather", each()), one(), group)
    all_gather_single(keep("all_gather_single", one(ranks)), one(), group)
    dist.scatter(keep("scatter", one()), each() if rank == last else None, None, group, False, last)
    if not dtype.is_complex:  # Gloo has none for these.
        gathered = keep("gather", each() if rank == last else None)
        dist.gather(one(), gathered, group=group, group_dst=last)
        share, shares = keep("reduce_scatter", one()), each()
        if is_limited:
            share.copy_(all_reduce(torch.stack(shares), ReduceOp.MAX)[rank])
        else:
            dist.reduce_scatter(share, shares, ReduceOp.MAX, group)
        reduce_scatter_single(keep("reduce_scatter_single", one()), one(ranks), group=group)
    dist.barrier(group)
    return results


def strided(tensor):
    return torch.stack([tensor, tensor], -1)[..., 0]


def sparse_sum(group, dtype, sparse_dims):
    """Rank 1 gives nothing, and the others give each entry twice."""
    torch.manual_seed(dist.get_rank())
    count, shape = 0 if group.rank() == 1 else 40, (50, 7, 3)
    indices = torch.stack([torch.randint(size, (count,)) for size in shape[:sparse_dims]])
    values = draw(dtype, 2 * count, *shape[sparse_dims:])
    tensor = torch.sparse_coo_tensor(indices.repeat(1, 2), values, shape, check_invariants=True)
    dist.all_reduce(tensor, group=group)
    return tensor.coalesce()


@pytest.mark.parametrize(
    ("ranks", "backend"), [(1, "auto"), (2, "softswitch"), (3, "auto"), (4, "softswitch")]
)
def test_every_collective_equals_gloos(ranks, backend):
    def compare(_):
        ours, gloo = dist.group.WORLD, dist.new_group(backend="gloo")
        cases = [(dtype, (5, 3), torch.clone) for dtype in TYPES]
        cases += [(torch.float32, (700, 9), strided), (torch.bfloat16, (5, 3), strided)]
        for dtype, shape, prepare in cases:
            found = all_collectives(ours, dtype, shape, prepare)
            expected = all_collectives(gloo, dtype, shape, torch.clone)
            assert_close(found, expected, msg=lambda text, dtype=dtype: f"{dtype}: {text}")
        for case in [(torch.float32, 1), (torch.float64, 2), (torch.int64, 3), (torch.bfloat16, 1)]:
            assert_close(sparse_sum(ours, *case), sparse_sum(gloo, *case))
        assert ours.group.info().backend == ("none" if backend == "auto" else backend)
        return ours.group.info().calls

    assert min(run_ranks(ranks, compare, ASK_BACKEND=backend)) > 100


def test_empty_and_unusual_tensors():
    def work(rank):
        for name, found in all_collectives(dist.group.WORLD, torch.int32, (0, 3), strided).items():
            assert all(each.numel() == 0 for each in (found if found is not None else [])), name
        dist.all_reduce(nothing := torch.zeros(0, 2).to_sparse())
        assert nothing.shape == (0, 2)
        dist.all_reduce(scalar := torch.tensor(rank + 1, dtype=torch.int16))
        assert scalar == 3
        dist.all_reduce(large := torch.full((3,), 60000.0).half(), ReduceOp.AVG)
        assert large.tolist() == [60000] * 3
        for value in (torch.tensor([2_000_000_000], dtype=torch.int32), torch.tensor([3e38])):
            dist.all_reduce(average := value.clone(), ReduceOp.AVG)
            assert average == value
        dist.all_reduce(wrapped := torch.tensor([2_000_000_000], dtype=torch.int32))
        assert wrapped == 4_000_000_000 - 2**32
        dist.all_reduce(weight := strided(torch.ones(3)).requires_grad_())
        assert weight.tolist() == [2] * 3
        with torch.inference_mode():
            dist.all_reduce(inferred := torch.ones(3, 2).t())
            assert inferred.sum() == 12
        whole = torch.full((4,), rank)
        all_gather_single(whole, whole[2 * rank : 2 * rank + 2])
        assert whole.tolist() == [0, 0, 1, 1]
        reduce_scatter_single(whole[:2], whole)
        assert whole[:2].tolist() == [2 * rank] * 2
        return True

    assert run_ranks(2, work) == [True] * 2


def test_objects_subgroups_and_asynchronous_and_coalesced_calls():
    def work(rank):
        dist.all_gather_object(gathered := [None] * 3, "x" * rank)
        assert gathered == ["", "x", "xx"]
        dist.broadcast_object_list(objects := [{"from": rank}], 2)
        assert objects == [{"from": 2}]
        dist.gather_object(rank, at_root := [None] * 3 if rank == 1 else None, 1)
        assert at_root == ([0, 1, 2] if rank == 1 else None)
        dist.scatter_object_list(share := [None], ["a", "bb", "c"], 0)
        assert share == [["a", "bb", "c"][rank]]

        pair = dist.new_group([1, 2], device_id=torch.device("cuda", 0))
        if rank:
            dist.all_reduce(total := torch.tensor([rank]), group=pair)
            assert (total, dist.get_backend(pair), pair.name()) == (3, "ask", "ask")
            dist.destroy_process_group(pair)
            assert "closed" in error_of(pair.barrier)

        tensors = [torch.full((1000,), i) for i in range(20)]
        works = [dist.all_reduce(tensor, async_op=True) for tensor in tensors]
        for i, each in reversed(list(enumerate(works))):
            assert each.wait() and each.is_completed() and each.is_success()
            assert each.get_future().wait()[0].eq(3 * i).all()

        tensors = [torch.ones(2), torch.ones(3, dtype=torch.int64)]
        with dist._coalescing_manager():
            for tensor in tensors:
                dist.all_reduce(tensor)
        assert [tensor.tolist() for tensor in tensors] == [[3] * 2, [3] * 3]
        outputs = [[torch.zeros(1), torch.zeros(2)] for _ in range(3)]
        dist.all_gather_coalesced(outputs, [torch.full((n,), rank * 1.0) for n in (1, 2)])
        assert [torch.cat(row).tolist() for row in outputs] == [[r] * 3 for r in range(3)]
        assert functional.all_reduce(torch.ones(2), "sum", dist.group.WORLD).tolist() == [3, 3]

        def twice(future):
            dist.all_reduce(tensor := future.value()[0])
            return tensor

        assert dist.all_reduce(torch.ones(1), async_op=True).get_future().then(twice).wait() == 9
        return True

    assert run_ranks(3, work) == [True] * 3


def test_what_is_not_supported_says_so():
    def work(_):
        tensor = torch.ones(2)
        errors = [
            error_of(dist.all_reduce, tensor, dist._make_nccl_premul_sum(2.0)),
            error_of(dist.group.WORLD.set_timeout, TIMEOUT),
        ]
        dist.barrier()
        await_all()
        return [*errors, error_of(dist.all_reduce, tensor.bool(), ReduceOp.AVG)]

    for errors in run_ranks(2, work):
        assert all("does not support" in error for error in errors), errors


def forget_libask_torch():
    for name in [name for name in sys.modules if name.startswith("libask.torch")]:
        del sys.modules[name]


@pytest.mark.skipif(torch.__version__ < "2.14", reason="this PyTorch reads no entry points")
def test_an_installed_package_needs_no_import(tmp_path):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    ((section, entries),) = project["entry-points"].items()
    (metadata := tmp_path / "libask-0.dist-info").mkdir()
    (metadata / "entry_points.txt").write_text(f"[{section}]\nask = {entries['ask']}\n")

    def work(rank, folder):
        forget_libask_torch()
        del dist.Backend._plugins["ASK"]
        sys.path.append(str(tmp_path))
        init("ask", rank, 1, folder)
        return dist.group.WORLD.name()

    assert run_ranks(1, work, None) == ["ask"]


def test_too_old_a_torch_is_refused_at_import():
    def work(process, _):
        torch.__version__ = ["2.6.0+cu124", "2.7.0a0+git1234", "2.10.0"][process]
        forget_libask_torch()
        return error_of(__import__, "libask.torch")

    refusal = "ImportError: libask.torch needs PyTorch 2.7 or later, and this is 2.6.0+cu124"
    assert run_ranks(3, work, None) == [refusal, "no error", "no error"]


def test_large_tensors_travel_in_pieces():
    def work(rank):
        size, group = 2**21 + 3, dist.group.WORLD.group
        ramp, before = torch.arange(size, dtype=torch.float32), group.info().calls
        dist.all_reduce(total := strided(ramp + rank))
        assert group.info().calls == before + 3
        assert total.equal(2 * ramp + 1)
        dist.reduce(most := ramp + rank, 0, ReduceOp.MAX)
        assert most.equal(ramp + 1)
        dist.broadcast(given := torch.complex(ramp, -ramp) * rank, 1)
        assert given.equal(torch.complex(ramp, -ramp))
        return error_of(dist.all_reduce, torch.ones(2**20 * (2 + rank)))

    assert all("float32[3145728]" in error for error in run_ranks(2, work))


def test_a_barrier_ends_after_all_that_came_before_it():
    def work(_):
        works = [dist.all_reduce(strided(torch.ones(2**20)), async_op=True) for _ in range(4)]
        dist.barrier()
        return [each.is_completed() for each in works]

    assert run_ranks(2, work) == [[True] * 4] * 2


def test_expanded_tensors_and_differentiable_collectives_equal_gloos():
    def results(rank, group):
        dist.all_reduce(expanded := (torch.arange(9.0) + rank)[:3].expand(2, 3), group=group)
        found = [expanded]
        for collective in (
            lambda x: torch.stack(differentiable.all_gather(x, group)),
            lambda x: differentiable.all_reduce(x, group=group),
            lambda x: differentiable.all_to_all_single(torch.empty(4), x, group=group),
        ):
            given = (torch.arange(4.0) + 10 * rank).requires_grad_()
            ((rank + 1) * collective(given).square()).sum().backward()
            collective(given).sum().backward()  # Its gradient is an expanded 1.
            found.append(given.grad)
        return found

    def work(rank):
        assert_close(results(rank, dist.group.WORLD), results(rank, dist.new_group(backend="gloo")))
        uneven = torch.arange(2.0) if rank else torch.ones(1).expand(2)
        return error_of(dist.all_reduce, uneven)

    assert "is expanded, and cannot hold the result" in run_ranks(2, work)[0]


@pytest.mark.parametrize("prepare", [torch.clone, strided])
def test_send_recv_and_all_to_all(prepare):
    def message(sender, receiver, size=3):
        return prepare(torch.arange(size) + 100 * sender + 10 * receiver)

    def work(rank):
        after, before, blank = (rank + 1) % 3, (rank - 1) % 3, message(9, 9)
        sending = dist.isend(message(rank, after), after, tag=5)
        assert dist.recv(blank, tag=5) == before and sending.wait()
        assert blank.equal(message(before, rank))
        ring = [
            dist.P2POp(dist.isend, message(rank, before), before),
            dist.P2POp(dist.irecv, blank, after),
        ]
        assert all(each.wait() for each in dist.batch_isend_irecv(ring))
        assert blank.equal(message(after, rank))

        given = [message(rank, other, rank + 2 * other) for other in range(3)]
        wanted = [message(other, rank, other + 2 * rank) for other in range(3)]
        dist.all_to_all(got := [prepare(each * 0) for each in wanted], given)
        assert_close(got, wanted)
        whole, sizes = prepare(torch.cat(wanted) * 0), [[*map(len, x)] for x in (wanted, given)]
        started = dist.all_to_all_single(whole, prepare(torch.cat(given)), *sizes, async_op=True)
        assert started.get_future().wait()[0].equal(torch.cat(wanted))

        pair, objects = dist.new_group([1, 2]), [{"from": rank}]
        if rank:
            (dist.send_object_list if rank == 1 else dist.recv_object_list)(objects, 3 - rank, pair)
        dist.barrier()
        return objects[0]["from"]

    assert run_ranks(3, work) == [0, 1, 1]


def test_a_monitored_barrier_names_the_rank_that_stays_away():
    def work(rank):
        dist.monitored_barrier()
        dist.monitored_barrier(dist.new_group(backend="gloo"))
        error = rank or error_of(dist.monitored_barrier, timeout=timedelta(seconds=0.2))
        dist.barrier()
        return error

    assert "Rank 1 failed to pass monitoredBarrier" in run_ranks(2, work)[0]


@pytest.mark.parametrize("names", ["cpu:ask,cuda:other", "cuda:other,cpu:ask"])
def test_another_backend_keeps_its_device(names):
    """A Gloo of another name stands in for NCCL."""
    made, gpu = [], torch.device("cuda", 1)

    def create(store, rank, ranks, timeout):
        made.append(dist.ProcessGroupGloo(store, rank, ranks, timeout))
        return made[-1]

    def work(rank, folder):
        dist.Backend.register_backend("other", create, devices=["cuda"])
        init(names, rank, 2, folder)
        groups = [dist.group.WORLD, dist.new_group(device_id=gpu)]
        assert [group._get_backend(gpu) for group in groups] == made
        assert list(dist.distributed_c10d._world.pg_map) == groups
        for group in groups:
            before = group.group.info().calls
            dist.all_reduce(total := torch.ones(1), group=group)
            assert (total, group.group.info().calls) == (2, before + 1)
        dist.destroy_process_group(groups[1])
        return error_of(dist.new_group, backend=names.replace("other", "nccl"))

    if dist.is_nccl_available():
        pytest.skip("needs a PyTorch without CUDA, which takes a GPU's name on trust")
    assert all("NCCL" in error for error in run_ranks(2, work, None))


def test_different_sizes_are_named_on_every_rank():
    for error in run_ranks(3, lambda rank: error_of(dist.all_reduce, torch.ones(70 + rank // 2))):
        assert "70" in error and "71" in error and "rank 2" in error


def on_tensor(collective):
    return lambda tensor, group: collective(tensor, group=group)


COLLECTIVES = {
    "all_reduce": on_tensor(dist.all_reduce),
    "reduce": lambda t, g: dist.reduce(t, 0, group=g),
    "broadcast": lambda t, g: dist.broadcast(t, 0, g),
    "all_gather": lambda t, g: dist.all_gather([t.clone(), t.clone()], t, g),
    "all_gather_single": lambda t, g: all_gather_single(torch.cat([t, t]), t, g),
    "gather": lambda t, g: dist.gather(t, None if g.rank() else [t.clone(), t.clone()], 0, g),
    "scatter": lambda t, g: dist.scatter(t, None if g.rank() else [t.clone(), t.clone()], 0, g),
    "reduce_scatter": lambda t, g: dist.reduce_scatter(t, [t.clone(), t.clone()], group=g),
    "reduce_scatter_single": lambda t, g: reduce_scatter_single(t, torch.cat([t, t]), group=g),
    "coalesced": lambda t, g: g.allreduce_coalesced([torch.ones(2), t]).wait(),
    "sparse": lambda t, g: dist.all_reduce(t.to_sparse(), group=g),
}


def test_ranks_that_disagree_on_shape_or_type_all_get_an_error():
    shapes = torch.ones(3, 2), torch.ones(2, 3)
    flat, types = (torch.ones(6), torch.ones(2, 3)), (torch.ones(6).bool(), torch.ones(6).byte())
    cases = {name: (call, shapes) for name, call in COLLECTIVES.items()}
    cases |= {
        "flat": (COLLECTIVES["all_reduce"], flat),
        "sparse and flat": (COLLECTIVES["sparse"], flat),
        "bool": (COLLECTIVES["broadcast"], types),
        "complex": (lambda t, g: g.allreduce([t]).wait(), (torch.ones(3) * 1j, torch.ones(6))),
        "dense dimensions": (on_tensor(dist.all_reduce), [shapes[0].to_sparse(n) for n in (1, 2)]),
        "lists": (lambda t, g: g.allreduce_coalesced(t).wait(), [[flat[0]], [flat[0]] * 2]),
    }

    def work(rank):
        errors = {}
        for name, (call, tensors) in cases.items():
            errors[name] = error_of(call, tensors[rank], group := dist.new_group())
            dist.barrier()
            dist.destroy_process_group(group)
        dist.all_reduce(total := torch.ones([1] * rank))
        assert total.item() == 2
        return errors

    for errors in run_ranks(2, work):
        assert "disagree on the collective" in errors.pop("lists")
        assert [name for name, error in errors.items() if "shape or type" not in error] == []


def test_a_list_of_another_shape_is_refused():
    def work(_):
        return error_of(dist.all_gather, [torch.ones(2, 3)], torch.ones(3, 2))

    assert "is float32[2, 3], and needs to be float32[3, 2]" in run_ranks(1, work)[0]


def test_one_ranks_bad_argument_reaches_the_others():
    def work(rank):
        return error_of(all_gather_single, torch.ones(2 + rank), torch.ones(1))

    assert all("has 3 torch.float32, and needs 2" in error for error in run_ranks(2, work))


@pytest.mark.parametrize("victim", [0, 2])
def test_a_killed_rank_is_named(victim):
    def work(rank):
        others = dist.new_group(backend="gloo")
        dist.barrier(others)
        if rank == victim:
            os.kill(os.getpid(), signal.SIGKILL)
        return error_of(dist.all_reduce, torch.ones(5))

    errors = run_ranks(3, work)
    assert errors.pop(victim) is None
    assert all(f"rank {victim}" in error for error in errors), errors


def test_timeouts():
    def work(rank):
        short = timedelta(seconds=0.2)
        groups = [dist.new_group(), dist.new_group(), dist.new_group(timeout=timedelta(seconds=3))]
        errors = rank or [
            error_of(dist.barrier(groups[0], async_op=True).wait, short),
            error_of(dist.barrier, groups[1], timeout=short),
            error_of(dist.barrier, groups[2]),
        ]
        dist.barrier()
        return errors

    waiting, at_barrier, of_group = run_ranks(2, work)[0]
    assert "timed out after 0.2 s" in waiting and "timed out after 0.2 s" in at_barrier
    assert "timed out after 3 s: rank 1" in of_group


def test_a_rank_that_never_comes_is_named():
    def work(rank, folder):
        return error_of(init, "ask", rank, 2, folder, timedelta(seconds=0.3))

    assert "rank 1 did not join" in run_ranks(1, work, None)[0]


def test_failures_to_open_reach_every_rank_and_the_store_serves_again():
    def work(rank, folder):
        attempts = [{"root": address}, {"switch": address} if rank == 2 else {}]
        attempts.append({"backend": "none", "colour": 1} if rank == 1 else {})
        errors = [error_of(init, "ask", rank, 3, folder, pg_options=each) for each in attempts]
        for _ in range(2):
            init("ask", rank, 3, folder)
            dist.all_reduce(total := torch.ones(1))
            assert total == 3
            dist.destroy_process_group()
        return errors

    with socket.create_server(("127.0.0.1", 0)) as busy:
        address = f"127.0.0.1:{busy.getsockname()[1]}"
        for port, switch, setting in run_ranks(3, work, None):
            assert "rank 0" in port and address in port and "in use" in port
            assert "no ASK_SWITCH, and rank 2 has" in switch
            assert "rank 1" in setting and "colour" in setting


@pytest.fixture
def switch():
    command = [os.environ["ASK_COMMAND"], "switch", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env={}) as process:
        try:
            yield next(line for line in process.stderr if "listening on" in line).split()[-1]
        finally:
            process.terminate()


def test_two_jobs_and_their_subgroups_share_a_switch(switch):
    def work(process, folder):
        job, rank = divmod(process, 2)
        Path(folder, f"job{job}").mkdir(exist_ok=True)
        init("ask", rank, 2, f"{folder}/job{job}")
        totals = []
        for group in dist.group.WORLD, dist.new_group(pg_options={"fixed_point": True}):
            dist.all_reduce(total := torch.tensor([process, 1e-20]), group=group)
            info = group.group.info()
            assert (info.address, info.backend, info.calls_on_hosts) == ("", "softswitch", 0)
            totals.append((total[0].item(), bool(total[1])))
        dist.FileStore(f"{folder}/all", -1).set(str(process), "")
        dist.FileStore(f"{folder}/all", -1).wait([str(other) for other in range(4)])
        return totals

    expected = [[(total, True), (total, False)] for total in (1, 1, 5, 5)]
    assert run_ranks(4, work, None, ASK_SWITCH=switch) == expected


def test_a_restart_does_not_meet_its_predecessor(switch):
    """Each attempt has the same store and launcher's id, and the first is still at the switch."""

    def work(rank, folder):
        store = dist.FileStore(f"{folder}/store", -1)
        attempts = [ProcessGroupAsk(store, rank, 2, TIMEOUT, {}) for _ in range(2)]
        tensors = torch.tensor([1 + rank]), torch.tensor([100 + 100 * rank])
        calls = [attempts[i].allreduce([tensors[i]]) for i in (rank, 1 - rank)]
        assert all(call.wait() for call in calls)
        for attempt in attempts:
            attempt.shutdown()
        return [tensor.item() for tensor in tensors]

    assert run_ranks(2, work, None, ASK_SWITCH=switch, TORCHELASTIC_RUN_ID="7") == [[3, 300]] * 2


def test_a_named_backend_is_binding_and_auto_does_without_a_switch_that_is_down(switch):
    def work(rank, folder):
        error = error_of(init, "ask", rank, 2, folder, pg_options={"backend": "tofino"})
        with warnings.catch_warnings(record=True) as said:
            init("ask", rank, 2, folder, pg_options={"switch": down})
        dist.all_reduce(total := torch.ones(1))
        return error, total.item(), [str(each.message) for each in said]

    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        down = f"127.0.0.1:{unused.getsockname()[1]}"
        errors, totals, said = zip(*run_ranks(2, work, None, ASK_SWITCH=switch), strict=True)
    assert all("tofino" in error and "softswitch" in error for error in errors), errors
    assert totals == (2, 2)
    assert any(f"goes on without {down}" in warning for warning in said[0])


def test_the_store_carries_no_secret_on_one_host_and_does_not_stand_in_for_a_key():
    def work(rank, folder):
        keys = [
            {"secret": bytes([rank]) * 16, "join_timeout": 1},
            {"secret": b"a" * 16} if rank else {},
        ]
        errors = [error_of(init, "ask", rank, 2, folder, pg_options=each) for each in keys]
        init("ask", rank, 2, folder)
        dist.barrier()
        return errors, re.findall(rb'"[0-9a-f]{64}"', Path(folder, "store").read_bytes())

    for (wrong, lacking), secrets in run_ranks(2, work, None):
        assert wrong != "no error" and "rank 0 has no ASK_KEY_FILE" in lacking
        assert secrets == []


def test_ranks_on_several_hosts_find_rank_0():
    """The store's host knows it by a loopback address, as where Debian resolves its own name."""

    def work(rank, _):
        with hosts[rank].entered():
            store = dist.TCPStore(hosts[0].address if rank else "127.0.0.1", 7100, 3, rank == 0)
            dist.init_process_group("ask", store=store, rank=rank, world_size=3)
            groups = [dist.group.WORLD, dist.new_group([1, 2])][: 2 if rank else 1]
            addresses = [group.group.info().address.partition(":")[0] for group in groups]
            dist.all_to_all_single(senders := torch.zeros(3), torch.full((3,), float(rank)))
            assert senders.tolist() == [0, 1, 2]
            dist.barrier()
            return addresses

    with hosts_in_a_rack(3) as hosts:
        found = run_ranks(3, work, None)
    assert found == [[hosts[0].address], ["", hosts[1].address], ["", ""]]


@pytest.mark.parametrize("has_key", [True, False])
def test_with_a_key_nothing_that_gloo_carries_can_be_read(has_key):
    """The run without a key shows that the capture would have seen it."""
    text, eth_p_all, so_rcvbufforce = b"the quarterly payroll, " * 20, socket.htons(3), 33

    def work(rank, _):
        own, other = (torch.tensor([*text, each], dtype=torch.uint8) for each in (rank, 1 - rank))
        with (
            hosts[rank].entered(),
            socket.socket(socket.AF_PACKET, socket.SOCK_RAW, eth_p_all) as tap,
        ):
            tap.setsockopt(socket.SOL_SOCKET, so_rcvbufforce, 16 << 20)
            store = dist.TCPStore(hosts[0].address, 7100, 2, rank == 0)
            options = {"secret": b"a" * 16} if has_key else None
            dist.init_process_group("ask", store=store, rank=rank, world_size=2, pg_options=options)
            longer = torch.full((len(own) + 2,), 7, dtype=torch.uint8)
            sending = dist.isend(own, 1 - rank, tag=5)
            assert dist.recv(longer, tag=5) == 1 - rank
            sending.wait()
            assert longer.tolist() == [*other.tolist(), 7, 7]
            dist.all_to_all(got := [torch.empty_like(own) for _ in range(2)], [own, own])
            assert got[rank].equal(own) and got[1 - rank].equal(other)
            rows = torch.empty(2 * (rank + 1), len(own), dtype=torch.uint8)
            dist.all_to_all_single(rows, own.repeat(3, 1), [rank + 1] * 2, [1, 2])
            assert rows[:, -1].tolist() == [0] * (rank + 1) + [1] * (rank + 1)
            dist.barrier()
            seen = 0
            while select.select([tap], [], [], 0)[0]:
                seen += tap.recv(1 << 16).count(b"payroll")
            return seen

    with hosts_in_a_rack(2) as hosts:
        seen = run_ranks(2, work, None)
    assert max(seen) == 0 if has_key else min(seen) >= 3 * text.count(b"payroll"), seen


def test_a_sealed_message_opens_once_and_only_as_it_was_sent():
    with libask.Group() as group:
        seals = Seals(group)
    message = seals.seal(np.arange(9, dtype=np.uint8), 0, 3)
    for at in range(message.size):
        changed = message.copy()
        changed[at] ^= 1
        if at not in range(8, 16):  # A size beyond the message's is cut back, and does no harm.
            with pytest.raises(libask.Error, match="changed on its way"):
                seals.open(changed, 0, 3)
    with pytest.raises(libask.Error):
        seals.open(message, 0, 4)
    assert seals.open(message, 0, 3).tolist() == list(range(9))
    with pytest.raises(libask.Error):
        seals.open(message, 0, 3)
