"""The command lines and C programs of 0.2, and its key file, on today's installed package.

Lines that need a package manager, systemd, a rack or a card only have their options checked.
The test of its state file is in tests/cli/test_windows.py.
"""

import gzip
import re
from pathlib import Path

from manual import Manual
from programs import (  # noqa: F401
    capture_of,
    test_a_kernel_module,
    test_every_command_has_its_options_still,
    test_its_key_file_holds_the_same_secret,
    test_metrics,
)
from test_doc_examples import (  # noqa: F401
    Shell,
    test_a_backend_module,
    test_allreduce,
    test_allreduce_in_c,
    test_columns,
    test_conform,
    test_every_option_in_an_example_exists,
    test_linking,
    test_one_process,
    test_readme,
    test_several_hosts,
    test_several_processes,
    test_two_levels,
    test_windows,
)
from test_installed import (  # noqa: F401
    test_backend_module_loses_frames_and_the_counts_stay_exact,
    test_revenue_example,
    test_shuffle_example_fails_everywhere_on_one_bad_record,
    test_shuffle_example_gives_each_key_to_one_process,
    test_smallest_example_reports_an_error,
    test_smallest_example_through_find_package,
    test_wordcount_example_counts_across_processes,
)

TABLES = {
    "revenue=": """customer,revenue,count,mean_price,max_day
        ada,15.6,2,7.8,2024-03-01 bob,20.75,2,10.375,2024-03-04 cy,,1,,2024-03-05""",
    "region,customer": """region,customer,sum_refund,count_refund
        north,ada,,0 north,bob,5,1 south,bob,0.25,1 ,cy,,0""",
    "--top 1 ": "customer,sum_refund,count bob,5.25,2",
    "request.route": """{"request.route":"/cart","mean_ms":26.25,"share_ok":0.5}
        {"request.route":"/pay","mean_ms":null,"share_ok":1.0}""",
}


def test_tables(manual: Manual, shell: Shell, tmp_path: Path) -> None:
    page = "docs/guides/files.md"
    (tmp_path / "orders.csv").write_text(manual.example(page, "NA", "csv"))
    log = manual.example(page, "route", "json")
    (tmp_path / "access.jsonl.gz").write_bytes(gzip.compress(log.encode()))
    for part, rows in TABLES.items():
        assert shell(manual.example(page, part)) == sorted(rows.split())


def test_a_stream(manual: Manual, shell: Shell, tmp_path: Path) -> None:
    """The log ends, and so does the stream."""
    line = '{"ts":1800000001,"route":"/api","status":"200","bytes":7,"ms":0}\n'
    (tmp_path / "access.jsonl").write_text(2 * line)
    example = manual.example("docs/guides/streams.md", "--follow").replace("rack1", "tally")
    receiver, switch, sender = example.replace("/var/log/nginx/", "").splitlines()
    script = f"{switch} &\n{sender.replace('--follow', '')} &\n{receiver} --senders 1"
    assert shell(f"export ASK_KEY_FILE=key\n{script}") == [
        "2027-01-15T08:00:00Z\t/api\t200\t2\t14\t0.0\ttrue",
        "window\troute\tstatus\tcount\tsum_bytes\tapprox_p99_ms\tcomplete",
    ]


def test_telemetry(manual: Manual, examples: Path, shell: Shell, tmp_path: Path) -> None:
    source = (manual.root / "examples/telemetry.c").read_text()
    collector, probe, _ = re.findall(r"^ \*   (.*)", source, re.MULTILINE)
    (tmp_path / "uplink.pcapng").write_bytes(capture_of([(1700000000, 100), (1700000004, 50)]))
    lines = shell(f"PATH={examples}:$PATH\n{probe} &\n{collector} 1")
    assert lines == ["1700000000\t150\t17\t192.0.2.1\t1000\t192.0.2.2\t2000\tcomplete"]
