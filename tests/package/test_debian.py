"""What the Debian packages hold and depend on."""

import re
from fnmatch import fnmatch

import pytest
from toolchain import BUILD_DIR, run

CONTENTS = {
    "libask0": ["*/libask.so.0"],
    "libask-dev": [
        "*/libask.so",
        "*/ask/ask.h",
        "*/ask.pc",
        "*/ask-config.cmake",
        "*/ask_push.3.gz",
    ],
    "libask-tools": [
        *("./usr/bin/ask", "./usr/share/man/man1/ask.1.gz", "*/bash-completion/completions/ask"),
        *(f"./usr/lib/systemd/system/ask-{name}.service" for name in ("switch", "recv", "send")),
        "*/ask/systemd/xdp.conf",
        *(f"./usr/bin/ask-{name}" for name in ("rack", "setup")),
        *(f"*/man1/ask-{name}.1.gz" for name in ("rack", "setup")),
        *("*/ask/rack/askrack/main.py", "*/ask/p4/bmv2.p4", "*/ask/ci/every-backend"),
    ],
    "libask-dpdk": ["*/libask_dpdk.so"],
    "libask-mpi": ["*/libask-mpi.so"],
    "libask-spark-java": ["./usr/share/java/ask-spark.jar"],
}
DEPENDENCIES = {
    "libask0": ["libc6", "libsodium*"],
    "libask-dev": ["libask0"],
    "libask-tools": ["libask0", "libcsv*", "libjansson*", "libyajl*", "libzstd*", "zlib1g"],
    "libask-dpdk": ["libask0", "librte-eal*", "librte-mempool-ring*", "librte-net-af-packet*"],
    "libask-mpi": ["libask0", "lib*mpi*"],
    "libask-spark-java": ["libc6"],
}
OPTIONAL = {
    "libask-dpdk": "lib/libask_dpdk.so",
    "libask-spark-java": "lib/ask-spark.jar",
    "libask-mpi": "lib/libask-mpi.so",
}


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("debian")
    # Told of make, CPack would build again, while other tests run what it builds.
    options = ["-B", folder, "-D", "CPACK_CMAKE_GENERATOR=Ninja"]
    run("cpack", "--config", BUILD_DIR / "CPackConfig.cmake", *options)
    return {path.name.partition("_")[0]: path for path in folder.glob("*.deb")}


@pytest.fixture(params=CONTENTS)
def name(request):
    if request.param in OPTIONAL and not (BUILD_DIR / OPTIONAL[request.param]).exists():
        pytest.skip(f"this build has no {OPTIONAL[request.param]}")
    return request.param


def files_of(package):
    lines = run("dpkg-deb", "--contents", package).stdout.decode().splitlines()
    return [line.split()[5] for line in lines if not line.startswith("d")]


def missing(patterns, names):
    return [pattern for pattern in patterns if not any(fnmatch(name, pattern) for name in names)]


def test_contents(packages, name):
    expected = [*CONTENTS[name], f"./usr/share/doc/{name}/copyright"]
    assert missing(expected, files_of(packages[name])) == []


def test_no_file_is_in_two_packages(packages):
    files = [file for package in packages.values() for file in files_of(package)]
    assert set(packages) <= set(CONTENTS)
    assert len(files) == len(set(files))


def test_dependencies(packages, name):
    field = run("dpkg-deb", "--field", packages[name], "Depends").stdout.decode()
    names = set(re.findall(r"(?:^|, )([^ ,\n]+)", field))
    assert missing(DEPENDENCIES[name], names) == []
    assert ("librte" in field) == (name == "libask-dpdk")
    assert ("libask0 (= " in field) == ("libask0" in names)
    # The build needed the others, so a name that dpkg does not know is wrong.
    run("dpkg-query", "--show", "dpkg", *names - {"libask0"})
