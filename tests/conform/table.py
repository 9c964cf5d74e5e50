"""Reads what `ask conform` prints."""

import re
from typing import NamedTuple


class Check(NamedTuple):
    frames: int
    result: str
    note: str


def read_table(printed: bytes) -> dict[str, Check]:
    lines = re.findall(r"^(\S.*?) +(\d+)  (\w+)(?:: (.*))?$", printed.decode(), re.MULTILINE)
    return {name: Check(int(frames), result, note) for name, frames, result, note in lines}


def named(table: dict[str, Check], result: str) -> list[str]:
    return [name for name, check in table.items() if check.result == result]
