"""The library and the modules' interface keep their ABI, and the check can tell."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from abi import HERE, INCLUDE, breaks, describe, describe_modules

LIBRARY = Path(os.environ["LIBASK_LIBRARY"])
END_OF_CALLS = "};\n\n/* The one symbol"
GROWTH = (END_OF_CALLS, "  void (*later)(void *instance);\n" + END_OF_CALLS)


def test_library_keeps_its_abi():
    description = describe(LIBRARY)
    # Without debugging information, abidiff would compare only names.
    symbols = set(re.findall(r"<elf-symbol name='(\w+)'.* is-defined='yes'", description))
    described = re.findall(r"<function-decl name='(\w+)'.* elf-symbol-id", description)
    assert symbols and symbols <= set(described)
    report = breaks(description, HERE / "libask.abi")
    assert not report, report


def test_modules_keep_their_abi():
    report = breaks(describe_modules(), HERE / "modules.abi")
    assert not report, report


def test_every_function_has_a_version():
    symbols = subprocess.check_output(["nm", "--dynamic", "--defined-only", LIBRARY], text=True)
    functions = re.findall(r" T (.*)", symbols)
    assert functions
    assert [name for name in functions if "@@ASK_" not in name] == []


@pytest.mark.parametrize("name", ["libask.abi", "modules.abi"])
def test_baseline_names_no_folder(name):
    assert not re.findall(r"='[^']*/[^']*'", (HERE / name).read_text())


def report_after(edits, folder):
    """Against today's headers, so that the baseline's age does not matter."""
    baseline = folder / "baseline.abi"
    baseline.write_text(describe_modules())
    include = shutil.copytree(INCLUDE, folder / "include")
    for old, new in edits:
        [header] = (path for path in include.rglob("*.h") if old in path.read_text())
        header.write_text(header.read_text().replace(old, new))
    return breaks(describe_modules(include), baseline)


def test_sized_structs_and_enums_may_grow(tmp_path):
    lease = ("} ask_lease;", "uint64_t later; } ask_lease;")
    status = ("} ask_status;", ", ASK_ERROR_LATER = -99 } ask_status;")
    assert report_after([GROWTH, lease, status], tmp_path) == ""


@pytest.mark.parametrize(
    ("old", "new", "culprit"),
    [
        ("} ask_frame;", "uint64_t later; } ask_frame;", "ask_frame"),
        ("  uint32_t first_cell;", "uint64_t between; uint32_t first_cell;", "ask_lease"),
        ("(*revoke)(void *instance, uint32_t", "(*revoke)(void *instance, uint64_t", "revoke"),
        ("(*unbind)(void *instance, ", "(*unbind)(", "unbind"),
        ("ASK_ERROR_REFUSED = -6", "ASK_ERROR_REFUSED = -60", "ASK_ERROR_REFUSED"),
    ],
)
def test_a_break_shows_even_beside_growth(tmp_path, old, new, culprit):
    assert culprit in report_after([GROWTH, (old, new)], tmp_path)


def test_no_struct_ends_in_padding():
    """A field that was later put there would not change the struct's size."""
    command = [os.environ["CC"], "-fsyntax-only", "-Wpadded", f"-I{INCLUDE}", HERE / "modules.c"]
    warnings = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert re.findall(r"include/ask/.*alignment boundary", warnings) == []
