"""Ranks in network namespaces, which find each other through MPI or meet at a switch."""

import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pytest
from askrack.namespaces import Host, Network, tool, why_unavailable
from launcher import ALLREDUCE, ALWAYS, ASK, IALLREDUCE, Ended, Mpi, Rank

LARGE_FLOATS = "repeat float 65536 3"
ALL_TAKEN = {ALLREDUCE: 2, IALLREDUCE: 1}


class Cluster:
    def __init__(self, network: Network, mpi: Mpi) -> None:
        self.network, self.mpi = network, mpi
        self.transport = "tcp"  # MPI's.
        self.head = network.add_host("head")
        self.hosts = [network.add_unplugged_host(f"host{number}") for number in range(3)]
        for host in self.hosts:
            host.ip("link add inner up type veth peer other")
            host.ip("link set other up")
            network.plug(host, 0)

    def run(self, scenario: str, hosts: Sequence[Host], *settings: Mapping[str, object]) -> Ended:
        """The last of the settings hold for the remaining ranks."""
        command = [self.mpi.program, *scenario.split()]
        ranks = [
            Rank(command, settings[min(rank, len(settings) - 1)], entering(host))
            for rank, host in enumerate(hosts)
        ]
        return self.mpi.launch(
            ranks,
            entering(self.head),
            OMPI_MCA_btl=f"self,{self.transport}",
            OMPI_MCA_btl_tcp_if_include="eth0",
            PMIX_MCA_ptl_tcp_remote_connections="1",
            PMIX_MCA_ptl_tcp_if_include="eth0",
        )

    def key(self, name: str) -> str:
        subprocess.run([ASK, "keygen", self.mpi.scratch / name], check=True)
        return str(self.mpi.scratch / name)

    def start_switch(self) -> dict[str, str]:
        key = self.key("switch.key")
        command = [str(ASK), "switch", "--listen", f"{self.head.address}:0", "--key-file", key]
        switch = self.head.start(command, stderr=subprocess.PIPE, env={})
        line = next(line for line in switch.stderr if b"listening on " in line)
        return {"ASK_SWITCH": line.split()[-1].decode(), "ASK_KEY_FILE": key}

    def bytes_to_head(self) -> int:
        counters = self.head.run("cat", "/proc/net/dev")
        return int(counters.partition("eth0:")[2].split()[0])


def entering(host: Host) -> list[str]:
    return [tool("nsenter"), f"--net=/run/netns/{host.namespace}"]


@pytest.fixture
def cluster(openmpi: Mpi) -> Iterator[Cluster]:
    if reason := why_unavailable():
        pytest.skip(reason)
    with Network() as network:
        yield Cluster(network, openmpi)


def test_ranks_find_each_other_past_addresses_that_lead_nowhere(cluster: Cluster) -> None:
    first, second, _ = cluster.hosts
    for host, decoy in ((first, "203.0.113.1"), (first, "198.51.100.1"), (second, "203.0.113.1")):
        host.ip(f"address add {decoy}/24 dev inner")
    assert "203.0.113.1" in first.ip("-4 -oneline address show scope global").splitlines()[0]
    second.ip(f"route add default via {cluster.head.address}")
    ended = cluster.run("many", [first, second, first, second], ALWAYS)
    assert (ended.taken(), ended.warnings()) == ({ALLREDUCE: 120}, [])


def test_ipv6_serves_where_no_other_address_does(cluster: Cluster) -> None:
    if not Path("/proc/sys/net/ipv6").exists():
        pytest.skip("this kernel has no IPv6")
    first, second, _ = cluster.hosts
    cluster.transport = "vader"
    second.ip(f"address add {first.address}/32 dev inner")
    assert "no address to which all" in cluster.run("once", [first, second], ALWAYS).log
    for number, host in enumerate((first, second), 1):
        host.ip(f"address add 2001:db8::{number}/64 dev eth0 nodad")
    assert cluster.run("once", [first, second], ALWAYS).taken() == {ALLREDUCE: 1}


def test_large_floats_cross_a_named_switch_with_the_same_bits_each_time(cluster: Cluster) -> None:
    switch = cluster.start_switch()
    runs = [cluster.run(LARGE_FLOATS, cluster.hosts, switch) for _ in range(2)]
    assert [(ended.taken(), ended.warnings()) for ended in runs] == [(ALL_TAKEN, [])] * 2
    assert runs[0].output == runs[1].output != ""
    assert cluster.bytes_to_head() > 2 * 3 * 3 * 4 * 65536


def test_floats_stay_with_mpi_where_a_switch_would_not_pay(cluster: Cluster) -> None:
    switch, (first, second, _) = cluster.start_switch(), cluster.hosts
    assert cluster.run("repeat float 100 3", cluster.hosts, switch).taken() == {}
    assert cluster.run(LARGE_FLOATS, [first, first, second], switch).taken() == {}
    assert cluster.run(LARGE_FLOATS, cluster.hosts, {}).taken() == {}


def test_one_rank_with_the_wrong_key_sends_all_back_to_mpi(cluster: Cluster) -> None:
    switch = cluster.start_switch() | {"ASK_TIMEOUT": "2"}
    wrong = switch | {"ASK_KEY_FILE": cluster.key("other.key")}
    ended = cluster.run(LARGE_FLOATS, cluster.hosts, switch, wrong, switch)
    assert ended.taken() == {}
    assert sum("MPI keeps the calls" in warning for warning in ended.warnings()) == 1
    assert "libask failed in rank 1 of the job" in ended.log
