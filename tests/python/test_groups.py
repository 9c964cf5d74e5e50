"""Groups on NumPy arrays, against NumPy."""

import os
from concurrent.futures import ThreadPoolExecutor

import libask
import numpy as np
import pytest

RANKS = 3
ORACLES = {"sum": np.add, "product": np.multiply, "min": np.minimum, "max": np.maximum}


def on_all(work, **settings):
    """Each rank's result, or its error."""
    first = libask.Group(0, RANKS, root="127.0.0.1:0", **settings)
    root = first.info().address
    groups = [first, *(libask.Group(r, RANKS, root=root, **settings) for r in range(1, RANKS))]

    def run(group):
        with group:
            return work(group)

    with ThreadPoolExecutor(RANKS) as pool:
        return [done.exception() or done.result() for done in [pool.submit(run, g) for g in groups]]


def array_of(rank, dtype, shape=(50, 40)):
    return np.random.default_rng(rank).integers(0, 9, shape).astype(dtype)


@pytest.mark.parametrize("backend", ["softswitch", "none"])
def test_every_type_and_reduction_on_arrays_that_are_not_contiguous(backend):
    cases = [(dtype, op) for dtype in [*"bBhHiIqQefd", ">i4"] for op in ORACLES]
    work = lambda g: [g.allreduce(array_of(g.rank, t).T, op) for t, op in cases]  # noqa: E731
    for results in on_all(work, backend=backend):
        for (dtype, op), result in zip(cases, results, strict=True):
            inputs = [array_of(rank, dtype).T for rank in range(RANKS)]
            wanted = ORACLES[op].reduce(inputs, dtype=np.dtype(dtype).newbyteorder("="))
            np.testing.assert_array_equal(result, wanted, strict=True)


def test_the_other_collectives():
    def work(group):
        own = array_of(group.rank, "c16")
        group.barrier()
        in_place = np.full(3, group.rank, "f2") + 60_000
        return (
            group.broadcast(own, root=1),
            group.allgather(own),
            group.reduce(group.rank + 1, root=2),
            group.allreduce(in_place, "average", out=in_place) is in_place and in_place,
            group.allreduce(np.full(2, 0x3F80, "u2"), bfloat16=True),
            group.allreduce(np.empty((0, 3))),
            group.sparse_allreduce([group.rank, 2**31], [1.0, 2.0], 2**32),
            group.sparse_allreduce([], np.array([], "f4"), 9),
        )

    everyones = [array_of(rank, "c16") for rank in range(RANKS)]
    for rank, results in enumerate(on_all(work)):
        given, gathered, total, average, three, empty, sparse, nothing = results
        np.testing.assert_array_equal(given, everyones[1])
        np.testing.assert_array_equal(gathered, everyones)
        assert total == (6 if rank == 2 else None)
        assert (average.tolist(), three.tolist(), empty.shape) == (
            [60_000] * 3,
            [0x4040] * 2,
            (0, 3),
        )
        assert (sparse.indices.tolist(), sparse.values.tolist()) == ([0, 1, 2, 2**31], [1, 1, 1, 6])
        assert len(nothing.indices) == len(nothing.values) == 0


def test_tagged_calls_end_in_any_order_and_closing_waits_for_them():
    def work(group):
        order = np.random.default_rng(group.rank).permutation(200)
        arrays = {number: np.full(number, number) for number in order}
        return {n: group.start("allreduce", a, a, tag=str(n)) for n, a in arrays.items()}

    for futures in on_all(work):
        for number, future in futures.items():
            assert future.result(0).tolist() == [RANKS * number] * number


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda group: group.allreduce(np.ones(5)), "has 5"),
        (lambda group: group.allreduce(np.ones(4, bool)), "not bool"),
        (lambda group: group.allreduce(np.ones(4), out=np.ones(3)), "out has 3"),
        (lambda group: group.allreduce((x := np.ones(5))[1:], out=x[:4]), "overlaps"),
        (lambda group: group.sparse_allreduce([2, 1], [1, 1], 4), "ris"),
        (lambda group: 1 / 0, "division by zero"),
    ],
)
def test_one_ranks_mistake_is_an_error_on_every_rank(mistake, cause):
    def work(group):
        group.barrier()
        return mistake(group) if group.rank == 1 else group.allreduce(np.ones(4))

    for error in on_all(work):
        assert isinstance(error, Exception)
        assert cause in str(error)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_cannot_use_the_group_and_does_not_end_it():
    with libask.Group() as group:
        group.barrier()
        if not (child := os.fork()):
            try:
                group.barrier()
            except libask.Error as error:
                group.close()
                os._exit("parent process" not in str(error))
            finally:
                os._exit(2)
        assert os.waitpid(child, 0)[1] == 0
        assert group.allreduce([1, 2]).tolist() == [1, 2]
    with pytest.raises(libask.Error, match="closed"):
        group.barrier()
