"""Ranks that train under DDP: ddp_ranks.py WIDTH SOCKET STORE SWITCH NAMESPACE...

An order names a program, its buckets' MiB and a number of steps. Each such pair has a model of its
own, which goes on from where it was. Rank 0 then writes its accuracy to the order's path.
"""

import hashlib
import socket
import sys
from functools import partial
from pathlib import Path

import libask.torch
import torch
from forking import fork_into, timed
from sklearn.datasets import load_digits
from torch import distributed, nn

WIDTH, HIDDEN_LAYERS, BATCH, STORE_PORT = int(sys.argv[1]), 5, 32, 7100

_pixels, _digits = load_digits(return_X_y=True)
IMAGES, LABELS = torch.tensor(_pixels / 16, dtype=torch.float32), torch.tensor(_digits)
IS_TEST = torch.arange(len(LABELS)) % 5 == 0


def perceptron() -> nn.Module:
    torch.manual_seed(1)
    layers: list[nn.Module] = []
    for inputs in [IMAGES.shape[1]] + [WIDTH] * (HIDDEN_LAYERS - 1):
        linear = nn.Linear(inputs, WIDTH)
        nn.init.kaiming_normal_(linear.weight)
        layers += [linear, nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(WIDTH, 10))


class Trainer:
    def __init__(self, program: str, bucket_size: int, switch: str) -> None:
        backends: dict[str, libask.torch.Options] = {"switch": {"switch": switch}, "default": {}}
        group = None
        if program in backends:
            group = distributed.new_group(backend="ask", pg_options=backends[program])
        self._model = perceptron()
        self._parallel = nn.parallel.DistributedDataParallel(
            self._model,
            process_group=group,
            bucket_cap_mb=bucket_size,
            gradient_as_bucket_view=True,
            init_sync=False,
        )
        if program == "dense":
            state = libask.torch.HookState(switch=switch)
            self._parallel.register_comm_hook(state, libask.torch.allreduce_hook)
        elif program == "top-k":
            state = libask.torch.TopKState(ratio=0.01, switch=switch)
            self._parallel.register_comm_hook(state, libask.torch.top_k_hook)
        self._optimizer = torch.optim.SGD(self._model.parameters(), lr=0.05)
        rank = distributed.get_rank()
        self._share = (~IS_TEST).nonzero()[rank :: distributed.get_world_size(), 0]
        self._random = torch.Generator().manual_seed(rank)

    def train(self, steps: int) -> None:
        for _ in range(steps):
            batch = self._share[torch.randperm(len(self._share), generator=self._random)[:BATCH]]
            self._optimizer.zero_grad()
            loss = nn.functional.cross_entropy(self._parallel(IMAGES[batch]), LABELS[batch])
            torch.autograd.backward(loss)
            self._optimizer.step()

    def ranks_agree(self) -> bool:
        weights = nn.utils.parameters_to_vector(self._model.parameters()).detach().numpy()
        digests = [None] * distributed.get_world_size()
        distributed.all_gather_object(digests, hashlib.sha256(weights.data).digest())
        return len(set(digests)) == 1

    def accuracy(self) -> float:
        return float((self._model(IMAGES[IS_TEST]).argmax(1) == LABELS[IS_TEST]).float().mean())


def take_orders(path: str, store: str, switch: str, rank: int, ranks: int) -> None:
    distributed.init_process_group(
        "gloo", f"tcp://{store}:{STORE_PORT}", rank=rank, world_size=ranks
    )
    trainers: dict[tuple[str, str], Trainer] = {}
    with socket.socket(socket.AF_UNIX) as orders:
        orders.connect(path)
        for line in orders.makefile():
            program, _, size, steps, report = line.rstrip("\n").split(" ", 4)
            if (program, size) not in trainers:
                trainers[program, size] = Trainer(program, int(size), switch)
            trainer = trainers[program, size]
            answer = timed(partial(trainer.train, int(steps)))
            if not trainer.ranks_agree():
                sys.exit(f"the ranks' weights differ with {program}")
            if rank == 0:
                Path(report).write_text(str(trainer.accuracy()))
            orders.sendall(answer.encode())


if __name__ == "__main__":
    path, store, switch, *namespaces = sys.argv[2:]
    fork_into(namespaces, partial(take_orders, path, store, switch))
