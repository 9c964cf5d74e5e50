"""Runs the ask command, in one process or as separate senders, switch and receiver.

Every run is compared with a peer's result before anything is returned."""

import subprocess
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from .lab import Lab, Outcome
from .process import Command, Process, Stream, Usage, run_into

_LISTEN = ("--listen", "127.0.0.1:0")
_LISTENING = "listening on "


@dataclass(frozen=True)
class ClusterUsage:
    seconds: float
    sender_peak_bytes: int
    receiver_peak_bytes: int


def _check_result(lab: Lab, backend: str, seconds: float, reference: Outcome) -> None:
    Outcome(f"ask with {backend}", seconds, lab.take_digest(lab.result)).must_equal(reference)


def run(
    lab: Lab, backend: str, arguments: Command, reference: Outcome, combine: bool = True
) -> Usage:
    settings = {"ASK_BACKEND": backend} | ({} if combine else {"ASK_COMBINE": "0"})
    usage = run_into(lab.result, [lab.programs / "ask", *arguments], settings)
    _check_result(lab, backend, usage.seconds, reference)
    return usage


def run_cluster(
    lab: Lab,
    backend: str,
    sender_inputs: Sequence[Path],
    reference: Outcome,
    *,
    words: bool = False,
    receiver_options: Command = (),
    piped: bool = False,
) -> ClusterUsage:
    """The clock runs from the receiver's start until all have ended; the switch is already up."""
    ask = lab.programs / "ask"
    settings = {"ASK_BACKEND": backend}
    with ExitStack() as stack:

        def start(
            command: Command,
            stdin: Stream = subprocess.DEVNULL,
            stdout: Stream = subprocess.DEVNULL,
        ) -> Process:
            return stack.enter_context(Process(command, settings, stdin, stdout))

        if backend != "none":
            switch = start([ask, "switch", *_LISTEN])
            settings["ASK_SWITCH"] = switch.wait_for_message(_LISTENING)

        started = time.perf_counter()
        senders_expected = ["--senders", str(len(sender_inputs))]
        receiver = start(
            [ask, "recv", *_LISTEN, "--task", "bench", *senders_expected, *receiver_options],
            stdout=stack.enter_context(lab.result.open("wb")),
        )
        send = ["send", "--to", receiver.wait_for_message(_LISTENING), "--task", "bench"]
        send += ["--words"] if words else []
        senders = [
            start([ask, *send], stdin=start(["cat", path], stdout=subprocess.PIPE).stdout)
            if piped
            else start([ask, *send, path])
            for path in sender_inputs
        ]
        sender_peak = max(sender.wait().peak_bytes for sender in senders)
        receiver_peak = receiver.wait().peak_bytes
        seconds = time.perf_counter() - started
    _check_result(lab, backend, seconds, reference)
    return ClusterUsage(seconds, sender_peak, receiver_peak)
