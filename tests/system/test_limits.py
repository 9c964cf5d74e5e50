"""A receiver with many keys keeps to its memory limit, and stays in touch with its peers."""

import os
from pathlib import Path

import pytest
from harness import Start, address_of, ask, assert_refused, finish, output
from jobs import read_stats

MIB = 2**20
IS_SANITIZED = bool(os.environ.get("ASK_SANITIZE"))
KEY_COUNT = 1_000_000


def write_keys(path: Path, count: int) -> Path:
    with path.open("w") as file:
        for first in range(0, count, 100_000):
            file.write("\n".join(map(str, range(first, first + 100_000))) + "\n")
    return path


@pytest.fixture(scope="module")
def keys(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return write_keys(tmp_path_factory.mktemp("keys") / "keys", KEY_COUNT)


@pytest.mark.parametrize(
    "options", [[], ["--sort"], ["--backend", "softswitch"]], ids=["plain", "sort", "embedded"]
)
def test_the_memory_reported_is_a_limit_that_passes(
    start: Start, keys: Path, options: list[str]
) -> None:
    def receive(path: Path | str, *more: object):
        recv = ["recv", "--listen", "127.0.0.1:0", "--task", "t", "--senders", 1, "--threads", 2]
        receiver = start(*recv, *options, *more, "--stats", "stats", "--output", "out")
        ask("send", "--to", address_of(receiver), "--task", "t", "--words", path)
        return finish(receiver)

    output(receive("-", "--cells", 1))
    idle = read_stats("stats")["peak_rss_bytes"]
    output(receive(keys))
    memory, resident = read_stats("stats")["memory"], read_stats("stats")["peak_rss_bytes"] - idle
    print(f"memory {memory / MIB:.1f} MiB, resident {resident / MIB:.1f} MiB")
    if not IS_SANITIZED:
        assert memory / 3 < resident < memory * 1.1 + 4 * MIB

    # What a switch's rounds hold at once depends on the timing.
    output(
        receive(keys, "--memory-limit", memory * 11 // 10 if "softswitch" in options else memory)
    )
    lines = Path("out").read_text().splitlines()
    assert sorted(lines) == sorted(f"{key}\t1" for key in range(KEY_COUNT))
    limit = memory - 1 if "--sort" in options else memory // 4
    assert_refused(receive(keys, "--memory-limit", limit), f"memory limit of {limit} bytes")


def test_growing_tables_silence_nobody(start: Start, tmp_path: Path) -> None:
    """One shard, whose table grows and is checked in one piece if anything is."""
    count = 2_000_000 if IS_SANITIZED else 12_000_000
    keys = write_keys(tmp_path / "keys", count)
    common = ["--task", "t", "--timeout", 0.5, "--join-timeout", 60, "--threads", 1]
    receiver = start("recv", "--listen", "127.0.0.1:0", *common, "--top", 1, "--stats", "stats")
    send = ["send", "--to", address_of(receiver), *common, "--words", keys, "-"]
    assert output(ask(*send, data=b"77")) == b""
    assert output(finish(receiver)) == b"77\t2\n"
    assert read_stats("stats")["keys"] == count
    keys.unlink()
