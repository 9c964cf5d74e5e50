"""What BMv2 answered to `ask conform`, kept with a hash of the P4 source that it ran.

Run as a program, with the paths of `ask` and of the recorder, this records it anew."""

import hashlib
import lzma
import sys
import tempfile
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
TRACE = SOURCE / "tests/p4/trace/bmv2.txt.xz"
HOW_TO_RECORD = (
    "as root, with p4lang's tools on PATH, run `cmake --build BUILD --target record_p4_trace` in a "
    f"build with tests, and commit {TRACE.relative_to(SOURCE)}"
)
OF_TASKS = ("bmv2.p4", "*.h", "common/*.p4", "tasks/*.p4")
MIX_FRAMES = 150
TYPE_AT, FLAGS_AT, NUMBER, CHECKSUM = 3, 4, slice(24, 28), slice(28, 32)
UNCHECKED, ATTACH = 2, 8


def source_hash():
    digest = hashlib.sha256()
    for path in sorted(path for pattern in OF_TASKS for path in SOURCE.glob(f"p4/{pattern}")):
        digest.update(f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.name}\n".encode())
    return digest.hexdigest()


def load():
    """The hash, and the lines."""
    recorded_hash, *lines = lzma.decompress(TRACE.read_bytes()).decode().splitlines()
    return recorded_hash, lines


def tidy(lines):
    """Drops checksums, and the attaches that measure the path, whose numbers are times."""
    newest = 0
    for line in lines:
        way, rest = line.split(" ", 1)
        if way not in ("in", "out"):
            yield line
            continue
        frame = bytearray.fromhex(rest)
        number = int.from_bytes(frame[NUMBER], "big")
        if frame[TYPE_AT] == ATTACH and abs(number - newest) > 100:
            continue
        newest = number if number < 2**31 else newest
        frame[FLAGS_AT] &= ~UNCHECKED
        frame[CHECKSUM] = bytes(4)
        yield f"{way} {frame.hex()}"


def record(ask, recorder):
    sys.path.append(str(SOURCE / "scripts"))
    from askrack.bmv2 import Bmv2
    from askrack.namespaces import Network
    from askrack.parties import Parties
    from askrack.rack import Rack, why_unavailable

    middle, hash_before = Bmv2(), source_hash()
    if reason := why_unavailable() or middle.why_unavailable():
        sys.exit(reason)
    with tempfile.TemporaryDirectory() as folder, Network() as network:
        rack = Rack(network, Path(folder), middle, senders=0)
        parties = Parties(rack, ask)
        parties.env["TRACE_FILE"] = str(raw := rack.folder / "trace")
        options = ["--backend", recorder, *middle.switch_options(), "--frames", MIX_FRAMES]
        party = parties.start("check", rack.controller, "conform", *options)
        if party.process.wait():
            sys.exit(party.output().decode() + party.log())
        lines = list(tidy(raw.read_text().splitlines()))
    if source_hash() != hash_before:
        sys.exit("the P4 source changed during the recording")
    text = "".join(f"{line}\n" for line in [hash_before, *lines])
    TRACE.write_bytes(lzma.compress(text.encode(), preset=6 | lzma.PRESET_EXTREME))
    print(f"{TRACE}: {len(lines)} lines in {TRACE.stat().st_size} bytes")


if __name__ == "__main__":
    record(*sys.argv[1:])
