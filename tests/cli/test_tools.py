"""--help, --version, info, bench and keygen."""

import re
import stat
from pathlib import Path

import pytest
from harness import ask, assert_refused, output

COMMANDS = ["reduce", "wordcount", "switch", "recv", "send", "info", "conform", "bench", "keygen"]
COMMANDS += ["allreduce"]
MANUAL = (Path(__file__).parents[2] / "docs/reference/command.md").read_text()


@pytest.mark.parametrize("command", COMMANDS)
def test_help_and_manual_cover(command: str) -> None:
    assert f"\n  {command} " in output(ask("--help")).decode()
    text = output(ask(command, "--help")).decode()
    assert text.startswith(f"Usage: ask {command} ")
    assert max(map(len, text.splitlines())) <= 80
    for option in re.findall(r"^  (--[a-z-]+)", text, re.MULTILINE):
        assert re.search(f"`{option}[ `]", MANUAL), option


def test_version() -> None:
    assert re.fullmatch(rb"ask \d+\.\d+\.\d+\n", output(ask("--version")))


def test_info() -> None:
    text = output(ask("info", env={"ASK_SIMD": "portable"})).decode()
    rows = dict(re.split(r"  +", line, maxsplit=1) for line in text.splitlines())
    assert rows["backend softswitch"] == rows["backend none"] == "works"
    assert rows["vector level"] == "portable"
    assert int(rows["cores"]) >= 1


def test_bench() -> None:
    text = output(ask("bench", "--tuples", 50_000, "--keys", 500, "--no-combine")).decode()
    rows = [line.split() for line in text.splitlines()[1:]]
    assert [(row[0], row[2]) for row in rows] == [
        (stream, backend) for stream in ("uniform", "zipf") for backend in ("softswitch", "none")
    ]
    for _, _, backend, _, sent, kept in rows:
        assert sent == "100.0%"
        assert kept == "0.0%" if backend == "none" else float(kept[:-1]) > 50


def test_keygen() -> None:
    assert output(ask("keygen", "key")) == b""
    secret = Path("key").read_bytes()
    assert stat.S_IMODE(Path("key").stat().st_mode) == 0o600
    assert_refused(ask("keygen", "key"), "key", "exists")
    assert Path("key").read_bytes() == secret
    printed = output(ask("keygen"))
    assert printed != secret
    assert re.fullmatch(rb"([0-9a-f]{64}\n){2}", secret + printed)
