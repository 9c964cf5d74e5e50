"""The command line of scripts/rack."""

import argparse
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
from .namespaces import Network
from .parties import Parties
from .paths import SOURCE, build_root
from .rack import MOST_SENDERS, Rack, why_unavailable

GCIDE_BYTES = 4_000_000
TOP_WORDS = 10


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
        prog="scripts/rack",
        description="Makes a rack of network namespaces around a switch, counts words on it, "
        "checks the count and removes the rack. Needs root.",
        epilog="BUILD_ROOT moves the build, which is under build/ by default.",
    )
    add = parser.add_argument
    add("--backend", choices=MIDDLES, default="softswitch", help="default: %(default)s")
    add("--on-receiver", action="store_true", help="puts the switch on the receiver's interface")
    add("--senders", type=_senders, default=3, metavar="N", help="default: %(default)s")
    add("--rate", type=_rate, help="of each link in each direction, such as 100mbit")
    add("--receiver-rate", type=_rate, metavar="RATE", help="of the receiver's link instead")
    add("--loss", type=_percent, default=0, metavar="P", help="percent of UDP, likewise")
    add("--duplicate", type=_percent, default=0, metavar="P", help="percent of UDP, likewise")
    add("--gro", action="store_true", help="lets hosts merge what arrives, as real cards do")
    add("--no-combine", action="store_true", help="leaves all of the merging to the switch")
    add("--cells", metavar="N", help="that the receiver leases, as for `ask recv`")
    add("--ask", type=Path, metavar="PATH", help="the command to run, instead of building it")
    add("files", type=Path, nargs="*", metavar="FILE", help="default: 4 MB of dict-gcide")
    options = parser.parse_args()
    if options.on_receiver and options.backend not in ON_RECEIVER:
        parser.error(f"--on-receiver needs --backend {' or '.join(ON_RECEIVER)}")
    return options


def _words(files: list[Path]) -> list[bytes]:
    if not files and not text.GCIDE.exists():
        signals.run_long(SOURCE / "scripts" / "install-packages", "dict-gcide")
    with signals.waiting():
        return text.file_words(files) if files else text.gcide_words(GCIDE_BYTES)


def _build() -> Path:
    directory = build_root() / "release"
    signals.run_long(SOURCE / "scripts" / "build", directory)
    return directory / "bin" / "ask"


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


def _run(options: argparse.Namespace) -> list[str]:
    middle = (ON_RECEIVER if options.on_receiver else MIDDLES)[options.backend]()
    if reasons := [reason for reason in (why_unavailable(), middle.why_unavailable()) if reason]:
        raise OSError("; ".join(reasons))
    words = _words(options.files)
    ask = options.ask.resolve() if options.ask else _build()
    quality = Quality(options.rate, options.loss, options.duplicate, options.gro)
    _say(f"making a rack for {options.backend}")
    with tempfile.TemporaryDirectory(prefix="ask-rack-") as folder, Network() as network:
        rack = Rack(network, Path(folder), middle, options.senders, quality, options.receiver_rate)
        return _count(Parties(rack, ask), words, options)


def main() -> int:
    options = _parse_options()
    try:
        with signals.deferred():
            report = _run(options)
    except (OSError, subprocess.TimeoutExpired) as error:
        _say(error)
        return 1
    print("\n".join(report))
    return 0
