"""The installed package: its layout, and the examples built against it."""

import os
import random
import re
import shlex
import subprocess
from collections import Counter

import pytest
from harness import free_address
from toolchain import BUILD_DIR, SMALLEST_TOTALS, SOURCE_DIR, parse_totals, run


@pytest.fixture(scope="module")
def library(prefix):
    [path] = prefix.rglob("libask.so")
    return path


@pytest.fixture
def start(tmp_path):
    """Starts a program on the given input, with no environment. The test's end kills it."""
    processes = []

    def start_process(*command, data=b""):
        path = tmp_path / f"input-{len(processes)}"
        path.write_bytes(data)
        with path.open("rb") as stdin:
            pipe = subprocess.PIPE
            processes.append(
                subprocess.Popen(command, stdin=stdin, stdout=pipe, stderr=pipe, env={}, bufsize=0)
            )
        return processes[-1]

    yield start_process
    for process in processes:
        with process:
            process.kill()


def output_of(process):
    output, errors = process.communicate(timeout=100)
    assert process.returncode == 0, errors
    return output


def random_words(seed, count):
    """Skewed words of 1 to 40 bytes, some not UTF-8, from a vocabulary that all seeds share."""
    draw = random.Random(0)
    vocabulary = [bytes(draw.choices(b"abcdef\xe7", k=draw.randint(1, 40))) for _ in range(5000)]
    weights = [1 / rank for rank in range(1, len(vocabulary) + 1)]
    return random.Random(seed).choices(vocabulary, weights, k=count)


def free_addresses(count):
    return ",".join(free_address() for _ in range(count))


def test_every_public_header_is_installed(prefix):
    installed = {path.name for path in (prefix / "include/ask").iterdir()}
    assert installed == {path.name for path in (SOURCE_DIR / "include/ask").iterdir()}


def test_there_is_one_library(prefix, library):
    found = {path.resolve() for path in library.parent.glob("libask[.-]*")}
    assert found - {library.resolve().with_name("libask-mpi.so")} == {library.resolve()}


def test_the_mpi_shim_finds_the_library_and_exports_only_mpis_names(library):
    shim = library.with_name("libask-mpi.so")
    if not (BUILD_DIR / "lib" / shim.name).exists():
        pytest.skip("this build found no MPI")
    assert f"=> {library}.0 " in run("ldd", shim, env={}).stdout.decode()
    symbols = run("nm", "--dynamic", "--defined-only", "--just-symbols", shim).stdout.split()
    assert b"MPI_Allreduce" in symbols
    assert {name for name in symbols if not name.startswith(b"MPI_")} == {
        b"PMPI_Init",
        b"PMPI_Init_thread",
    }


def test_library_exports_exactly_the_declared_functions(prefix, library):
    symbols = run("nm", "--dynamic", "--defined-only", library).stdout.decode()
    # Symbols of type A only name a version.
    exported = set(re.findall(r"^\w+ [^A] (\w+)", symbols, re.MULTILINE))
    headers = "".join(path.read_text() for path in (prefix / "include/ask").iterdir())
    declared = set(re.findall(r"^ASK_API [^(]*\b(ask_\w+)\(", headers, re.MULTILINE))
    assert exported == declared - {"ask_backend_v1", "ask_kernel_v1"}


def test_command_runs_with_no_environment(prefix):
    done = run(prefix / "bin/ask", "reduce", input=b"a\t1\nb\t2\na\t-4\n", env={}, cwd="/")
    assert parse_totals(done.stdout) == {b"a": -3, b"b": 2}


def test_smallest_example_through_find_package(examples):
    assert parse_totals(run(examples / "smallest", env={}).stdout) == SMALLEST_TOTALS


def test_revenue_example(examples):
    lines = run(examples / "revenue", env={}).stdout.splitlines()
    assert sorted(lines) == [b"ada 0.6 3 0.2 0.3", b"bob 12.5 1 12.5 12.5"]


def test_smallest_example_reports_an_error(examples):
    done = subprocess.run(
        examples / "smallest", env={"ASK_BACKEND": "abacus"}, capture_output=True, timeout=100
    )
    assert (done.returncode, done.stdout) == (1, b"")
    assert b"abacus" in done.stderr


@pytest.mark.parametrize(
    "compiler",
    [
        f"{os.environ['CC']} -std=c11",
        *(f"{name} -x c++ -std=c++{year}" for name in ("g++", "clang++") for year in (11, 20)),
    ],
)
def test_smallest_example_through_pkg_config(library, tmp_path, compiler):
    environment = os.environ | {"PKG_CONFIG_PATH": str(library.parent / "pkgconfig")}
    flags = run("pkg-config", "--cflags", "--libs", "ask", env=environment).stdout.decode()
    flags = shlex.split(f"-pedantic {os.environ['CFLAGS']} {flags}")
    program = tmp_path / "smallest"
    run(*compiler.split(), SOURCE_DIR / "examples/smallest.c", "-o", program, *flags)
    done = run(program, env={"LD_LIBRARY_PATH": str(library.parent)})
    assert parse_totals(done.stdout) == SMALLEST_TOTALS


def test_wordcount_example_counts_across_processes(examples, start):
    texts = [b" ".join(random_words(1, 50_000)), b"\t\r\n".join(random_words(2, 50_000)), b""]
    receiver = start(examples / "wordcount", "recv", "127.0.0.1:0", str(len(texts)))
    address = receiver.stderr.readline().removeprefix(b"listening on ").strip()
    senders = [start(examples / "wordcount", "send", address, data=text) for text in texts]
    assert parse_totals(output_of(receiver)) == Counter(b" ".join(texts).split())
    assert [output_of(sender) for sender in senders] == [b""] * len(texts)


def test_shuffle_example_gives_each_key_to_one_process(examples, start):
    addresses = free_addresses(3)
    expected = Counter()
    processes = []
    for index in range(3):
        draw = random.Random(index)
        records = [(key, draw.randint(-(2**40), 2**40)) for key in random_words(index, 30_000)]
        for key, value in records:
            expected[key] += value
        data = b"".join(b"%s\t%d\n" % record for record in records)
        processes.append(start(examples / "shuffle", str(index), addresses, data=data))
    parts = [output_of(process) for process in processes]
    assert all(parts)
    assert parse_totals(b"".join(parts)) == dict(expected)


def test_shuffle_example_fails_everywhere_on_one_bad_record(examples, start):
    addresses = free_addresses(2)
    processes = [
        start(examples / "shuffle", str(index), addresses, data=data)
        for index, data in enumerate([b"a\t1\n", b"no value\n"])
    ]
    for process in processes:
        output, errors = process.communicate(timeout=100)
        assert (process.returncode, output) == (1, b"")
        assert b"not key<TAB>value" in errors


def test_telemetry_example_and_the_dissector_are_there(prefix, examples):
    done = subprocess.run(examples / "telemetry", capture_output=True, timeout=100)
    assert (done.returncode, done.stderr[:16]) == (2, b"usage: telemetry")
    assert (prefix / "share/ask/wireshark/ask.lua").is_file()


def test_backend_module_loses_frames_and_the_counts_stay_exact(prefix, examples):
    words = random_words(3, 500_000) * 10  # Frames are large, and a few hundred may all get out.
    settings = {"ASK_BACKEND": str(examples / "lossy.so"), "ASK_COMBINE": "0", "ASK_LOG": "info"}
    done = run(prefix / "bin/ask", "wordcount", input=b" ".join(words), env=settings)
    assert parse_totals(done.stdout) == Counter(words)
    assert re.search(rb"lossy: lost [1-9]\d* frames in and [1-9]\d* out", done.stderr), done.stderr
