"""The command line of ask-rack, which is scripts/rack in a checkout."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from . import signals, text
from .backends import MIDDLES, ON_RECEIVER
from .cable import Quality
from .command import run_command
from .namespaces import Network, run
from .parties import Parties
from .paths import INSTALLED_ASK, IS_INSTALLED, SOURCE, build_root
from .rack import MOST_SENDERS, Middle, Rack, why_unavailable

GCIDE_BYTES = 4_000_000
TOP_WORDS = 10
# How `ask info` tells of a backend that was left out, as against one that is broken.
LEFT_OUT = "(this libask was built without it|the dpdk module is not installed).*"


def _say(message: object) -> None:
    print(f"rack: {message}", file=sys.stderr)


def _senders(given: str) -> int:
    if not given.isdecimal() or not 1 <= int(given) <= MOST_SENDERS:
        raise argparse.ArgumentTypeError(f"must be from 1 to {MOST_SENDERS}")
    return int(given)


def _percent(given: str) -> float:
    if not re.fullmatch(r"(100|[0-9]{1,2}(\.[0-9]+)?)%?", given):
        raise argparse.ArgumentTypeError("must be a percentage, from 0 to 100")
    return float(given.removesuffix("%"))


def _rate(given: str) -> str:
    if not re.fullmatch(r"[1-9][0-9]*(\.[0-9]+)?[kmg]bit", given.lower()):
        raise argparse.ArgumentTypeError("must be a number and kbit, mbit or gbit, as in 100mbit")
    return given


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="ask-rack",
        usage="%(prog)s [OPTION...] [FILE... | -- COMMAND...]",
        description="Makes a rack of network namespaces around a switch, counts words on it, "
        "checks the count and removes the rack. Needs root. With a COMMAND, such as bash, it runs "
        "that instead, on the host of `ask switch`, and exits with its status. ASK_BACKEND, "
        "ASK_SWITCH and ASK_KEY_FILE then name the switch, and RACK_HOST is the host's address. "
        '`ip netns exec "$RACK-sender0" PROGRAM` runs a program on the first sender\'s host. '
        "On `$RACK-receiver`, whose address is RACK_RECEIVER, the switch is at RACK_SWITCH. "
        "Whatever the command leaves running on the rack's hosts is killed.",
        epilog="In a checkout it is scripts/rack, and builds `ask` first, under build/ or "
        "BUILD_ROOT. For bmv2 it needs simple_switch and simple_switch_CLI, and also p4c-bm2-ss "
        "unless libask's build has compiled the program.",
    )
    add = parser.add_argument
    add("--backend", choices=MIDDLES, default="softswitch", help="default: %(default)s")
    add("--check", action="store_true", help="makes no rack, but fails if it could not")
    add("--on-receiver", action="store_true", help="puts the switch on the receiver's interface")
    add("--senders", type=_senders, default=3, metavar="N", help="default: %(default)s")
    add("--rate", type=_rate, help="of each link in each direction, such as 100mbit")
    add("--receiver-rate", type=_rate, metavar="RATE", help="of the receiver's link instead")
    add("--loss", type=_percent, default=0, metavar="P", help="percent of UDP lost on each link")
    add("--duplicate", type=_percent, default=0, metavar="P", help="percent of UDP sent twice")
    add("--gro", action="store_true", help="lets hosts merge what arrives, as real cards do")
    add("--no-combine", action="store_true", help="leaves all of the merging to the switch")
    add("--cells", metavar="N", help="that the receiver leases, as for `ask recv`")
    add("--ask", type=Path, metavar="PATH", help="another `ask` to run")
    add("files", type=Path, nargs="*", metavar="FILE", help="default: 4 MB of dict-gcide")
    words = sys.argv[1:]
    end = words.index("--") if "--" in words else len(words)
    options = parser.parse_args(words[:end])
    options.command = words[end + 1 :]
    if end < len(words) and (options.files or not options.command):
        parser.error("give either files, or a command after --")
    if options.on_receiver and options.backend not in ON_RECEIVER:
        parser.error(f"--on-receiver needs --backend {' or '.join(ON_RECEIVER)}")
    return options


def _words(files: list[Path]) -> list[bytes]:
    if not files and not text.GCIDE.exists():
        if IS_INSTALLED:
            raise OSError("there is no text to count: name a file, or install dict-gcide")
        signals.run_long(SOURCE / "scripts" / "install-packages", "dict-gcide")
    with signals.waiting():
        return text.file_words(files) if files else text.gcide_words(GCIDE_BYTES)


def _find_ask(options: argparse.Namespace) -> Path:
    if options.ask or IS_INSTALLED:
        return Path(options.ask or INSTALLED_ASK).resolve()
    directory = build_root() / "release"
    for target in ["ask_cli", *(["ask_dpdk"] if options.backend == "dpdk" else [])]:
        env = os.environ | {"BUILD_TARGET": target}
        signals.run_long(SOURCE / "scripts" / "build", directory, env=env)
    return directory / "bin" / "ask"


def _require(middle: Middle) -> None:
    if reasons := [reason for reason in (why_unavailable(), middle.why_unavailable()) if reason]:
        raise OSError("; ".join(reasons))


def _require_built(ask: Path, backend: str) -> None:
    if backend in ("xdp", "dpdk"):
        info = run("env", "-i", str(ask), "info")
        if absent := re.search(rf"^backend {backend} .*?({LEFT_OUT})", info, re.MULTILINE):
            raise OSError(f"backend {backend}: {absent[1]}")


def _count(parties: Parties, words: list[bytes], options: argparse.Namespace) -> list[str]:
    """Returns the report's lines."""
    rack = parties.rack
    parts = text.deal(words, options.senders, rack.folder)
    _, switch = parties.start_switch(options.backend)
    link = rack.port_of(rack.receiver).cable
    before, began = link.carried_bytes(), time.monotonic()
    _say(f"counting {len(words):,} words")
    send = ["--words", "--no-combine"] if options.no_combine else ["--words"]
    recv = ["--cells", options.cells] if options.cells else []
    job = parties.start_job(switch, parts, recv, send)
    totals = job.totals()
    seconds = time.monotonic() - began
    received, sent = (now - then for now, then in zip(link.carried_bytes(), before, strict=True))
    for party in job.parties:
        sys.stderr.write(re.sub("(?m)^listening on .*\n", "", party.log()))
    text.check(totals, Counter(words))

    stats = job.receiver.stats()
    top = Counter(dict(sorted(totals.items()))).most_common(TOP_WORDS)
    return [
        *(f"{count:>11,}  {repr(word)[2:-1]}" for word, count in top),
        f"exact: {len(words):,} words, {len(totals):,} distinct, as counted independently",
        f"backend: {stats['backend']}",
        f"kept by the switch: {stats['kept']:.1%} of the {stats['tuples_sent']:,} tuples sent",
        f"receiver's link: {received:,} bytes in, {sent:,} out",
        f"time: {seconds:.2f} s",
    ]


def _run(options: argparse.Namespace) -> tuple[int, list[str]]:
    """Returns the exit status and the report's lines."""
    middle = (ON_RECEIVER if options.on_receiver else MIDDLES)[options.backend]()
    _require(middle)
    words = [] if options.check or options.command else _words(options.files)
    ask = _find_ask(options)
    _require_built(ask, options.backend)
    if options.check:
        return 0, []
    quality = Quality(options.rate, options.loss, options.duplicate, options.gro)
    _say(f"making a rack for {options.backend}")
    with tempfile.TemporaryDirectory(prefix="ask-rack-") as folder, Network() as network:
        rack = Rack(network, Path(folder), middle, options.senders, quality, options.receiver_rate)
        parties = Parties(rack, ask)
        if not options.command:
            return 0, _count(parties, words, options)
        settings = {"ASK_COMBINE": "0"} if options.no_combine else {}
        settings |= {"ASK_CELLS": options.cells} if options.cells else {}
        return run_command(parties, options.backend, options.command, settings), []


def main() -> int:
    options = _parse_options()
    try:
        with signals.deferred():
            status, report = _run(options)
    except (OSError, subprocess.TimeoutExpired) as error:
        _say(error)
        return 1
    sys.stdout.writelines(f"{line}\n" for line in report)
    return status
