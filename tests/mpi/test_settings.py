"""What takes a call, when the ranks' settings differ, fail, or leave the choice to the shim."""

import subprocess
from pathlib import Path

import pytest
from launcher import ALLREDUCE, ALWAYS, IALLREDUCE, Mpi, Rank

NO_KEY = {"ASK_KEY_FILE": "missing"}


def test_small_calls_stay_with_mpi_by_default(mpi: Mpi) -> None:
    ended = mpi.run("once", {}, {})
    assert (ended.taken(), ended.warnings()) == ({}, [])


def test_nothing_is_said_unless_asked_for(openmpi: Mpi) -> None:
    ended = openmpi.run("once", *[ALWAYS | {"ASK_LOG": ""}] * 2)
    assert (ended.status, ended.output, ended.log) == (0, "", "")


@pytest.mark.parametrize("other", ["never", "auto"])
def test_the_most_reserved_rank_decides_for_all(openmpi: Mpi, other: str) -> None:
    ended = openmpi.run("once", ALWAYS, {"ASK_MPI": other}, ALWAYS)
    assert ended.taken() == {}
    assert ["differ in ASK_MPI" in warning for warning in ended.warnings()] == [True]


def test_a_misspelt_mode_ends_the_job(mpi: Mpi) -> None:
    ended = mpi.run("once", {}, {"ASK_MPI": "allways"})
    version = subprocess.check_output([f"mpirun.{mpi.name}", "--version"], text=True)
    loses_status = mpi.name == "mpich" and " 4.2." in version  # Now and then, after any abort.
    assert ended.status != 0 or (loses_status and "Abort(" in ended.log)
    assert 'ASK_MPI is "allways"' in ended.log


def test_a_switch_that_only_some_ranks_name_is_left_out(openmpi: Mpi) -> None:
    ended = openmpi.run("once", ALWAYS | {"ASK_SWITCH": "no address"}, ALWAYS)
    assert ended.taken() == {ALLREDUCE: 1}
    assert "only some ranks have ASK_SWITCH" in ended.warnings()[0]


def test_always_gives_an_error_if_one_rank_cannot_open(mpi: Mpi) -> None:
    ended = mpi.run("once", ALWAYS, ALWAYS | {"ASK_BACKEND": "nonesuch"})
    assert ended.status != 0
    assert "libask failed in rank 1 of the job" in ended.log
    assert "nonesuch" in ended.log


def test_auto_warns_once_if_one_rank_cannot_open(mpi: Mpi) -> None:
    ended = mpi.run("repeat int 8192 520 1000", {}, {"ASK_BACKEND": "nonesuch"})
    assert ended.taken() == {}
    [warning] = ended.warnings()
    assert "MPI keeps the calls" in warning
    assert "nonesuch" in warning


def test_key_files_are_used_if_all_ranks_have_one(openmpi: Mpi) -> None:
    ended = openmpi.run("once", ALWAYS | NO_KEY, ALWAYS | NO_KEY)
    assert "cannot read the key file missing" in ended.log
    assert openmpi.run("once", ALWAYS | NO_KEY, ALWAYS).taken() == {ALLREDUCE: 1}


@pytest.mark.parametrize(
    ("slow", "kind", "ranks", "expected"),
    [
        ("mpi", "int", 3, {ALLREDUCE: 2, IALLREDUCE: 1}),
        ("mpi", "float", 2, {ALLREDUCE: 2, IALLREDUCE: 1}),
        ("mpi", "float", 3, {}),
        ("libask", "int", 2, {}),
    ],
)
def test_a_race_decides_only_where_the_bits_are_equal(
    openmpi: Mpi, slow: str, kind: str, ranks: int, expected: dict[str, int]
) -> None:
    preload = f"{openmpi.folder}/libhandicap.so {openmpi.shim}"
    settings = {"HANDICAP": slow, "LD_PRELOAD": preload, "ASK_LOG": "debug"}
    scenario = f"repeat {kind} 8192 258 1000"
    ended = openmpi.run(scenario, *[settings] * ranks)
    assert ended.taken() == expected
    assert ("won the race" in ended.log) == ((kind, ranks) != ("float", 3))
    if kind == "float":
        alone = openmpi.run(scenario.removesuffix(" 1000"), *[{"LD_PRELOAD": ""}] * ranks)
        assert ended.output == alone.output != ""


def mock_driver(path: Path, call: str) -> Path:
    build = ["cc", "-shared", "-xc", "-", "-o", path, f"-Wl,-soname,{path.name}"]
    subprocess.run(build, input=f"void {call}(void) {{}}", text=True, check=True)
    return path


@pytest.fixture
def driver(tmp_path: Path) -> Path:
    return mock_driver(tmp_path / "libcuda.so.1", "cuInit")


@pytest.mark.parametrize("scenario", ["types", "completions"])
def test_beside_a_driver_that_comes_late_mpi_copies_the_arrays(
    mpi: Mpi, driver: Path, scenario: str
) -> None:
    late = {"LD_PRELOAD": f"{mpi.folder}/liblate_gpu.so {mpi.shim}", "GPU_DRIVER": str(driver)}
    assert mpi.run(scenario, ALWAYS | late, ALWAYS).taken()


def test_auto_takes_nothing_beside_a_gpus_driver(openmpi: Mpi, driver: Path) -> None:
    ended = openmpi.run("once", {}, {"LD_PRELOAD": f"{openmpi.shim} {driver}"})
    assert "buffers may be on a GPU" in ended.log
    assert ended.taken() == {}


@pytest.mark.parametrize("has_device", [False, True])
@pytest.mark.parametrize(
    ("name", "call", "device"),
    [
        ("libhsa-runtime64.so.1", "hsa_init", "kfd"),
        ("libze_loader.so.1", "zeInit", "dri/renderD128"),
    ],
)
def test_a_driver_that_mpi_may_load_counts_only_with_its_device(
    openmpi: Mpi, tmp_path: Path, name: str, call: str, device: str, has_device: bool
) -> None:
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("needs root, for a /dev of its own")
    driver = mock_driver(tmp_path / name, call)
    script = "mount -t tmpfs dev /dev; mkdir /dev/shm /dev/dri"
    script += f"; touch /dev/null /dev/{device if has_device else 'other'}"
    own_devices = ["unshare", "--mount", "sh", "-ec", f'{script}; exec "$@"', "-"]
    preload = {"LD_PRELOAD": f"{openmpi.shim} {driver}", "OMPI_MCA_btl": "self,tcp"}
    ranks = [Rank([openmpi.program, "once"], preload, own_devices)] * 2
    ended = openmpi.launch(ranks, OMPI_MCA_btl_tcp_if_include="lo")
    assert ended.taken() == {}
    assert ("buffers may be on a GPU" in ended.log) == has_device


def test_a_shim_for_another_mpi_says_so(mpi: Mpi) -> None:
    other = Mpi({"openmpi": "mpich", "mpich": "openmpi"}[mpi.name], mpi.scratch)
    ended = mpi.launch([Rank([mpi.program, "once"], {"LD_PRELOAD": other.shim})])
    assert ended.status != 0
    assert f"{other.shim} was built for" in ended.log
