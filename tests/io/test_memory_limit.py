"""The default limit is three quarters of the lowest limit over the process, in made-up cgroups."""

from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import ask, assert_refused, totals

LIMIT = 4 * 2**20
V1_NO_LIMIT = 2**63 - 4096
KEYS = {b"%d" % number: 1 for number in range(200_000)}
V2 = "/ {} rw shared:9 - cgroup2 cgroup2 rw,nsdelegate"
V1 = "/ {} rw - cgroup cgroup rw,cpu,memory"


@dataclass
class Layout:
    cgroups: str
    mount: str
    files: dict[str, object]


LIMITED = {
    "v2": Layout("0::/a/b", V2, {"a/b/memory.max": LIMIT, "a/memory.max": 2 * LIMIT}),
    "v2 ancestor": Layout("0::/a/b", V2, {"a/b/memory.max": "max", "a/memory.max": LIMIT}),
    "v2 namespace": Layout("0::/", V2, {"memory.max": LIMIT}),
    "v1 beside v2": Layout("4:cpu,memory:/a\n0::/b", V1, {"a/memory.limit_in_bytes": LIMIT}),
    "v1 container": Layout("4:memory:/box/7", "/box/7" + V1[1:], {"memory.limit_in_bytes": LIMIT}),
    "v1 hidden ancestor": Layout(
        "4:memory:/box/7",
        "/box/7" + V1[1:],
        {
            "memory.limit_in_bytes": V1_NO_LIMIT,
            "memory.stat": f"rss 1\nhierarchical_memory_limit {LIMIT}",
        },
    ),
}
UNLIMITED = {
    "v2": Layout("0::/a", V2, {"a/memory.max": "max", "b/memory.max": LIMIT}),
    "v1": Layout("4:memory:/a", V1, {"a/memory.limit_in_bytes": V1_NO_LIMIT}),
    "another's": Layout("4:memory:/box/77", "/box/7" + V1[1:], {"memory.limit_in_bytes": LIMIT}),
    "none": Layout("", "", {}),
}
DATA = b"".join(b"%s\t1\n" % key for key in KEYS)


def lay_out(layout: Layout) -> dict[str, str]:
    top = Path("control groups").absolute()
    for name, text in layout.files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(f"{text}\n")
    Path("cgroup").write_text(layout.cgroups + "\n")
    mount = layout.mount.format(str(top).replace(" ", r"\040"))
    Path("mountinfo").write_text(f"20 1 8:1 / / rw - ext4 /dev/sda1 rw\n30 20 0:26 {mount}\n")
    return {"FAULT_PROC": str(Path.cwd())}


@pytest.mark.parametrize("name", LIMITED)
def test_the_default_follows_the_cgroup(faulty: dict[str, str], name: str) -> None:
    by_option = ask("reduce", "--memory-limit", LIMIT * 3 // 4, data=DATA)
    by_default = ask("reduce", data=DATA, env=faulty | lay_out(LIMITED[name]))
    for finished in by_option, by_default:
        assert_refused(finished, "limit", LIMIT * 3 // 4)


@pytest.mark.parametrize("name", UNLIMITED)
def test_a_cgroup_without_a_limit_sets_none(faulty: dict[str, str], name: str) -> None:
    assert totals(ask("reduce", data=DATA, env=faulty | lay_out(UNLIMITED[name]))) == KEYS


def test_the_option_wins(faulty: dict[str, str]) -> None:
    env = faulty | lay_out(LIMITED["v2"])
    assert totals(ask("reduce", "--memory-limit", "1G", data=DATA, env=env)) == KEYS
