"""The package as pip installs it, and its structs against the headers."""

import ctypes
import os
import re
import subprocess
import sys
from pathlib import Path

import libask
import pytest
from libask import _structs

SOURCE = Path(__file__).parents[2]
SCRIPT = """
import sys
sys.modules["torch"] = None
import libask
print(libask.__file__, libask.__version__, libask.reduce(["a", "a"], [2, 3]).values[0])
"""


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), text=True, capture_output=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_installs(what, folder, *options):
    """There may be no index to fetch the build's tools and the dependencies from."""
    site = folder / "site"
    offline = ["--no-index", "--no-deps", "--no-build-isolation"]
    run(sys.executable, "-m", "pip", "install", *offline, *options, "--target", site, what)
    said = run(sys.executable, "-c", SCRIPT, cwd=folder, env=os.environ | {"PYTHONPATH": site})
    assert said.split() == [str(site / "libask/__init__.py"), libask.__version__, "5"]
    assert sorted(path.name for path in site.iterdir()) == [
        "libask",
        f"libask-{libask.__version__}.dist-info",
    ]
    assert (site / "libask/py.typed").exists()
    assert "libsodium" in (site / "libask/LICENSE").read_text()
    needed = re.findall(r"NEEDED +(\S+)", run("objdump", "-p", site / "libask/libask.so"))
    assert [name for name in needed if not name.startswith("ld-")] == ["libc.so.6"]


def test_a_wheel_built_from_the_source_archive(tmp_path):
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, SOURCE)
    assert list(tmp_path.glob("*.tar.gz"))
    assert_installs(*tmp_path.glob("*.whl"), tmp_path)


def test_a_git_url(tmp_path):
    if not (SOURCE / ".git").exists():
        pytest.skip("the source is not a git checkout")
    # The wheel above has been optimized, which takes most of a build's time.
    assert_installs(f"git+{SOURCE.as_uri()}", tmp_path, "--config-settings=cmake.build-type=Debug")


def test_the_structs_are_those_of_the_headers(tmp_path):
    checks = ["#include <ask/allreduce.h>\n#include <ask/window.h>"]
    for struct in _structs.Sized.__subclasses__():
        name = "ask" + re.sub("[A-Z]", lambda letter: f"_{letter[0].lower()}", struct.__name__)
        facts = [f"sizeof({name}) == {ctypes.sizeof(struct)}"]
        for field, kind in struct._fields_:
            facts.append(f"offsetof({name}, {field}) == {getattr(struct, field).offset}")
            facts.append(f"sizeof(({name} *)0)->{field} == {ctypes.sizeof(kind)}")
        checks += (f'_Static_assert({fact}, "");' for fact in facts)
    for status in libask.Status:
        checks.append(f'_Static_assert(ASK_ERROR_{status.name} == {status.value}, "");')
    run("cc", "-fsyntax-only", f"-I{SOURCE}/include", "-xc", "-", input="\n".join(checks))
