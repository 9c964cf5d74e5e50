"""The words that a rack counts, and the count to check it against."""

import codecs
import gzip
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

GCIDE = Path("/usr/share/dictd/gcide.dict.dz")


def gcide_words(size: int) -> list[bytes]:
    """Those in the dictionary's first `size` bytes."""
    with gzip.open(GCIDE) as text:
        return text.read(size).split()


def file_words(paths: Iterable[Path]) -> list[bytes]:
    texts = (path.read_bytes().removeprefix(codecs.BOM_UTF8) for path in paths)
    return [word for text in texts for word in text.split()]


def deal(words: list[bytes], senders: int, folder: Path) -> list[Path]:
    """Writes a stretch of the words for each sender."""
    parts = [folder / f"part{rank}" for rank in range(senders)]
    for rank, part in enumerate(parts):
        stretch = words[len(words) * rank // senders : len(words) * (rank + 1) // senders]
        # After a line end, no word can be taken for a byte-order mark or a file's signature.
        part.write_bytes(b"\n" + b"\n".join(stretch))
    return parts


def check(totals: dict[bytes, int], expected: Counter[bytes]) -> None:
    for word in sorted(totals.keys() | expected.keys()):
        if totals.get(word) != expected.get(word):
            raise OSError(f"wrong count of {word!r}: {totals.get(word)}, not {expected.get(word)}")
