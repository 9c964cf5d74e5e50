"""Gloo's ranks, which do as tools/collective.h says: gloo_ranks.py SOCKET NAMESPACE..."""

import socket
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from forking import fork_into, timed
from torch import distributed

PAIR = np.dtype([("index", "<u4"), ("value", "<f4")])


def run_dense(count: int, calls: int, own: Any, sums: Any) -> tuple[str, bool]:
    array = np.resize(own["value"], (calls, count))
    tensors = list(torch.from_numpy(array))
    answer = timed(lambda: [distributed.all_reduce(tensor) for tensor in tensors])
    return answer, np.array_equal(array, np.resize(sums["value"], array.shape))


def run_sparse(own: Any, sums: Any) -> tuple[str, bool]:
    """The pairs are summed off the clock."""
    gathered = np.ones(distributed.get_world_size() * len(own), PAIR)
    tensors = [torch.from_numpy(pairs.view(np.int64)) for pairs in (gathered, own)]
    answer = timed(lambda: distributed.all_gather_single(*tensors))
    union, places = np.unique(gathered["index"], return_inverse=True)
    result = np.rec.fromarrays((union, np.bincount(places, gathered["value"])), dtype=PAIR)
    return answer, np.array_equal(result, sums)


def take_orders(path: str, rank: int, ranks: int) -> None:
    distributed.init_process_group("gloo", f"file://{path}.store", rank=rank, world_size=ranks)
    with socket.socket(socket.AF_UNIX) as orders:
        orders.connect(path)
        for line in orders.makefile():
            kind, _, count, calls, folder = line.rstrip("\n").split(" ", 4)
            pairs = [np.fromfile(Path(folder, name), PAIR) for name in (str(rank), "sums")]
            answer, is_right = (
                run_dense(int(count), int(calls), *pairs) if kind == "dense" else run_sparse(*pairs)
            )
            if not is_right:
                sys.exit(f"the result of Gloo's rank {rank} is wrong")
            orders.sendall(answer.encode())


if __name__ == "__main__":
    fork_into(sys.argv[2:], partial(take_orders, sys.argv[1]))
