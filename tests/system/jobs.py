"""A switch, a receiver and two senders, each on a host of its own, with a shared secret."""

import itertools
import json
import mmap
import select
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from askrack.namespaces import Host, Network
from harness import (
    PATIENCE,
    Finished,
    Process,
    address_of,
    aggregate,
    as_tsv,
    ask,
    command_line,
    draw_records,
    environment,
    finish,
    output,
    totals,
    write,
)

TIMEOUT = 3  # Seconds, as ASK_TIMEOUT, in tests that wait for it to pass.
SLACK = 2.5  # Seconds for a busy machine. Less than TIMEOUT, so that waiting twice fails a test.

LOG_PREFIXES = (b"ask: warn", b"ask: info")

RECORDS = draw_records(seed=11, count=60_000, key_count=4_000)
PARTS = [RECORDS[0::2], RECORDS[1::2]]
EXPECTED = aggregate(RECORDS)


def await_log(process: Process, part: str) -> str:
    """Reads standard error up to the line that has this in it."""
    assert process.stderr
    passed = []
    while select.select([process.stderr], [], [], PATIENCE)[0]:
        line = process.stderr.readline().decode()
        if part in line:
            return line
        if not line:
            break
        passed.append(line)
    raise AssertionError(f"no line has {part!r}: {passed}")


def close_input(process: Process) -> None:
    assert process.stdin
    process.stdin.close()
    process.stdin = None  # Or communicate() would flush it.


def without_log(finished: Finished) -> Finished:
    lines = finished.stderr.splitlines(keepends=True)
    rest = b"".join(line for line in lines if not line.startswith(LOG_PREFIXES))
    return Finished(finished.args, finished.returncode, finished.stdout, rest)


def read_stats(path: Path | str) -> dict[str, Any]:
    return json.loads(Path(path).read_text())


def resident_bytes(process: Process) -> int:
    return int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * mmap.PAGESIZE


@dataclass
class Job:
    receiver: Process
    senders: list[Process]
    address: str
    folder: Path

    def stats(self, party: str = "recv") -> dict[str, Any]:
        return read_stats(self.folder / f"{party}.json")

    def assert_exact(self) -> list[str]:
        """Returns what each sender logged."""
        assert totals(without_log(finish(self.receiver))) == EXPECTED
        ended = [finish(sender) for sender in self.senders]
        assert [output(without_log(sender)) for sender in ended] == [b""] * len(ended)
        return [sender.stderr.decode() for sender in ended]


def feed(job: Job) -> None:
    for sender, part in zip(job.senders, PARTS, strict=True):
        write(sender, as_tsv(part))
        close_input(sender)


class Rack:
    def __init__(self, network: Network, folder: Path) -> None:
        self.network = network
        self.folder = folder
        self.switch = network.add_host("switch")
        self.receiver = network.add_host("receiver")
        self.senders = [network.add_host(f"sender{rank}") for rank in range(len(PARTS))]
        self.hosts = [self.switch, self.receiver, *self.senders]
        self.env = {"ASK_KEY_FILE": str(folder / "key"), "ASK_BACKEND": "softswitch"}
        self._ports = itertools.count(7000)
        output(ask("keygen", folder / "key"))
        for rank, part in enumerate(PARTS):
            (folder / f"part{rank}").write_bytes(as_tsv(part))

    def new_port(self) -> int:
        return next(self._ports)

    def start(self, host: Host, *arguments: object, **options: Any) -> Process:
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        command = command_line(arguments)
        return host.start(command, env=environment(self.env), bufsize=0, **pipes, **options)

    def start_switch(self, host: Host | None = None, listen: str = "") -> tuple[Process, str]:
        host = host or self.switch
        process = self.start(host, "switch", "--listen", f"{listen or host.address}:0")
        return process, address_of(process)

    def start_job(self, switch: str, *, listen: str = "", to: str = "", piped: bool = False) -> Job:
        """Starts all parties at once. With `piped`, the senders wait for standard input."""
        port = self.new_port()
        folder = self.folder / f"job{port}"
        folder.mkdir()
        address = f"{to or self.receiver.address}:{port}"
        # With few cells and no combiner, rows are absorbed, forwarded and swapped out all along.
        recv = ["recv", "--listen", f"{listen or self.receiver.address}:{port}", "--task", "t"]
        recv += ["--senders", len(PARTS), "--switch", switch, "--cells", 256]
        receiver = self.start(self.receiver, *recv, "--stats", "recv.json", cwd=folder)
        senders = []
        for rank, host in enumerate(self.senders):
            send = ["send", "--to", address, "--task", "t", "--rank", rank, "--no-combine"]
            send += ["--stats", f"send{rank}.json", "-" if piped else f"../part{rank}"]
            senders.append(self.start(host, *send, cwd=folder))
        return Job(receiver, senders, address, folder)
