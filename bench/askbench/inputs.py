"""Makes the inputs, and keeps them for the next run."""

import gzip
import os
import re
from array import array
from collections.abc import Callable
from dataclasses import astuple, dataclass
from pathlib import Path

from .process import BenchError, output_of, run_into, say

GCIDE = Path("/usr/share/dictd/gcide.dict.dz")

KEY_SIZES = {"short": (1, 8), "long": (24, 40)}


@dataclass(frozen=True)
class Synthetic:
    """The arguments of bench_generate, in their order."""

    order: str
    key_bits: int
    rows: int
    min_key_size: int
    max_key_size: int
    max_value: int
    seed: int = 1


@dataclass(frozen=True)
class Ids:
    """The arguments of bench_generate_ids, in their order."""

    order: str
    key_size: int
    keys: int
    first_key: int
    count: int
    seed: int


def read_totals(path: Path) -> dict[int, int]:
    """A result in the form of tools/ids.h."""
    words = array("q", path.read_bytes())
    result = dict(zip(words[::2], words[1::2], strict=True))
    if 2 * len(result) != len(words):
        raise BenchError(f"{path} has a key twice")
    return result


def key_stream(order: str, key_bits: int, key_kind: str) -> Synthetic:
    rows = max(10_000_000, 2 << key_bits)
    return Synthetic(order, key_bits, rows, *KEY_SIZES[key_kind], max_value=10_000)


class Inputs:
    def __init__(self, directory: Path, programs: Path) -> None:
        self._directory = directory
        self._programs = programs

    def gcide(self, copies: int) -> Path:
        def make(path: Path) -> None:
            path.write_bytes(gzip.decompress(GCIDE.read_bytes()) * copies)

        return self.cached(f"gcide-x{copies}.txt", make)

    def gcide_words(self, copies: int) -> Path:
        """Its lower-cased runs of letters, as key<TAB>1 lines."""

        def make(path: Path) -> None:
            words = re.findall(rb"[a-z]+", self.gcide(1).read_bytes().lower())
            path.write_bytes(b"\t1\n".join([*words, b""]) * copies)

        return self.cached(f"gcide-words-x{copies}.tsv", make)

    def synthetic(self, stream: Synthetic) -> Path:
        arguments = [str(field) for field in astuple(stream)]
        name = "-".join(arguments) + ".tsv"
        generator = self._programs / "bench_generate"
        return self.cached(name, lambda path: run_into(path, [generator, *arguments]))

    def ids(self, stream: Ids) -> Path:
        """The totals that it must give lie beside it, with the suffix .totals."""
        arguments = [str(field) for field in astuple(stream)]
        command = [str(self._programs / "bench_generate_ids"), *arguments]
        return self.cached(
            "-".join(arguments) + ".ids",
            lambda path: output_of([*command, path, path.with_suffix(".totals")]),
        )

    def parquet(self, shape: str, make: Callable[[Path], object]) -> Path:
        """A folder of files."""
        return self.cached(f"{shape}.parquet", make)

    def cached(self, name: str, make: Callable[[Path], object]) -> Path:
        path = self._directory / name
        if not path.exists():
            say(f"making {path}")
            partial = path.with_suffix(".partial")
            make(partial)
            partial.rename(path)
        for file in path.iterdir() if path.is_dir() else [path]:
            _load_into_page_cache(file)
        return path


def _load_into_page_cache(path: Path) -> None:
    """Or else the first program to read the file would pay for the disk, and the others not."""
    with path.open("rb") as file:
        os.fsync(file.fileno())
        while file.read(1 << 20):
            pass
