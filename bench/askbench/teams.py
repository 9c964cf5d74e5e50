"""The ranks of libask, Gloo and Open MPI in one rack, waiting for orders as tools/collective.h
describes them."""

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
from askrack.namespaces import SUBNETS, Host, Network, tool
from askrack.parties import Parties

from .lab import Lab
from .prepare import SOURCE_DIR
from .process import BenchError

GLOO, MPI, SOFTSWITCH, NONE = "Gloo", "Open MPI", "`softswitch`", "`none`"
PEERS, OURS = (GLOO, MPI), (SOFTSWITCH, NONE)

_PORT = 7100
_TIME_LIMIT_SECONDS = 120
_SECONDS_TO_END = 10
_MPI_SETTINGS = {
    "pml": "ob1",
    "btl": "tcp,self",
    "coll": "tuned,basic,libnbc",
    "coll_tuned_use_dynamic_rules": "1",
    "mpi_yield_when_idle": "1",
    # A handshake before each long message would wait in the links' queues.
    **{
        f"btl_tcp_{limit}": "4194304"
        for limit in ("eager_limit", "rndv_eager_limit", "max_send_size")
    },
}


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


class Field:
    """Each program has a rank on each sender's host, or without links, all on one loopback."""

    def __init__(
        self, lab: Lab, network: Network, folder: Path, ranks: int, links: Quality | None
    ) -> None:
        self._lab = lab
        self._rack = racks.Rack(network, folder, Gateway(), ranks if links else 0, links)
        self._parties = Parties(self._rack, lab.programs / "ask", keyed=False)
        self._hosts = self._rack.senders or [self._rack.box] * ranks
        self._cables = [self._rack.port_of(host).cable for host in self._rack.senders]
        self._interface = "eth0" if links else "lo"
        self._processes: list[subprocess.Popen[bytes]] = []
        for host in self._rack.senders:
            _tune_tcp(host)
        self._sockets = network.enter_context(ExitStack())
        self.teams = {name: Team(name, folder, self._sockets) for name in (*PEERS, *OURS)}
        self._start_gloo()
        self._start_mpi()
        self._start_ask(SOFTSWITCH, self._parties.start_switch("softswitch")[1])
        self._start_ask(NONE, f"{self._hosts[0].address}:{_PORT}")
        for team in self.teams.values():
            team.await_ranks(ranks)

    def carried_bytes(self) -> list[tuple[int, int]]:
        """Received and sent by each rank's host."""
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

    def _start_ask(self, name: str, address: str) -> None:
        for rank, host in enumerate(self._hosts):
            words = [self.teams[name].path, rank, len(self._hosts), name.strip("`"), address]
            self._start(host, [self._lab.programs / "bench_rank_ask", *words], {})

    def _start_gloo(self) -> None:
        script = [self._lab.torch / "bin/python", SOURCE_DIR / "bench/pytorch/gloo_ranks.py"]
        words = [self.teams[GLOO].path, *(host.namespace for host in self._hosts)]
        settings = {"GLOO_SOCKET_IFNAME": self._interface, "OMP_NUM_THREADS": "1"}
        self._start(self._rack.box, [*script, *words], settings)

    def _start_mpi(self) -> None:
        """mpirun is on the gateway, where the ranks reach it over their links."""
        command = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
        for host in self._hosts:
            command += ["-n", "1", tool("nsenter"), f"--net=/run/netns/{host.namespace}"]
            command += [str(self._lab.programs / "bench_rank_mpi"), self.teams[MPI].path, ":"]
        settings = {f"OMPI_MCA_{name}": text for name, text in _MPI_SETTINGS.items()} | {
            "OMPI_MCA_btl_tcp_if_include": self._interface,
            "PMIX_MCA_ptl_tcp_remote_connections": "1",
            "PMIX_MCA_ptl_tcp_if_include": "bridge0",
            "TMPDIR": str(self._rack.folder),
        }
        self._start(self._rack.box, command[:-1], settings)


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
def open_field(lab: Lab, ranks: int, links: Quality | None) -> Iterator[Field]:
    with _network() as (network, folder):
        field = Field(lab, network, folder, ranks, links)
        try:
            yield field
        finally:
            field.dismiss()


@contextmanager
def open_trainers(lab: Lab, ranks: int, links: Quality) -> Iterator[Team]:
    """The ranks of pytorch/ddp_ranks.py, with a switch on the gateway."""
    with _network() as (network, folder), ExitStack() as sockets:
        rack = racks.Rack(network, folder, Gateway(), ranks, links)
        parties, team = (
            Parties(rack, lab.programs / "ask", keyed=False),
            Team("DDP", folder, sockets),
        )
        for host in rack.senders:
            _tune_tcp(host)
        command = [str(lab.torch / "bin/python"), str(SOURCE_DIR / "bench/pytorch/ddp_ranks.py")]
        command += [team.path, rack.senders[0].address, parties.start_switch("softswitch")[1]]
        command += [host.namespace for host in rack.senders]
        env = parties.env | {
            "ASK_BACKEND": "softswitch",
            "GLOO_SOCKET_IFNAME": "eth0",
            "OMP_NUM_THREADS": "1",
            "TORCH_CPP_LOG_LEVEL": "ERROR",  # Or it warns that the hosts have no names.
            "PYTHONPATH": str(lab.programs.parent / "python"),
        }
        rack.box.start(command, env=env, stdin=subprocess.DEVNULL)
        team.await_ranks(ranks)
        yield team
