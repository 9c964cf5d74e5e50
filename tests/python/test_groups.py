"""Groups on NumPy arrays, against NumPy."""

import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager

import libask
import numpy as np
import pyarrow as pa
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

    def work(group):
        return [group.allreduce(array_of(group.rank, t).T, op, wrap=True) for t, op in cases]

    for results in on_all(work, backend=backend):
        for (dtype, op), result in zip(cases, results, strict=True):
            inputs = [array_of(rank, dtype).T for rank in range(RANKS)]
            wanted = ORACLES[op].reduce(inputs, dtype=np.dtype(dtype).newbyteorder("="))
            np.testing.assert_array_equal(result, wanted, strict=True)


@pytest.mark.parametrize("backend", ["softswitch", "auto"])
def test_the_other_collectives(backend):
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
    for rank, results in enumerate(on_all(work, backend=backend)):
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


@pytest.mark.parametrize("backend", ["softswitch", "none"])
def test_an_overflow_is_an_error_on_every_rank_and_an_average_is_right(backend):
    large = np.array([1, 2_000_000_000], "i4")
    for average in on_all(lambda group: group.allreduce(large, "average"), backend=backend):
        np.testing.assert_array_equal(average, large, strict=True)
    for work in (
        lambda group: group.allreduce(large),
        lambda group: group.reduce(large, root=1),
        lambda group: group.sparse_allreduce([0, 1], large, 2),
    ):
        for error in on_all(work, backend=backend):
            assert error.status == libask.Status.OVERFLOW
            assert "the sum at index 1 does not fit i32" in str(error)


def test_tagged_calls_end_in_any_order_and_closing_waits_for_them():
    def work(group):
        order = np.random.default_rng(group.rank).permutation(200)
        arrays = {number: np.full(number, number) for number in order}
        return {n: group.start("allreduce", a, a, tag=str(n)) for n, a in arrays.items()}

    for futures in on_all(work, backend="softswitch"):
        for number, future in futures.items():
            assert future.result(0).tolist() == [RANKS * number] * number


@contextmanager
def pair():
    with (
        libask.Group(0, 2, root="127.0.0.1:0") as first,
        libask.Group(1, 2, root=first.info().address) as second,
    ):
        yield first, second


@pytest.mark.parametrize("is_tagged", [False, True])
def test_many_pending_calls_are_not_all_looked_at_whenever_one_ends(is_tagged, monkeypatch):
    count, looks, look = 2000, [], libask._native.call_test
    monkeypatch.setattr(libask._native, "call_test", lambda call: looks.append(0) or look(call))
    tags = [str(number) if is_tagged else None for number in range(count)]
    with pair() as (first, second):
        began = time.monotonic()
        futures = [first.start("barrier", tag=tag) for tag in tags]
        for tag in reversed(tags):
            second.barrier(tag=tag)
        assert [future.result() for future in futures] == [None] * count
    # Only calls that end out of order need a search, and searches are held to a share of the time.
    searches = (time.monotonic() - began) * 100_000 + count if is_tagged else 0
    assert len(looks) < 30 * count + searches


def test_a_call_waits_on_its_own_thread_and_ctrl_c_ends_it_for_all(monkeypatch):
    threads, look = set(), libask._native.call_wait_for

    def interrupt_soon(*arguments):
        if not threads:
            main = threading.get_ident()
            threading.Timer(0.05, signal.pthread_kill, [main, signal.SIGINT]).start()
        threads.add(threading.current_thread())
        return look(*arguments)

    with pair() as (first, second):
        wait([first.start("barrier"), second.start("barrier")])
        monkeypatch.setattr(libask._native, "call_wait_for", interrupt_soon)
        usual = signal.signal(signal.SIGINT, signal.default_int_handler)
        with pytest.raises(KeyboardInterrupt):
            first.allreduce([1])
        signal.signal(signal.SIGINT, usual)
        assert threads == {threading.current_thread()}
        with pytest.raises(libask.Error, match="KeyboardInterrupt"):
            second.barrier(tag="another")


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda group: group.allreduce(np.ones(5)), "has 5"),
        (lambda group: group.allreduce(np.ones(4, bool)), "not bool"),
        (lambda group: group.allreduce(np.ones(4), out=np.ones(3)), "out has 3"),
        (lambda group: group.allreduce((x := np.ones(5))[1:], out=x[:4]), "overlaps"),
        (lambda group: group.sparse_allreduce([2, 1], [1, 1], 4), "ris"),
        (lambda group: group.allreduce(np.ma.array(np.ones(4), mask=[0, 1, 0, 0])), "masked"),
        (lambda group: group.allreduce(pa.array([1.0, None, 1, 1])), "nulls"),
        (lambda group: group.allreduce([2**53 + 1, 0.5, 1, 1]), "do not all fit float64"),
        (lambda group: group.allreduce(np.ones((2, 3)), out=np.ones((3, 2))), "out has the shape"),
    ],
)
def test_one_ranks_mistake_is_an_error_on_every_rank(mistake, cause):
    def work(group):
        group.barrier()
        return mistake(group) if group.rank == 1 else group.allreduce(np.ones(4))

    for error in on_all(work):
        assert isinstance(error, Exception)
        assert cause in str(error)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda _: int("987654 m"),
        lambda group: group.allreduce([[987654], []]),
        lambda group: group.sparse_allreduce([987654, 3], [1, 1], 10**6),
        lambda group: group.sparse_allreduce([987654], [1], 10),
    ],
)
def test_the_others_hear_who_failed_and_see_none_of_its_data(mistake):
    def work(group):
        group.barrier()
        return mistake(group) if group.rank == 1 else group.allreduce(np.ones(4))

    for error in on_all(work)[::2]:
        assert "rank 1" in str(error) and ("ValueError" in str(error) or "pair" in str(error))
        assert "987654" not in str(error)


@pytest.mark.parametrize(
    ("call", "usual", "odd"),
    [
        *(
            (call, np.ones((3, 2)), np.ones((2, 3)))
            for call in ("allreduce", "reduce", "allgather")
        ),
        ("allreduce", np.ones(6), np.ones((2, 3))),
        ("allreduce", np.ones((2, 3)), np.ones(6)),
        ("broadcast", np.ones((3, 2)), np.ones((2, 3))),
        ("broadcast", np.ones(2, "M8[s]"), np.ones(2, "M8[ns]")),
        ("broadcast", np.ones(2, "u1"), np.ones(2, bool)),
        ("allgather", np.ones(2, "c8"), np.ones(1, "c16")),
        ("allgather", np.ones(1, "U1"), np.ones(1, "S4")),
    ],
)
def test_ranks_that_disagree_on_shape_or_type_all_get_an_error(call, usual, odd):
    errors = on_all(lambda g: getattr(g, call)(odd if g.rank == 1 else usual, tag="w"))
    for error in errors:
        assert isinstance(error, libask.Error) and error.status == libask.Status.REFUSED
        assert 'shape or type of their call "w"' in str(error) and "rank 1" in str(error)
    if usual.ndim == odd.ndim == 2:
        assert "rank 1 has float64[2, 3]" in str(errors[1])


def test_shapes_are_compared_call_by_call_and_one_element_has_none():
    def swapped(group):
        arrays = [np.ones((3, 2)), np.ones((2, 3))][:: -1 if group.rank else 1]
        return [call.result() for call in [group.start("allreduce", a, a) for a in arrays]]

    assert all("shape or type" in str(error) for error in on_all(swapped))

    def alike(group):
        total = group.allreduce(np.ones([1] * group.rank)).item()
        return total, group.allreduce(np.ones((2, 2))).sum(), group.info().calls

    assert on_all(alike) == [(3, 12, 2)] * RANKS


def test_two_runs_of_one_name_share_a_switch():
    def total(run, rank, value):
        with libask.Group(rank, 2, name="job", run=run, switch=switch.address) as group:
            return group.allreduce([value])[0]

    with libask.Switch("127.0.0.1:0") as switch, ThreadPoolExecutor(4) as pool:
        assert list(pool.map(total, "abba", [0, 1, 0, 1], [1, 200, 100, 2])) == [3, 300, 300, 3]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_worker_of_multiprocessing_leaves_its_group_as_it_ends():
    """If it only died, a slower rank could lose the result of their last call."""
    context, kept = multiprocessing.get_context("fork"), []
    roots = context.SimpleQueue()

    def work():
        kept.append(libask.Group(0, 2, root="127.0.0.1:0"))
        roots.put(kept[0].info().address)
        kept[0].barrier()

    worker = context.Process(target=work)
    worker.start()
    with libask.Group(1, 2, root=roots.get()) as group:
        group.barrier()
        worker.join()
        with pytest.raises(libask.Error, match="rank 0 has left the group"):
            group.barrier()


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
