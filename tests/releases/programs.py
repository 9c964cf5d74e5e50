"""Tests of command lines and C programs that several releases have in common."""

import re
import shutil
import struct
from pathlib import Path

from manual import Manual
from test_doc_examples import WORDS, Shell
from toolchain import options_of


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
{manual.example("docs/guides/deploying.md", "--metrics").strip()} &
until ask top --switch hub:7000 --once >/dev/null; do sleep 0.05; done
ask wordcount --switch hub:7000 book.txt
exec 3<>/dev/tcp/127.0.0.1/9464
printf 'GET /metrics HTTP/1.0\\r\\n\\r\\n' >&3
grep '^ask_.*leases_granted' <&3""")
    assert lines == sorted([*WORDS, "ask_switch_leases_granted_total 1"])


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
