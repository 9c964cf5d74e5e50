"""scripts/frameworks on systems that differ in their JDKs, with stand-ins for apt and pip."""

import os
import shutil
from pathlib import Path

import pytest
from toolchain import SOURCE_DIR, run

# The packages that are offered, and those that are installed, are files in folders of those names.
STAND_INS = {
    "apt-cache": '[ -e "offered/$2" ] && echo "Package: $2"',
    "apt-get": """for word; do case $word in
        update) exit ;;
        *jdk*|python3-venv) cp "offered/$word" installed || exit ;;
    esac; done""",
    "dpkg-query": """for word; do [ -f "installed/$word" ] || continue
        if [ "$1" = --show ]; then echo ' installed '; else cat "installed/$word"; fi
    done""",
    "sudo": '"$@"',
    "python3": 'mkdir -p "$3/bin" "$3/lib"; cp bin/pip "$3/bin"; cp bin/pip "$3/bin/python"',
    "pip": "echo pyspark",
}
TOOLS = "bash cat cksum cp cut dirname env flock grep ln mkdir realpath rm touch"


def make_system(folder: Path, default: int, offered: list[int]) -> None:
    for name in ("bin", "offered", "installed"):
        (folder / name).mkdir()
    for tool in TOOLS.split():
        (folder / "bin" / tool).symlink_to(str(shutil.which(tool)))
    for name, script in STAND_INS.items():
        (folder / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / "bin" / name).chmod(0o755)
    for version in offered:
        javac = folder / f"jdk-{version}/bin/javac"
        javac.parent.mkdir(parents=True)
        javac.touch(0o755)
        (folder / f"offered/openjdk-{version}-jdk-headless").write_text(f"{javac}\n")
    (folder / "bin/javac").symlink_to(folder / f"jdk-{default}/bin/javac")
    (folder / "offered/default-jdk-headless").touch()
    (folder / "offered/python3-venv").touch()


@pytest.mark.parametrize(
    ("default", "offered", "expected"),
    [
        pytest.param(11, [11, 17, 21], 17, id="an older default"),
        pytest.param(25, [17, 21, 25], 17, id="a newer default"),
        pytest.param(21, [21, 25], 21, id="no JDK 17"),
    ],
)
def test_frameworks_get_a_jdk_that_spark_runs_on(
    tmp_path: Path, default: int, offered: list[int], expected: int
) -> None:
    make_system(tmp_path, default, offered)
    env = {"PATH": str(tmp_path / "bin"), "BUILD_ROOT": str(tmp_path / "build")}
    done = run(SOURCE_DIR / "scripts/frameworks", cwd=tmp_path, env=env)
    frameworks = Path(os.fsdecode(done.stdout).strip())
    assert (frameworks / "lib/jvm").resolve() == tmp_path / f"jdk-{expected}"
