"""The command lines and C programs of 0.1, and its key file, on today's installed package.

Lines that need a package manager, systemd, a rack or a card only have their options checked.
"""

import re
import struct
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
    SALES,
    WORDS,
    Shell,
    check_c,
    test_a_backend_module,
    test_allreduce,
    test_allreduce_in_c,
    test_conform,
    test_every_option_in_an_example_exists,
    test_linking,
    test_one_process,
    test_several_hosts,
    test_several_processes,
    test_two_levels,
)
from test_installed import (  # noqa: F401
    test_backend_module_loses_frames_and_the_counts_stay_exact,
    test_shuffle_example_fails_everywhere_on_one_bad_record,
    test_shuffle_example_gives_each_key_to_one_process,
    test_smallest_example_reports_an_error,
    test_smallest_example_through_find_package,
    test_wordcount_example_counts_across_processes,
)


def test_readme(manual: Manual, shell: Shell) -> None:
    assert shell(manual.example("README.md", "ask wordcount")) == sorted(WORDS + SALES + WORDS)


def test_watching_a_switch_from_c(manual: Manual, shell: Shell, tmp_path: Path) -> None:
    check_c(manual, shell, tmp_path, "docs/api.md", "ask_snapshot_open", 1, " kept 0.00")
    check_c(manual, shell, tmp_path, "docs/api.md", "ask_conform", 1, ": no fault")


def test_fixed_point(manual: Manual, shell: Shell, tmp_path: Path) -> None:
    """Through a softswitch, in place of the XDP gateway."""
    (tmp_path / "in").write_bytes(struct.pack("<2f", 0.5, -3))
    rank_0 = manual.example("docs/xdp.md", "--fixed-point").strip()
    shell(f"""export ASK_KEY_FILE=key
ask switch --listen 192.0.2.254:7000 &
for rank in 1 2 3; do {rank_0.replace("--rank 0", "--rank $rank")}$rank & done
{rank_0}""")
    assert struct.unpack("<2f", (tmp_path / "out").read_bytes()) == (2, -12)


def test_telemetry(manual: Manual, examples: Path, shell: Shell, tmp_path: Path) -> None:
    source = (manual.root / "examples/telemetry.c").read_text()
    collector, probe, _ = re.findall(r"^ \*   (.*)", source, re.MULTILINE)
    packets = [(1700000000, 100), (1700000004, 50), (1700000059, 70)]
    (tmp_path / "uplink.pcapng").write_bytes(capture_of(packets))
    flow = "17\t192.0.2.1\t1000\t192.0.2.2\t2000"
    lines = shell(f"PATH={examples}:$PATH\n{probe} &\n{probe} &\n{collector}")
    assert lines == [f"1700000000\t300\t{flow}", f"1700000055\t140\t{flow}"]
