"""What every benchmark needs: the programs, the inputs, and a way to compare results."""

from dataclasses import dataclass
from pathlib import Path

from .inputs import Inputs
from .process import BenchError, output_of


@dataclass(frozen=True)
class Digest:
    """Equal for two results with the same lines, in whatever order."""

    keys: int
    key_bytes: int
    checksum: str


@dataclass(frozen=True)
class Outcome:
    program: str
    seconds: float
    digest: Digest

    def must_equal(self, reference: "Outcome") -> None:
        if self.digest != reference.digest:
            raise BenchError(
                f"the results differ: {self.program} gave {self.digest}, "
                f"and {reference.program} gave {reference.digest}"
            )


@dataclass(frozen=True)
class Lab:
    programs: Path
    peers: Path
    torch: Path
    scratch: Path
    inputs: Inputs
    repeats: int
    checker: Path  # This version's bench_check_totals, whatever `programs` are.

    @property
    def result(self) -> Path:
        """Where a program writes its result."""
        return self.scratch / "result.tsv"

    def digest(self, *files: Path) -> Digest:
        keys, key_bytes, checksum = output_of([self.programs / "bench_digest", *files]).split()
        return Digest(int(keys), int(key_bytes), checksum)

    def take_digest(self, *results: Path) -> Digest:
        """Removes the files too, so that no run pays for writing back an earlier one's."""
        digest = self.digest(*results)
        for path in results:
            path.unlink()
        return digest
