"""Starts an MPI job with the shim preloaded, and reads what its ranks report."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pytest

BUILD_DIR = Path(os.environ["ASK_BUILD_DIR"])
ASK = BUILD_DIR / "bin/ask"
ALLREDUCE, REDUCE, IALLREDUCE = "MPI_Allreduce", "MPI_Reduce", "MPI_Iallreduce"
ALWAYS = {"ASK_MPI": "always"}
TIME_LIMIT_SECONDS = 120

OPTIONS = {
    "openmpi": ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none"],
    "mpich": ["-launcher", "fork"],
}
# Nothing leaves the host, and no rank looks for cards.
SETTINGS = {
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_osc": "^ucx",
    "OMPI_MCA_topo": "basic",  # Its treematch can hang in MPI_Dist_graph_create.
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "UCX_TLS": "self,sm",
}


@dataclass(frozen=True)
class Rank:
    command: Sequence[object]
    settings: Mapping[str, object]
    wrapper: Sequence[str] = ()


@dataclass(frozen=True)
class Ended:
    status: int
    output: str
    log: str
    ranks: int

    def taken(self) -> dict[str, int]:
        """How many calls of each name libask took, which all ranks must report alike."""
        assert self.status == 0, self.output + self.log
        reports: dict[int, dict[str, int]] = {}
        pattern = r"ask: info: rank (\d+): libask took (?:no calls|(\d+) of \d+ calls of (\w+))"
        for rank, count, name in re.findall(pattern, self.log):
            reports.setdefault(int(rank), {}).update({name: int(count)} if name else {})
        assert reports == dict.fromkeys(range(self.ranks), reports.get(0)), self.log
        return reports[0]

    def warnings(self) -> list[str]:
        return re.findall(r"ask: warning: (.*)", self.log)


class Mpi:
    def __init__(self, name: str, scratch: Path) -> None:
        self.name, self.scratch = name, scratch
        self.folder = BUILD_DIR / "tests/mpi" / name
        self.shim, self.program = self.folder / "libask-mpi.so", self.folder / "program"
        if not self.shim.exists() or not shutil.which(f"mpirun.{name}"):
            pytest.skip(f"this build has no {name}; `scripts/test long` installs it")

    def launch(self, ranks: Sequence[Rank], wrapper: Sequence[str] = (), **settings: str) -> Ended:
        # A shell picks each rank's command, since Debian 13's Open MPI crashes on `a : b`.
        script = "case ${OMPI_COMM_WORLD_RANK:-$PMI_RANK} in "
        for number, rank in enumerate(ranks):
            own = {"LD_PRELOAD": self.shim, "ASK_LOG": "info", **rank.settings}
            words = [*rank.wrapper, "env", *(f"{n}={own[n]}" for n in own), *rank.command]
            script += f"{number}) exec {shlex.join(map(str, words))};; "
        command = [*wrapper, f"mpirun.{self.name}", *OPTIONS[self.name], "-n", str(len(ranks))]
        env = {"PATH": os.environ["PATH"], "HOME": str(self.scratch), **SETTINGS, **settings}
        # SIGTERM, since a launcher that is killed leaves its ranks behind.
        limit = ["timeout", "--kill-after=10", str(TIME_LIMIT_SECONDS)]
        done = subprocess.run(
            [*limit, *command, "sh", "-c", f"{script}esac"],
            cwd=self.scratch,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode != 124, f"the job hangs:\n{done.stderr}"
        return Ended(done.returncode, done.stdout, done.stderr, len(ranks))

    def run(self, scenario: str, *settings: Mapping[str, object]) -> Ended:
        """One of the program's scenarios, with a rank for each of the settings."""
        return self.launch([Rank([self.program, *scenario.split()], own) for own in settings])
