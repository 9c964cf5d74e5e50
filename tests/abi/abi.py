"""Compares an ABI with its baseline. `abi.py LIBRARY` renews the baselines."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

HERE = Path(__file__).resolve().parent
INCLUDE = HERE.parents[1] / "include"
# With nothing of the machine, and with ids that survive other changes.
PORTABLE = [
    *("--no-corpus-path", "--no-comp-dir-path", "--short-locs", "--no-show-locs"),
    *("--no-architecture", "--no-elf-needed", "--type-id-style", "hash"),
]


def describe(binary: Path, include: Path = INCLUDE) -> str:
    public = ["--headers-dir", str(include), "--drop-private-types", "--exported-interfaces-only"]
    return subprocess.check_output(["abidw", *PORTABLE, *public, str(binary)], text=True)


def describe_modules(include: Path = INCLUDE) -> str:
    with tempfile.TemporaryDirectory() as folder:
        binary = Path(folder, "modules.so")
        options = ["-g", "-shared", "-fPIC", f"-I{include}", "-o", str(binary)]
        subprocess.check_call([os.environ.get("CC", "cc"), *options, str(HERE / "modules.c")])
        return describe(binary, include)


def _sized_structs(corpus: ElementTree.Element) -> list[ElementTree.Element]:
    return [
        struct
        for struct in corpus.iter("class-decl")
        if struct.find("data-member[1]/var-decl[@name='size']") is not None
    ]


def _without_growth(description: str, baseline: Path) -> bytes:
    """Cuts each struct that begins with its size back to the baseline's.

    A suppression of abidiff's would also hide the other changes in a struct that has grown.
    """
    old_structs = _sized_structs(ElementTree.parse(baseline).getroot())
    old_sizes = {struct.attrib["name"]: struct.attrib["size-in-bits"] for struct in old_structs}
    corpus = ElementTree.fromstring(description)
    for struct in _sized_structs(corpus):
        size = struct.attrib["size-in-bits"]
        size = min(size, old_sizes.get(struct.attrib["name"], size), key=int)
        struct.set("size-in-bits", size)
        for member in struct.findall("data-member"):
            if int(member.attrib["layout-offset-in-bits"]) >= int(size):
                struct.remove(member)
    return bytes(ElementTree.tostring(corpus))


def breaks(description: str, baseline: Path) -> str:
    """abidiff's report, or "" if what was built against the baseline still works."""
    with tempfile.NamedTemporaryFile(suffix=".abi") as current:
        current.write(_without_growth(description, baseline))
        current.flush()
        options = ["--no-default-suppression", "--no-added-syms"]
        command = ["abidiff", *options, str(baseline), current.name]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    return f"status {done.returncode}\n{done.stdout}{done.stderr}" if done.returncode else ""


if __name__ == "__main__":
    (HERE / "libask.abi").write_text(describe(Path(sys.argv[1])))
    (HERE / "modules.abi").write_text(describe_modules())
