"""The copies of CUDA tensors, on a fake GPU."""

import threading
from types import SimpleNamespace

import fake_cuda
import pytest
import torch
from fake_cuda import GPU, on_gpu, peek
from libask.torch import HookState, TopKState, allreduce_hook, top_k_hook
from torch import distributed as dist
from torch.testing import assert_close
from torch_ranks import PATIENCE, run_ranks


def on_a_fake_gpu(function, backend="ask"):
    def work(rank):
        fake_cuda.install()
        function(rank, dist.group.WORLD)
        return fake_cuda.contexts

    assert run_ranks(2, work, backend) == [{GPU.index}] * 2


def with_root(options, root):
    options.rootRank = root
    return options


@pytest.mark.parametrize("is_transposed", [False, True])
def test_collectives_equal_gloos_on_the_host_and_touch_no_other_gpu(is_transposed):
    def results(rank, group, place):
        def one(times=1):
            tensor = torch.randint(99, (2 * times, 3), generator=random).float()
            return place(tensor.t().contiguous().t() if is_transposed else tensor)

        def after(work, *tensors):
            work.wait()
            return [peek(tensor) for tensor in tensors]

        random, found = torch.Generator().manual_seed(rank), []
        found += after(group.allreduce([x := one()]), x)
        found += after(group.broadcast([x := one()], with_root(dist.BroadcastOptions(), 1)), x)
        found += after(group.reduce([x := one()], with_root(dist.ReduceOptions(), 1)), x)[:rank]
        found += after(group.allgather([xs := [one(), one()]], [one()]), *xs)
        found += after(group._allgather_base(x := one(2), one()), x)
        shares = [] if rank else [[one(), one()]]
        found += after(group.scatter([x := one()], shares, dist.ScatterOptions()), x)
        found += after(group.alltoall_base(x := one(), one(), [], []), x)
        sending = group.send([one()], 1 - rank, 0)
        found += after(group.recv([x := one()], 1 - rank, 0), x)
        sending.wait()
        return found

    def work(rank, group):
        expected = results(rank, dist.new_group(backend="gloo"), torch.Tensor.contiguous)
        assert_close(results(rank, group, on_gpu), expected)
        shares = [on_gpu(torch.full((3,), rank + 10.0 * root)) for root in range(2)]
        group.reduce_scatter([share := on_gpu(torch.zeros(3))], [shares]).wait()
        assert peek(share).tolist() == [1 + 20 * rank] * 3

    on_a_fake_gpu(work)


def test_the_caller_goes_on_and_pieces_travel_while_others_are_copied():
    def work(rank, group):
        ramp, kernel_may_end, copied_by_then = (
            torch.arange(3 * 2**20) % 999.0,
            threading.Event(),
            [],
        )
        start = group.group._start
        group.group._start = lambda r: copied_by_then.append(len(fake_cuda.copies)) or start(r)
        fake_cuda.current_stream().tasks.append(lambda: kernel_may_end.wait(PATIENCE))
        # Rank 1's is on the host, so both kinds must be cut alike.
        large, small = ramp.clone() if rank else on_gpu(ramp), torch.ones(1)
        works = [group.allreduce([large]), group.allreduce([small])]
        assert rank or (copied_by_then, fake_cuda.copies) == ([], [])
        kernel_may_end.set()
        assert all(each.wait() for each in works)
        assert peek(large).equal(2 * ramp) and small == 2
        if not rank:
            assert copied_by_then[0] == 1
            ways, sizes, streams = zip(*fake_cuda.copies, strict=True)
            assert (ways, set(sizes)) == (("down",) * 3 + ("up",) * 3, {4 * 2**20})
            assert fake_cuda.current_stream() not in streams

    on_a_fake_gpu(work)


def test_the_hooks_and_their_callbacks_stay_on_the_buckets_gpu():
    def averaged(state, hook, gradients):
        parameters = [torch.empty(4, dtype=gradients.dtype)]
        bucket = SimpleNamespace(
            index=lambda: 0, buffer=lambda: gradients, parameters=lambda: parameters
        )
        future = hook(state, bucket)
        assert future.wait() is gradients
        return peek(gradients).tolist()

    def work(rank, _):
        given = torch.tensor([[8.0, 1, 0, 0], [0, 1, 4, 0]])[rank]
        assert averaged(HookState(), allreduce_hook, on_gpu(given)) == [4, 1, 2, 0]
        assert averaged(TopKState(ratio=0.25), top_k_hook, on_gpu(given.half())) == [4, 0, 2, 0]

    on_a_fake_gpu(work, "gloo")


def test_a_mixed_group_gives_each_tensor_to_its_devices_backend():
    def work(rank, group):
        before = group.group.info().calls
        dist.all_reduce(on_host := torch.ones(1))
        dist.all_gather_object(ranks := [None] * 2, rank)
        dist.barrier()
        assert (on_host, ranks, group.group.info().calls) == (2, [0, 1], before)
        group.allreduce([total := on_gpu(torch.ones(1))]).wait()
        assert (peek(total), group.group.info().calls) == (2, before + 1)

    on_a_fake_gpu(work, "cuda:ask,cpu:gloo")
