"""The command lines and C programs of 0.1, and its key file, on today's installed package.

Lines that need a package manager, systemd, a rack or a card only have their options checked.
"""

import re
import shutil
import struct
from pathlib import Path

from manual import Manual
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
from toolchain import options_of


def test_readme(manual: Manual, shell: Shell) -> None:
    assert shell(manual.example("README.md", "ask wordcount")) == sorted(WORDS + SALES + WORDS)


def test_watching_a_switch_from_c(manual: Manual, shell: Shell, tmp_path: Path) -> None:
    check_c(manual, shell, tmp_path, "docs/api.md", "ask_snapshot_open", 1, " kept 0.00")
    check_c(manual, shell, tmp_path, "docs/api.md", "ask_conform", 1, ": no fault")


def test_every_command_has_its_options_still(manual: Manual, prefix: Path) -> None:
    pairs = [line.split() for line in (manual.root / "options.txt").read_text().splitlines()]
    known = {command: options_of(prefix, command) for command in dict(pairs)}
    assert len(known) == 11
    assert [(command, option) for command, option in pairs if option not in known[command]] == []


SENDER_WITH_A_SECRET = """
#include <ask/ask.h>
#include <string.h>
int main(int argc, char **argv) {
  ask_context_options secret = {sizeof secret, .secret = argv[1], .secret_size = strlen(argv[1])};
  ask_task_options options = {sizeof options, .name = "t", .to = "tally:7001"};
  ask_task *task;
  ask_context_open(&options.context, &secret);
  ask_task_open(&task, &options);
  ask_push(task, &(ask_batch){sizeof(ask_batch), .count = 2, .keys = "aa", .key_width = 1});
  return -ask_wait(task);
}
"""


def test_its_key_file_holds_the_same_secret(manual: Manual, shell: Shell, tmp_path: Path) -> None:
    key = tmp_path / "ask.key"
    shutil.copyfile(manual.root / "test-only.key", key)
    key.chmod(0o600)
    written = key.read_text()
    (tmp_path / "sender.c").write_text(SENDER_WITH_A_SECRET)
    lines = shell(f"""cc sender.c $(pkg-config --cflags --libs ask)
ask recv --listen 0.0.0.0:7001 --task t --key-file ask.key &
./a.out {written[:63]} || echo status $?
./a.out {written[:64]}
wait $!""")
    assert lines == ["a\t2", "status 6"]  # ASK_ERROR_REFUSED, with one digit missing.
    assert key.read_text() == written


def test_metrics(manual: Manual, shell: Shell) -> None:
    lines = shell(f"""export ASK_KEY_FILE=key
{manual.example("docs/deploying.md", "--metrics").strip()} &
until ask top --switch hub:7000 --once >/dev/null; do sleep 0.05; done
ask wordcount --switch hub:7000 book.txt
exec 3<>/dev/tcp/127.0.0.1/9464
printf 'GET /metrics HTTP/1.0\\r\\n\\r\\n' >&3
grep '^ask_.*leases_granted' <&3""")
    assert lines == sorted([*WORDS, "ask_switch_leases_granted_total 1"])


def test_fixed_point(manual: Manual, shell: Shell, tmp_path: Path) -> None:
    """Through a softswitch, in place of the XDP gateway."""
    (tmp_path / "in").write_bytes(struct.pack("<2f", 0.5, -3))
    rank_0 = manual.example("docs/xdp.md", "--fixed-point").strip()
    shell(f"""export ASK_KEY_FILE=key
ask switch --listen 192.0.2.254:7000 &
for rank in 1 2 3; do {rank_0.replace("--rank 0", "--rank $rank")}$rank & done
{rank_0}""")
    assert struct.unpack("<2f", (tmp_path / "out").read_bytes()) == (2, -12)


def test_a_kernel_module(manual: Manual, shell: Shell, tmp_path: Path) -> None:
    source = Path(shutil.copy(manual.root / "examples/kernel/argmax.c", tmp_path))
    build, switch = re.findall(r"^ \*   (.*)", source.read_text(), re.MULTILINE)
    (tmp_path / "0").write_bytes(struct.pack("<fIfI", 1, 10, 4, 11))
    (tmp_path / "1").write_bytes(struct.pack("<fIfI", 2, 20, 3, 21))
    rank = "ask allreduce --switch 127.0.0.1:7000 --group g --ranks 2 --kernel argmax"
    shell(f"""{build}
{switch} &
{rank} --element-size 8 --rank 1 1 other &
{rank} --element-size 8 --rank 0 0 out""")
    assert struct.unpack("<fIfI", (tmp_path / "out").read_bytes()) == (2, 20, 4, 11)


def capture_of(packets: list[tuple[int, int]]) -> bytes:
    """A pcap file of one UDP flow, from each packet's second and size with its IP header."""
    parts = [struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)]
    for second, size in packets:
        ip = struct.pack("!BxHIxB2x8B", 0x45, size, 0, 17, 192, 0, 2, 1, 192, 0, 2, 2)
        udp = struct.pack("!HHH2x", 1000, 2000, size - len(ip))
        frame = (bytes(12) + b"\x08\x00" + ip + udp).ljust(14 + size, b"\0")
        parts += [struct.pack("<4I", second, 0, len(frame), len(frame)), frame]
    return b"".join(parts)


def test_telemetry(manual: Manual, examples: Path, shell: Shell, tmp_path: Path) -> None:
    source = (manual.root / "examples/telemetry.c").read_text()
    collector, probe, _ = re.findall(r"^ \*   (.*)", source, re.MULTILINE)
    packets = [(1700000000, 100), (1700000004, 50), (1700000059, 70)]
    (tmp_path / "uplink.pcapng").write_bytes(capture_of(packets))
    flow = "17\t192.0.2.1\t1000\t192.0.2.2\t2000"
    lines = shell(f"PATH={examples}:$PATH\n{probe} &\n{probe} &\n{collector}")
    assert lines == [f"1700000000\t300\t{flow}", f"1700000055\t140\t{flow}"]
