"""The command line, and the list of tables."""

import argparse
import os
import platform
import re
import signal
import tempfile
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from . import (
    allreduce,
    datagrams,
    ddp,
    far_spark,
    fleet,
    footprint,
    in_python,
    in_spark,
    kept,
    links,
    local,
    log_windows,
    network,
    pipeline,
    pool,
    preloading,
    prepare,
    profile,
    publish,
    release,
    rounds,
    secrecy,
    sharing,
    sparing,
    spark_queries,
    speed,
    tables,
)
from .inputs import Inputs
from .lab import Lab
from .process import BenchError, output_of, say
from .report import print_table


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    row_names: Collection[str]
    measure: Callable[[Lab, Sequence[str]], Iterable[Sequence[str]]]


TABLES_WITH_PEERS = (
    Table("Word count against Spark", speed.COLUMNS, speed.SPARK_TARGETS, speed.against_spark),
    Table("Sums of a file", speed.COLUMNS, speed.DUCKDB_TARGETS, speed.against_duckdb_and_polars),
    Table("Columns in Python", in_python.COLUMNS, in_python.ROWS, in_python.reduce),
    Table("H2O in memory", tables.H2O_COLUMNS, tables.MEMORY_ROWS, tables.in_memory),
    Table("H2O from CSV", tables.H2O_COLUMNS, tables.CSV_ROWS, tables.from_csv),
    Table("Exact sums of doubles", tables.SUM_COLUMNS, tables.SUM_ROWS, tables.exact_sums),
    Table("Past the memory limit", tables.SPILL_COLUMNS, tables.SPILL_ROWS, tables.spilling),
    Table("Logs into windows", log_windows.COLUMNS, log_windows.ROWS, log_windows.on_one_core),
    Table("Words kept from the receiver", kept.WORD_COLUMNS, kept.WORD_ROWS, kept.of_words),
    Table("Swapping", kept.SWAP_COLUMNS, kept.SWAP_ROWS, kept.of_swap_streams),
    Table("Peak memory", footprint.COLUMNS, footprint.MEMORY_ROWS, footprint.memory),
    Table("Ten times the input", footprint.COLUMNS, footprint.GROWTH_ROWS, footprint.growth),
    Table("Word count in Spark", in_spark.WORD_COLUMNS, in_spark.WORD_ROWS, in_spark.words),
    Table("Many keys in Spark SQL", in_spark.COLUMNS, spark_queries.MANY_KEYS, in_spark.many_keys),
    Table("H2O in Spark SQL", in_spark.COLUMNS, spark_queries.H2O, in_spark.h2o),
    Table("Any query in Spark SQL", in_spark.COLUMNS, spark_queries.ANY, in_spark.any_query),
    Table("Ten times the tasks", in_spark.SCALE_COLUMNS, in_spark.SCALE_ROWS, in_spark.scale),
    Table("Executors on narrow links", far_spark.COLUMNS, far_spark.ROWS, far_spark.on_links),
)
SWITCH_TABLES = (
    Table("The pipeline on one core", pipeline.COLUMNS, pipeline.ROWS, pipeline.alone),
    Table(
        "The softswitch on two threads",
        pipeline.THREADS_COLUMNS,
        pipeline.THREADS_ROWS,
        pipeline.on_threads,
    ),
    Table("The incast", network.INCAST_COLUMNS, network.INCAST_ROWS, network.incast),
    Table("Unaggregated hot keys", network.HOT_COLUMNS, network.HOT_ROWS, network.hot_keys),
    Table("Goodput per sender", network.GOODPUT_COLUMNS, network.GOODPUT_ROWS, network.goodput),
    Table("The cost of a key", secrecy.COLUMNS, secrecy.ROWS, secrecy.cost_of_a_key),
    Table("The cost of rounds", rounds.COST_COLUMNS, rounds.COST_ROWS, rounds.cost),
    Table("The receiver's link with P4", sparing.COLUMNS, sparing.ROWS, sparing.link_bytes),
    Table("Nine leases", sharing.LEASE_COLUMNS, sharing.LEASE_ROWS, sharing.nine_leases),
    Table("64 tenants", sharing.TENANT_COLUMNS, sharing.TENANT_ROWS, sharing.tenants),
)
LINK_TABLES = (
    Table("The incast with delay", links.GAIN_COLUMNS, links.INCAST_ROWS, links.incast),
    Table("Racks behind leaves", links.GAIN_COLUMNS, links.TREE_ROWS, links.racks),
    Table("UUIDs kept", links.KEPT_COLUMNS, links.KEPT_ROWS, links.uuids),
    Table("Keys that are not shared", links.COLUMNS, links.UNSHARED_ROWS, links.unshared),
    Table("One sender on a far link", links.FLOW_COLUMNS, links.FLOW_ROWS, links.one_flow),
    Table("Rows beside a TCP flow", links.SHARE_COLUMNS, links.SHARE_ROWS, links.beside_tcp),
    Table("A crowd on a narrow link", links.CROWD_COLUMNS, links.CROWD_ROWS, links.crowd),
    Table("A link without limits", links.VETH_COLUMNS, links.VETH_ROWS, links.veth),
    Table("A thousand senders", fleet.DELAY_COLUMNS, fleet.DELAY_ROWS, fleet.delays),
    Table("A fleet's bytes at the hub", fleet.BYTES_COLUMNS, fleet.BYTES_ROWS, fleet.hub_bytes),
    Table("An idle sender", fleet.IDLE_COLUMNS, fleet.IDLE_ROWS, fleet.idle),
)
ALLREDUCE_TABLES = (
    Table("Dense allreduce", allreduce.DENSE_COLUMNS, allreduce.DENSE_ROWS, allreduce.dense),
    Table("Sparse allreduce", allreduce.SPARSE_COLUMNS, allreduce.SPARSE_ROWS, allreduce.sparse),
    Table("Allreduce by size", allreduce.SIZE_COLUMNS, allreduce.SIZE_ROWS, allreduce.sizes),
    Table("MPI with the shim", preloading.COLUMNS, preloading.ROWS, preloading.beside_plain_mpi),
    Table("Training under DDP", ddp.COLUMNS, ddp.ROWS, ddp.training),
)
OTHER_TABLES = (
    Table("Where the time goes", profile.COLUMNS, profile.ROWS, profile.of_jobs),
    Table(
        "Ten times the keys", footprint.KEYS_COLUMNS, footprint.KEYS_ROWS, footprint.growth_in_keys
    ),
    Table("io_uring against sockets", datagrams.COLUMNS, datagrams.ROWS, datagrams.beside_sockets),
    Table("Beside the last release", release.COLUMNS, release.ROWS, release.beside_last),
    Table("A receiver on two threads", local.THREADS_COLUMNS, local.THREADS_ROWS, local.on_threads),
    Table("A switch in the process", local.SWITCH_COLUMNS, local.SWITCH_ROWS, local.behind_switch),
    Table("The longest call", local.CALL_COLUMNS, local.CALL_ROWS, local.longest_call),
    Table("Losing the switch", rounds.FAILOVER_COLUMNS, rounds.FAILOVER_ROWS, rounds.failover),
    Table(
        "The same events in statsd",
        log_windows.STATSD_COLUMNS,
        log_windows.STATSD_ROWS,
        log_windows.in_statsd,
    ),
    Table("A pool alone", pool.COLUMNS, pool.ROWS, pool.alone),
)
TABLES = (*OTHER_TABLES, *TABLES_WITH_PEERS, *SWITCH_TABLES, *LINK_TABLES, *ALLREDUCE_TABLES)
ROW_NAMES = [name for table in TABLES for name in table.row_names]


def _parse_arguments() -> argparse.Namespace:
    root = Path(os.environ.get("BUILD_ROOT", prepare.SOURCE_DIR / "build"))
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description="Measures libask against its peers and targets, and prints Markdown tables.",
        epilog="rows: " + ", ".join(ROW_NAMES),
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument("rows", nargs="*", default=["*"], help="names or patterns, as in 'zipf-*'")
    parser.add_argument("--repeats", type=int, default=3, metavar="N", help="runs of each program")
    parser.add_argument(
        "--publish",
        action="store_true",
        help="measure whole tables, write them into bench/results.md, and redraw the charts",
    )
    for option, folder, purpose in (
        ("--build", "bench", "where libask is built"),
        ("--peers", "peers", "the conda environment with Spark and DuckDB; made if missing"),
        ("--torch", "torch", "the conda environment with PyTorch, for Gloo; made if missing"),
        ("--data", "bench-data", "where inputs are kept and results are written"),
    ):
        parser.add_argument(option, type=Path, default=root / folder, metavar="DIR", help=purpose)
    arguments = parser.parse_args()
    if arguments.repeats < 1:
        parser.error("--repeats must be 1 or more")
    for pattern in arguments.rows:
        if not any(fnmatch(name, pattern) for name in ROW_NAMES):
            parser.error(f"no row matches '{pattern}'; --help lists them")
    return arguments


def _describe(lab: Lab) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = [output_of([lab.programs / "ask", "--version"]).strip()]
    versions += prepare.peer_versions(lab.peers)
    versions += prepare.allreduce_peer_versions(lab.torch)
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
        f"Linux {platform.release()}; {', '.join(versions)}.\n"
        f"Runs of each program: {lab.repeats}. Figures are medians, with the range in brackets."
    )


def _rows_of(table: Table, patterns: Sequence[str]) -> list[str]:
    return [name for name in table.row_names if any(fnmatch(name, each) for each in patterns)]


def _measure(arguments: argparse.Namespace) -> None:
    data, peers = arguments.data.resolve(), arguments.peers.resolve()
    chosen = [(table, names) for table in TABLES if (names := _rows_of(table, arguments.rows))]
    if arguments.publish:
        chosen = [(table, list(table.row_names)) for table, _ in chosen]
    if any(table in (*SWITCH_TABLES, *LINK_TABLES) for table, _ in chosen):
        prepare.install_switch_packages()
    if any(table in ALLREDUCE_TABLES for table, _ in chosen):
        prepare.install_allreduce_peers(arguments.torch.resolve())
    needs_peers = any(table in TABLES_WITH_PEERS for table, _ in chosen)
    if needs_peers or arguments.publish:
        prepare.install_peers(peers)
    programs = prepare.build(arguments.build.resolve(), peers if needs_peers else None)
    data.mkdir(parents=True, exist_ok=True)
    inputs = Inputs(data, programs)
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=data) as scratch:
        torch, checker = arguments.torch.resolve(), programs / "bench_check_totals"
        lab = Lab(programs, peers, torch, Path(scratch), inputs, arguments.repeats, checker)
        print(_describe(lab))
        for table, names in chosen:
            text = print_table(table.title, table.columns, table.measure(lab, names))
            if arguments.publish:
                publish.replace_table(table.title, text)
    if arguments.publish:
        publish.redraw(peers)


def main() -> int:
    # The programs run in sessions of their own, so only unwinding ends them.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _measure(_parse_arguments())
    except (BenchError, OSError) as error:
        say(str(error))
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
