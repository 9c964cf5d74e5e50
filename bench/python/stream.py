"""Usage: stream.py TSV RESULT

Sums a file of keys and values with Polars' streaming engine, and prints the seconds that this took,
without those of starting Python and importing Polars.
"""

import sys
import time

import polars

start = time.perf_counter()
polars.scan_csv(
    sys.argv[1],
    separator="\t",
    has_header=False,
    quote_char=None,
    schema={"key": polars.String, "value": polars.Int64},
).group_by("key").agg(polars.col("value").sum()).sink_csv(
    sys.argv[2],
    separator="\t",
    include_header=False,
    quote_style="never",
    maintain_order=False,
    engine="streaming",
)
print(time.perf_counter() - start)
