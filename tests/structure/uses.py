"""Finds which source files use which: by their includes, and by the symbols of their objects."""

import json
import re
import shlex
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


class Use(NamedTuple):
    """Paths are relative to the top of the tree."""

    user: Path
    used: Path
    how: str

    def __str__(self) -> str:
        return f"{self.user} uses {self.used} ({self.how})"


def sources(top: Path) -> list[Path]:
    return sorted(path.relative_to(top) for path in (top / "src").rglob("*.[ch]"))


def by_includes(top: Path) -> Iterator[Use]:
    for user in sources(top):
        for name in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', (top / user).read_text(), re.M):
            places = (top / folder / name for folder in (user.parent, "src", "include", "."))
            if used := next((place for place in places if place.is_file()), None):
                yield Use(user, used.resolve().relative_to(top), "include")


def objects(top: Path, build: Path) -> Iterator[tuple[Path, Path]]:
    """The sources that the product is built from, each with its object."""
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        source = Path(entry["file"]).resolve()
        built = Path(entry["directory"], words[words.index("-o") + 1]).resolve()
        if source.is_relative_to(top / "src") and built.is_relative_to(build / "src"):
            yield source.relative_to(top), built


def by_symbols(top: Path, build: Path) -> Iterator[Use]:
    definitions: dict[str, list[tuple[Path, str]]] = defaultdict(list)
    needs = []
    source_of = {str(built): source for source, built in objects(top, build)}
    listing = subprocess.check_output(["nm", "-gPA", *source_of], text=True)
    for built, name, kind in re.findall(r"^(.+): (\S+) (\S)", listing, re.M):
        target = built.rpartition(".dir/")[0]
        if kind == "U":
            needs.append((source_of[built], target, name))
        elif kind in "BCDGRST":
            definitions[name].append((source_of[built], target))
    for user, target, name in needs:
        # The command and the library may each have a function of one name.
        near = [place for place in definitions[name] if place[1] == target]
        for used, _ in near or definitions[name]:
            yield Use(user, used, name)
