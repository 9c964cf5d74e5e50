"""Usage: sums.py KEYS VALUES REPEATS

Sums doubles by key, and then int64s by the same keys. Prints both times, and the receiver's memory
for each, as JSON.
"""

import json
import math
import sys
import time
from typing import Any

import libask
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

ROWS = 10_000_000


def keys_of(kind: str, random: Any) -> dict[str, Any]:
    if kind == "none":
        return {}
    form, count = kind.split("_")
    numbers = pa.array(random.integers(0, int(count), ROWS))
    return {"key": numbers if form == "int" else numbers.cast(pa.string())}


def doubles_of(kind: str, random: Any) -> Any:
    """`wild` has every exponent that a double can have. The others lie within 30 binary orders."""
    lowest, highest = {"usual": (-10, 20), "tiny": (-700, -670), "wild": (-1074, 1000)}[kind]
    signs = random.choice([-1.0, 1.0], ROWS)
    return np.ldexp(signs * random.uniform(1, 2, ROWS), random.integers(lowest, highest, ROWS))


def main(key_kind: str, value_kind: str, repeats: str) -> None:
    random = np.random.default_rng(1)
    keys = keys_of(key_kind, random)
    values = {"doubles": doubles_of(value_kind, random), "int64": random.integers(0, 10**6, ROWS)}
    table = pa.table(keys | values)
    found: dict[str, Any] = {name: {"seconds": []} for name in values}
    for _ in range(int(repeats)):
        for name in values:
            start = time.perf_counter()
            with libask.Task(keys=list(keys), aggs=f"total=sum:{name}") as task:
                task.push(table)
                result = task.pull_arrow()
                found[name]["memory"] = task.stats().memory
            found[name]["seconds"].append(time.perf_counter() - start)
            rows = table.filter(pc.equal(table["key"], result["key"][0])) if keys else table
            if result["total"][0].as_py() != math.fsum(rows[name].to_numpy()):
                sys.exit(f"the sum of {name} is not math.fsum's")
    print(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
