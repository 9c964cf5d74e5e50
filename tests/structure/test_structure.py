"""The folders under src are layers, and no modules use each other in a circle."""

import os
from collections import defaultdict
from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

import pytest
from uses import Use, by_includes, by_symbols, sources

TOP = Path(__file__).resolve().parents[2]

# What each folder holds, lowest first. A part may use only those before a "<" on its left, so the
# parts around a "|" do not know each other. "." stands for the folder's modules not named.
ORDER = {
    "src": "core < io < backends < conform < api < cli | mpi",
    "src/core": "base < wire < agg < columns | net < switch < task | group < survey < .",
    "src/core/wire": ". < messages",
    "src/core/task": ". < leaf | members < windows < send | receive",
    "src/core/group": ". < pool < rank | coordinator",
    "src/core/group/rank": "calls < paths < .",
    "src/io": "system < files | sockets < .",
    "src/api": ". < task",
    "src/backends": "softswitch | p4 | xdp < dpdk | bmv2 | tofino < .",
    "src/backends/xdp": ". < kernel",
    "src/cli": ". < records < input | output | watch < commands < arguments < main",
}


def places(path: Path) -> list[tuple[str, int]]:
    """A file's part and its height in each folder above it, from src down."""
    found = []
    names = path.with_suffix("").parts[1:]
    for folder, name in zip(reversed(path.parents[:-1]), names, strict=True):
        layers = ORDER.get(str(folder), ".").split(" < ")
        heights = {part: n for n, layer in enumerate(layers) for part in layer.split(" | ")}
        part = "." if folder == path.parent and name not in heights else name
        assert part in heights, f"{folder / name} has no place in ORDER"
        found.append((part, heights[part]))
    return found


def is_allowed(use: Use) -> bool:
    if use.used.parts[0] != "src":
        return use.used.parts[0] == "include" or not use.user.is_relative_to("src/core")
    for (part, height), (other, other_height) in zip(
        places(use.user), places(use.used), strict=False
    ):
        if part != other:
            return height > other_height
    return True


def circle(uses: Iterable[Use]) -> list[Use]:
    """The uses that form some circle of modules, where x.c and x.h are one module."""
    graph: dict[Path, dict[Path, Use]] = defaultdict(dict)
    for use in uses:
        user, used = use.user.with_suffix(""), use.used.with_suffix("")
        if user != used:
            graph[user][used] = use
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return [graph[user][used] for user, used in pairwise(reversed(error.args[1]))]
    return []


@pytest.fixture(scope="module")
def uses() -> list[Use]:
    return [*by_includes(TOP), *by_symbols(TOP, Path(os.environ["ASK_BUILD_DIR"]).resolve())]


def test_every_file_has_a_place() -> None:
    assert all(places(path) for path in sources(TOP))


def test_uses_point_down(uses: list[Use]) -> None:
    wrong = [str(use) for use in uses if not is_allowed(use)]
    assert not wrong, "\n".join(wrong)


def test_no_modules_form_a_circle(uses: list[Use]) -> None:
    found = circle(uses)
    assert not found, "\n".join(map(str, found))


def test_both_kinds_of_use_are_seen(uses: list[Use]) -> None:
    assert Use(Path("src/core/wire/frame.c"), Path("src/core/wire/frame.h"), "include") in uses
    assert any(use.how == "ask_push" and use.user.is_relative_to("src/cli") for use in uses)


@pytest.mark.parametrize(
    ("user", "used"),
    [
        ("src/core/wire/a.c", "src/core/net/b.h"),
        ("src/core/task/send/a.c", "src/core/group/b.h"),
        ("src/core/group/rank/a.c", "src/core/task/b.h"),
        ("src/core/task/receive/a.c", "src/core/task/send/b.h"),
        ("src/core/net/a.c", "src/core/roles.h"),
        ("src/core/wire/a.c", "src/io/b.h"),
        ("src/core/wire/a.c", "p4/frames.h"),
    ],
)
def test_a_wrong_use_is_refused(user: str, used: str) -> None:
    assert not is_allowed(Use(Path(user), Path(used), "include"))


def test_a_circle_through_a_symbol_is_found() -> None:
    down = [Use(Path("a.h"), Path("b.h"), "include"), Use(Path("b.c"), Path("c.h"), "include")]
    back = Use(Path("c.c"), Path("a.c"), "declared_in_c_h")
    assert not circle(down)
    assert set(circle([*down, back])) == {*down, back}
