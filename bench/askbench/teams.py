"""The ranks of libask, Gloo and Open MPI in one rack, waiting for orders as tools/collective.h
describes them."""

import os
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from askrack import rack as racks
from askrack.cable import Quality
from askrack.gateway import Gateway
from askrack.namespaces import SUBNETS, Host, Network
from askrack.parties import Parties

from .lab import Lab
from .prepare import SOURCE_DIR
from .process import BenchError

GLOO, MPI, SOFTSWITCH, NONE = "Gloo", "Open MPI", "`softswitch`", "`none`"
PEERS, OURS = (GLOO, MPI), (SOFTSWITCH, NONE)
# Open MPI's ranks, with libask-mpi.so preloaded.
PRELOADED, AT_SWITCH, ALWAYS = "default", "`ASK_SWITCH`", "`ASK_MPI=always`"

_PORT = 7100
_TIME_LIMIT_SECONDS = 120
_SECONDS_TO_END = 10
_MPI_SETTINGS = {
    "pml": "ob1",
    "btl": "vader,tcp,self",
    "coll": "tuned,basic,libnbc,self",
    "coll_tuned_use_dynamic_rules": "1",
    "plm_rsh_no_tree_spawn": "1",
    "routed": "direct",
    "rtc": "^hwloc",  # Its daemons would each claim the same shared memory.
    # A handshake before each long message would wait in the links' queues.
    **{
        f"btl_tcp_{limit}": "4194304"
        for limit in ("eager_limit", "rndv_eager_limit", "max_send_size")
    },
}


@dataclass(frozen=True)
class Layout:
    hosts: int
    links: Quality | None = None
    round_trip_ms: float = 0  # Between each host and the gateway.
    ranks_a_host: int = 1

    @property
    def ranks(self) -> int:
        return self.hosts * self.ranks_a_host

    def __str__(self) -> str:
        if not self.links:
            return "one host"
        delay = f", {self.round_trip_ms:g} ms" if self.round_trip_ms else ""
        return f"{self.links.rate or 'unshaped'}{delay}"


@dataclass(frozen=True)
class Order:
    kind: str
    count: int
    folder: Path
    calls: int = 1
    algorithm: str = "default"


class Team:
    def __init__(self, name: str, folder: Path, cleanup: ExitStack) -> None:
        self._name = name
        self._cleanup = cleanup
        self.path = str(Path(tempfile.mkdtemp(dir=folder), "orders"))
        self._listener = cleanup.enter_context(socket.socket(socket.AF_UNIX))
        self._listener.settimeout(_TIME_LIMIT_SECONDS)
        self._listener.bind(self.path)
        self._listener.listen()
        self._ranks: list[socket.socket] = []

    def await_ranks(self, count: int) -> None:
        for _ in range(count):
            rank = self._cleanup.enter_context(self._listener.accept()[0])
            rank.settimeout(_TIME_LIMIT_SECONDS)
            self._ranks.append(rank)

    def run(self, order: Order) -> float:
        """The seconds for a call, from the first rank's start to the last one's end."""
        line = f"{order.kind} {order.algorithm} {order.count} {order.calls} {order.folder}\n"
        for rank in self._ranks:
            rank.sendall(line.encode())
        spans = [[float(word) for word in rank.recv(100).split()] for rank in self._ranks]
        if not all(spans):
            raise BenchError(f"a rank of {self._name} failed at: {line.strip()}")
        return (max(span[1] for span in spans) - min(span[0] for span in spans)) / order.calls


def _build_rack(lab: Lab, network: Network, folder: Path, layout: Layout) -> racks.Rack:
    rack = racks.Rack(network, folder, Gateway(), layout.hosts if layout.links else 0, layout.links)
    for host in rack.senders:
        _tune_tcp(host)
        if layout.round_trip_ms:
            cable = rack.port_of(host).cable
            cable.add_exact_delay(layout.round_trip_ms, lab.programs / "bench_delay")
    return rack


class Field:
    """Each program has its ranks on the senders' hosts, or without links, all on the gateway."""

    def __init__(
        self, lab: Lab, network: Network, folder: Path, layout: Layout, programs: Sequence[str]
    ) -> None:
        self._lab, self.layout = lab, layout
        self._rack = _build_rack(lab, network, folder, layout)
        self._parties = Parties(self._rack, lab.programs / "ask", keyed=False)
        hosts = self._rack.senders or [self._rack.box]
        self._hosts = [host for host in hosts for _ in range(layout.ranks_a_host)]
        self._cables = [self._rack.port_of(host).cable for host in self._rack.senders]
        self._interface = "eth0" if layout.links else "lo"
        self._processes: list[subprocess.Popen[bytes]] = []
        self._sockets = network.enter_context(ExitStack())
        self.teams = {name: Team(name, folder, self._sockets) for name in programs}
        for name, team in self.teams.items():
            self._start_team(name)
            team.await_ranks(layout.ranks)

    def carried_bytes(self) -> list[tuple[int, int]]:
        """Received and sent by each host."""
        return [cable.shaped_bytes() for cable in self._cables]

    def dismiss(self) -> None:
        """Lets the ranks end by themselves, since mpirun cannot end its own once it is killed."""
        self._sockets.close()
        with suppress(subprocess.TimeoutExpired):
            for process in self._processes:
                process.wait(_SECONDS_TO_END)

    def _start(self, host: Host, command: Sequence[object], settings: Mapping[str, str]) -> None:
        env = {**self._parties.env, **settings}
        words = [str(word) for word in command]
        self._processes.append(host.start(words, env=env, stdin=subprocess.DEVNULL))

    def _start_switch(self) -> str:
        return self._parties.start_switch("softswitch")[1]

    def _start_team(self, name: str) -> None:
        if name == GLOO:
            self._start_gloo()
        elif name == SOFTSWITCH:
            self._start_ask(name, "switch", self._start_switch())
        elif name == NONE:
            self._start_ask(name, "root", f"{self._hosts[0].address}:{_PORT}")
        elif name == MPI:
            self._start_mpi(name, [])
        else:
            shim = (self._lab.programs.parent / "lib/libask-mpi.so").resolve(strict=True)
            settings = ["ASK_MPI=always"] if name == ALWAYS else []
            settings += [f"ASK_SWITCH={self._start_switch()}"] if name == AT_SWITCH else []
            self._start_mpi(name, ["env", f"LD_PRELOAD={shim}", *settings])

    def _start_ask(self, name: str, place: str, address: str) -> None:
        # The ranks of one host use a switch only if they name its backend.
        insists = name == SOFTSWITCH and not self.layout.links
        settings = {"ASK_BACKEND": "softswitch"} if insists else {}
        for rank, host in enumerate(self._hosts):
            words = [self.teams[name].path, rank, len(self._hosts), place, address]
            self._start(host, [self._lab.programs / "bench_rank_ask", *words], settings)

    def _start_gloo(self) -> None:
        script = [self._lab.torch / "bin/python", "-B", SOURCE_DIR / "bench/pytorch/gloo_ranks.py"]
        words = [self.teams[GLOO].path, *(host.namespace for host in self._hosts)]
        settings = {"GLOO_SOCKET_IFNAME": self._interface, "OMP_NUM_THREADS": "1"}
        self._start(self._rack.box, [*script, *words], settings)

    def _start_mpi(self, name: str, wrapper: Sequence[str]) -> None:
        """mpirun is on the gateway, and starts a daemon on each host. So ranks share memory within
        a host, and never across."""
        layout, senders = self.layout, self._rack.senders
        command: list[object] = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe"]
        command += ["--bind-to", "none", "-n", layout.ranks]
        if senders:
            command += ["--host", ",".join(f"{h.address}:{layout.ranks_a_host}" for h in senders)]
        command += [*wrapper, self._lab.programs / "bench_rank_mpi", self.teams[name].path]
        is_crowded = bool(senders) or layout.ranks > len(os.sched_getaffinity(0))
        parameters = _MPI_SETTINGS | {
            "btl_tcp_if_include": self._interface,
            "mpi_yield_when_idle": str(int(is_crowded)),
            "plm_rsh_agent": str(SOURCE_DIR / "bench/tools/enter-host"),
        }
        settings = {f"OMPI_MCA_{each}": text for each, text in parameters.items()} | {
            "BENCH_HOSTS": " ".join(f"{host.address}={host.namespace}" for host in senders),
            "TMPDIR": tempfile.mkdtemp(dir=self._rack.folder),
        }
        self._start(self._rack.box, command, settings)


def _tune_tcp(host: Host) -> None:
    host.ip(f"route change {SUBNETS[0]}.0/24 dev eth0 congctl cubic")
    with host.entered():
        Path("/proc/sys/net/ipv4/tcp_slow_start_after_idle").write_text("0")


@contextmanager
def _network() -> Iterator[tuple[Network, Path]]:
    if reason := racks.why_unavailable():
        raise BenchError(f"there can be no rack: {reason}")
    # Not in the scratch folder, since a socket's path must be short.
    with tempfile.TemporaryDirectory(prefix="ask-bench-") as folder, Network() as network:
        yield network, Path(folder)


@contextmanager
def open_field(
    lab: Lab, layout: Layout, programs: Sequence[str] = (*PEERS, *OURS)
) -> Iterator[Field]:
    with _network() as (network, folder):
        field = Field(lab, network, folder, layout, programs)
        try:
            yield field
        finally:
            field.dismiss()


@contextmanager
def open_trainers(lab: Lab, layout: Layout, width: int) -> Iterator[Team]:
    """The ranks of pytorch/ddp_ranks.py, with a switch on the gateway."""
    with _network() as (network, folder), ExitStack() as sockets:
        rack = _build_rack(lab, network, folder, layout)
        parties, team = (
            Parties(rack, lab.programs / "ask", keyed=False),
            Team("DDP", folder, sockets),
        )
        script = SOURCE_DIR / "bench/pytorch/ddp_ranks.py"
        command = [str(lab.torch / "bin/python"), "-B", str(script), str(width)]
        command += [team.path, rack.senders[0].address, parties.start_switch("softswitch")[1]]
        command += [host.namespace for host in rack.senders]
        env = parties.env | {
            "GLOO_SOCKET_IFNAME": "eth0",
            "OMP_NUM_THREADS": "1",
            "TORCH_CPP_LOG_LEVEL": "ERROR",  # Or it warns that the hosts have no names.
            "PYTHONPATH": str(lab.programs.parent / "python"),
        }
        rack.box.start(command, env=env, stdin=subprocess.DEVNULL)
        team.await_ranks(layout.ranks)
        yield team
