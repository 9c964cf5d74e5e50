"""The command says which backend really does the work."""

import json
import re
from pathlib import Path

import pytest
from harness import Finished, Start, address_of, ask, assert_refused, free_address, output


def rows_of(finished: Finished) -> dict[str, str]:
    lines = finished.stdout.decode().splitlines()
    return dict(re.split(r"  +", line, maxsplit=1) for line in lines)


def in_use(*options: object) -> str:
    finished = ask("info", *options)
    assert finished.returncode == 0, finished.stderr
    return rows_of(finished)["backend in use"]


@pytest.fixture
def switch(start: Start) -> str:
    return address_of(start("switch", "--listen", "127.0.0.1:0"))


def test_info_names_what_a_task_would_get(switch: str) -> None:
    assert in_use().startswith("none: auto")
    assert in_use("--backend", "softswitch") == "softswitch"
    assert in_use("--switch", switch) == f"softswitch: at {switch}"
    assert in_use("--switch", switch, "--backend", "softswitch") == f"softswitch: at {switch}"
    assert in_use("--switch", switch, "--backend", "none") == "none"
    assert in_use("--switch", free_address()).startswith("none: cannot inspect")


@pytest.mark.parametrize("backend", ["dpdk", "tofino", "bmv2", "abacus"])
@pytest.mark.parametrize("has_switch", [False, True])
def test_a_backend_that_cannot_run_is_an_error(switch: str, backend: str, has_switch: bool) -> None:
    env = {"ASK_BACKEND": backend, "ASK_SWITCH": switch if has_switch else ""}
    finished = ask("info", env=env)
    rows = rows_of(finished)
    assert finished.returncode == 1
    assert backend in finished.stderr.decode()
    assert "backend in use" not in rows
    assert rows.get(f"backend {backend}") != "works"
    assert_refused(ask("wordcount", "--stats", "stats", data=b"a", env=env), backend)
    assert not Path("stats").exists()


def test_stats_under_auto(switch: str) -> None:
    for address, carrier in [("", "none"), (switch, "softswitch")]:
        output(ask("wordcount", "--stats", "stats", data=b"a a", env={"ASK_SWITCH": address}))
        stats = json.loads(Path("stats").read_text())
        assert (stats["backend_asked"], stats["backend"]) == ("auto", carrier)
