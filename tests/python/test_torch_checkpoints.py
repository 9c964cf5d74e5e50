"""Saving and resuming, against a run that goes straight through."""

import pickle

import pytest
import torch
import torch._dynamo  # DDP would import it in each rank.
import torch.distributed.checkpoint as dcp
from libask.torch import TopKState, top_k_hook
from torch import distributed as dist
from torch import nn
from torch.distributed.checkpoint.state_dict import StateDictOptions, set_model_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close
from torch_ranks import await_all, error_of, run_ranks


def perceptron(seed=0, width=32):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(32, width), nn.Linear(width, 32), nn.Linear(32, 32))


def train(model, steps):
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for step in steps:
        torch.manual_seed(100 * step + dist.get_rank())
        optimizer.zero_grad()
        model(torch.randn(4, 32)).square().mean().backward()
        optimizer.step()
    return model.state_dict()


def with_top_k(model):
    parallel, state = DistributedDataParallel(model, bucket_cap_mb=0.002), TopKState(ratio=0.05)
    parallel.register_comm_hook(state, top_k_hook)
    return parallel, state


def through_files(saved, restored, folder):
    path = folder / str(dist.get_rank())
    torch.save({name: each.state_dict() for name, each in saved.items()}, path)
    for name, state in torch.load(path, weights_only=True).items():
        restored[name].load_state_dict(state)


def through_dcp(saved, restored, folder):
    dcp.async_save(saved, checkpoint_id=folder).result()
    dcp.load(restored, checkpoint_id=folder)


@pytest.mark.parametrize(("carry", "stop"), [(through_files, 1), (through_dcp, 3)])
def test_top_k_resumes_to_the_same_weights(carry, stop, tmp_path):
    def work(_):
        straight = train(with_top_k(perceptron())[0], range(6))
        first, state = with_top_k(perceptron())
        train(first, range(stop))
        second, restored = with_top_k(perceptron(1))
        carry({"model": first, "hook": state}, {"model": second, "hook": restored}, tmp_path)
        forgetful = with_top_k(perceptron(1))[0]
        forgetful.load_state_dict(first.state_dict())
        assert_close(train(second, range(stop, 6)), straight, rtol=0, atol=0)
        return error_of(assert_close, train(forgetful, range(stop, 6)), straight)

    assert all("not close" in error for error in run_ranks(3, work))


def test_residuals_of_another_rank_or_model_are_refused():
    def work(rank):
        model, state = with_top_k(perceptron())
        train(model, [0])
        assert "state_dict()" in error_of(pickle.dumps, state)
        dist.all_gather_object(everyones := [None] * 2, state.state_dict())
        wider, other = with_top_k(perceptron(width=33))
        refusal = error_of(other.load_state_dict, everyones[1 - rank])
        assert f"this is rank {rank} of 2, and the residuals are of rank {1 - rank}" in refusal
        other.load_state_dict(everyones[0] | everyones[1])
        await_all()
        return error_of(train, wider, [1])

    assert all("a model with no float32[33, 32]" in error for error in run_ranks(2, work))


def test_a_sharded_model_trains_saves_and_loads(tmp_path):
    """The oracle is DDP, since the oldest PyTorch's Gloo does not average shards."""

    def work(rank):
        def sharded():
            return fully_shard(perceptron(1), mesh=init_device_mesh("cpu", (2,)))

        first, second = sharded(), sharded()
        options = StateDictOptions(full_state_dict=True, broadcast_from_rank0=True)
        set_model_state_dict(first, {} if rank else perceptron().state_dict(), options=options)
        assert first[0].weight.full_tensor().equal(perceptron()[0].weight)
        train(first, range(2))
        through_dcp({"model": first}, {"model": second}, tmp_path)
        whole = DistributedDataParallel(perceptron(), process_group=dist.new_group(backend="gloo"))
        train(whole, range(2))
        found = {name: each.full_tensor() for name, each in second.state_dict().items()}
        return found, whole.module.state_dict()

    for found, expected in run_ranks(2, work):
        assert_close(found, expected)
