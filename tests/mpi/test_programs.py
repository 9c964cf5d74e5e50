"""Programs and bindings that others wrote."""

import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from launcher import ALLREDUCE, ALWAYS, IALLREDUCE, REDUCE, Ended, Mpi, Rank

HERE = Path(__file__).parent
HPCC_INPUT = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt")
MPI4PY = [sys.executable, "-B", "-m", "mpi4py", HERE / "with_mpi4py.py"]


def need(program: str, package: str) -> None:
    if not shutil.which(program):
        pytest.skip(f"install {package}")


def test_hpcc_passes_its_own_checks(openmpi: Mpi) -> None:
    need("hpcc", "hpcc")
    if not HPCC_INPUT.exists():
        pytest.skip(f"{HPCC_INPUT} is missing")
    smaller = re.sub(r"^\d+(?= +Ns)", "200", HPCC_INPUT.read_text(), flags=re.MULTILINE)
    (openmpi.scratch / "hpccinf.txt").write_text(smaller)
    ended = openmpi.launch([Rank(["hpcc"], ALWAYS)] * 4)
    assert ended.status == 0, ended.log
    for name in (ALLREDUCE, REDUCE):
        assert len(re.findall(rf"took [1-9]\d+ of \d+ calls of {name}", ended.log)) == 4
    report = (openmpi.scratch / "hpccoutf.txt").read_text()
    summary = dict(re.findall(r"^(\w+)=(.*)", report, re.MULTILINE))
    assert (summary["Success"], summary["MPIRandomAccess_Errors"]) == ("1", "0")
    assert float(summary["MPIFFT_maxErr"]) < 1e-12
    assert "PASSED" in report
    assert "FAILED" not in report


def thermodynamics(ended: Ended) -> list[float]:
    table = ended.output.partition("Press")[2].partition("Loop time")[0]
    return [float(word) for word in table.split()]


def test_lammps_keeps_its_atoms_and_energy_and_agrees_with_plain_mpi(openmpi: Mpi) -> None:
    need("lmp", "lammps")
    command = ["lmp", "-in", HERE / "melt.lammps"]
    ours = openmpi.launch([Rank(command, ALWAYS)] * 4)
    plain = openmpi.launch([Rank(command, {"LD_PRELOAD": ""})] * 4)
    assert ours.taken()[ALLREDUCE] > 100
    figures = thermodynamics(ours)
    assert figures == pytest.approx(thermodynamics(plain), rel=1e-8)
    assert figures[1::5] == [864] * 6
    assert figures[3::5] == pytest.approx([figures[3]] * 6, rel=1e-2)


def test_mpi4py(openmpi: Mpi) -> None:
    if not find_spec("mpi4py"):
        pytest.skip("install python3-mpi4py")
    taken = openmpi.launch([Rank(MPI4PY, ALWAYS)] * 3).taken()
    assert taken == {ALLREDUCE: 2, REDUCE: 2, IALLREDUCE: 2}
    wrong = {"LD_PRELOAD": Mpi("mpich", openmpi.scratch).shim}
    assert "was built for" in openmpi.launch([Rank(MPI4PY, wrong)]).log


def compile_fortran(mpi: Mpi, *definitions: str) -> Path:
    need("gfortran", "gfortran")
    command = [f"mpifort.{mpi.name}", *definitions, HERE / "once.F90", "-o", "once"]
    subprocess.run(command, cwd=mpi.scratch, check=True)
    return mpi.scratch / "once"


@pytest.mark.parametrize(
    ("binding", "request_type"), [("mpi", "integer"), ("mpi_f08", "type(MPI_Request)")]
)
def test_fortran_gets_right_results(mpi: Mpi, binding: str, request_type: str) -> None:
    program = compile_fortran(mpi, f"-DBINDING={binding}", f"-DREQUEST={request_type}")
    taken = mpi.launch([Rank([program], ALWAYS)] * 2).taken()
    assert taken == ({ALLREDUCE: 1} if (mpi.name, binding) == ("mpich", "mpi") else {})


def test_a_rank_in_fortran_and_one_in_c_share_a_call(mpi: Mpi) -> None:
    program = compile_fortran(mpi, "-DBINDING=mpi_f08")
    ended = mpi.launch([Rank([mpi.program, "once"], ALWAYS), Rank([program], ALWAYS)])
    assert ended.taken() == {}
    assert "as Fortran may" in ended.warnings()[0]
