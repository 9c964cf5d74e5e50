"""MPI's semantics hold for the calls that libask takes. The program checks the results."""

from launcher import ALLREDUCE, ALWAYS, IALLREDUCE, REDUCE, Mpi, Rank


def test_each_type_and_operator_gives_the_wrapped_result(mpi: Mpi) -> None:
    pairs = 21 * 7 + 3 + 4 * 4
    taken = mpi.run("types", *[ALWAYS] * 3).taken()
    assert taken == {ALLREDUCE: pairs, REDUCE: pairs, IALLREDUCE: pairs}


def test_other_types_operators_and_communicators_pass_through(mpi: Mpi) -> None:
    assert mpi.run("others", *[ALWAYS] * 3).taken() == {}


def test_a_communicator_of_any_origin_may_begin_with_iallreduce(mpi: Mpi) -> None:
    assert mpi.run("constructors", *[ALWAYS] * 4).taken() == {ALLREDUCE: 2, IALLREDUCE: 13}


def test_many_communicators_stay_apart_and_leave_no_descriptors(openmpi: Mpi) -> None:
    assert openmpi.run("many", *[ALWAYS] * 4).taken() == {ALLREDUCE: 120}


def test_threads_make_and_use_communicators_side_by_side(mpi: Mpi) -> None:
    assert mpi.run("threads", ALWAYS, ALWAYS).taken() == {ALLREDUCE: 30, IALLREDUCE: 15}


def test_a_communicator_with_another_jobs_process_passes_through(openmpi: Mpi) -> None:
    ranks = [Rank([openmpi.program, "spawn"], ALWAYS)] * 2
    over_tcp = {"OMPI_MCA_btl": "self,tcp", "OMPI_MCA_btl_tcp_if_include": "lo"}
    assert openmpi.launch(ranks, **over_tcp).taken() == {}


def test_every_wait_and_test_completes_ours_among_mpis_requests(mpi: Mpi) -> None:
    assert mpi.run("completions", *[ALWAYS] * 3).taken() == {IALLREDUCE: 18}


def test_neither_side_stalls_the_other(mpi: Mpi) -> None:
    taken = mpi.run("progress", *[ALWAYS] * 3).taken()
    assert taken == {ALLREDUCE: 2, REDUCE: 3, IALLREDUCE: 4}


def test_a_rank_may_be_later_than_the_timeout(openmpi: Mpi) -> None:
    settings = ALWAYS | {"ASK_TIMEOUT": 2}
    assert openmpi.run("late 4", settings, settings).taken() == {ALLREDUCE: 2}


def test_errors_reach_the_communicators_own_handler(mpi: Mpi) -> None:
    assert mpi.run("errors", ALWAYS, ALWAYS).taken() == {ALLREDUCE: 11, REDUCE: 10, IALLREDUCE: 9}
