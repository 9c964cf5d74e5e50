"""BMv2 in the middle, running the bundled P4 program."""

import hashlib
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from .namespaces import SEARCH_PATH, run, tool
from .paths import SOURCE, build_root
from .rack import DEVICE_ADDRESS, DEVICE_MAC, Middle, Rack
from .signals import run_long, waiting

P4 = SOURCE / "p4"
TOOLS = {
    "p4c-bm2-ss": "https://github.com/p4lang/p4c#installing-packaged-versions-of-p4c",
    "simple_switch": "https://github.com/p4lang/behavioral-model#installing-bmv2",
    "simple_switch_CLI": "https://github.com/p4lang/behavioral-model#installing-bmv2",
}
DEVICE = f"{DEVICE_ADDRESS}:7000"  # The program takes frames on any UDP port.
THRIFT_PORT = 9090
START_SECONDS = 60


def compile_program(name: str = "bmv2") -> Path:
    """Compiles again only if the sources or the compiler have changed."""
    digest = hashlib.sha256(run(tool("p4c-bm2-ss"), "--version").encode())
    for source in sorted([*P4.rglob("*.p4"), *P4.rglob("*.h")]):
        digest.update(hashlib.sha256(source.read_bytes()).digest())
    program = build_root() / "p4" / f"{name}-{digest.hexdigest()[:16]}.json"
    if not program.exists():
        program.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=program.parent) as scratch:
            run_long(tool("p4c-bm2-ss"), P4 / f"{name}.p4", "-o", Path(scratch, program.name))
            Path(scratch, program.name).rename(program)
    return program


def describe(rack: Rack) -> str:
    """The rack, as ask-setup reads it."""
    text = f"[switch]\naddress = {DEVICE_ADDRESS}\nmac = {DEVICE_MAC}\n"
    text += f"controller = {rack.port_of(rack.controller).number}\n"
    return text + "".join(f"[port {port.number}]\nhosts = {port.mac}\n" for port in rack.ports)


class Bmv2(Middle):
    backend = "bmv2"
    program = "bmv2"

    def why_unavailable(self) -> str | None:
        for name, instructions in TOOLS.items():
            if not shutil.which(name, path=SEARCH_PATH):
                return f"{name} is not on PATH: see {instructions}"
        return None

    def start(self, rack: Rack) -> None:
        self._rack = rack
        self._program = compile_program(self.program)
        self.boot()
        self.set_up()

    def switch_options(self) -> list[str]:
        return ["--device", DEVICE]

    def boot(self) -> None:
        """Starts simple_switch, with empty tables and registers."""
        rack = self._rack
        command = [tool("simple_switch"), "--thrift-port", str(THRIFT_PORT), "--log-level", "off"]
        # The default is one path for the whole machine. This one is within the folder.
        command += ["--notifications-addr", "ipc://bmv2.ipc"]
        for port in rack.ports:
            command += ["--interface", f"{port.number}@{port.interface}"]
        log = rack.folder / "bmv2.log"
        with log.open("wb") as output:
            self._process = rack.box.start(
                [*command, str(self._program)],
                cwd=rack.folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        deadline = time.monotonic() + START_SECONDS
        while not any(name.endswith(f":{THRIFT_PORT}") for name in rack.box.listening()):
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise OSError(f"simple_switch did not start: {log.read_text().strip()}")
            with waiting():
                time.sleep(0.05)

    def set_up(self) -> None:
        description = self._rack.folder / "rack.ini"
        description.write_text(describe(self._rack))
        command = [str(P4 / "setup" / "ask-setup"), "bmv2", str(description)]
        self._rack.box.run(sys.executable, "-B", *command, "--cli", tool("simple_switch_CLI"))

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()


class Bmv2ForGroups(Bmv2):
    program = "bmv2_groups"
