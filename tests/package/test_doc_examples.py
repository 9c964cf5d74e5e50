"""The manual's examples in shell and C, as they stand there, against the installed package.

Those for Python, PyTorch and Spark run in the tests of each. Those that need a package manager,
systemd, a card or a Tofino only have their options checked.

tests/releases runs these tests on earlier manuals too. When an example changes so that its test
must, move the old test there.
"""

import gzip
import os
import re
import shlex
import socket
import subprocess
from array import array
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import pytest
from toolchain import BUILD_DIR, SMALLEST_TOTALS, options_of, parse_totals, run

# Its own network, where the manual's addresses are free. All that it starts ends with it.
APART = ["unshare", "--map-root-user", "--net", "--mount-proc", "--pid", "--fork", "--kill-child"]
HOSTS = """
ip link set lo up
ip address add 192.0.2.0/24 dev lo
mount --bind hosts /etc/hosts
"""
FILES = {
    "book.txt": "to be or not to be\n",
    "part1.txt": "to be or\n",
    "part2.txt": "not to be\n",
    "part1.tsv": "a\t1\nb\t2\n",
    "readings.tsv": "north\t7\nnorth\t-2\n",
    "sales.csv": "region,amount\nwest,1.50\neast,2.25\nwest,1.00\n",
    "key": "0123456789abcdef\n",
    "hosts": f"127.0.0.1 localhost {socket.gethostname()}\n192.0.2.1 hub\n192.0.2.2 tally\n",
}
WORDS = ["to\t2", "be\t2", "or\t1", "not\t1"]
SALES = ["east,2.25", "west,2.50"]

Shell = Callable[[str], list[str]]


@pytest.fixture
def shell(prefix, tmp_path):
    """Runs a script that must succeed, and gives its lines of output, sorted."""
    if subprocess.run([*APART, "true"], capture_output=True).returncode:
        pytest.skip("needs user namespaces")
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    (tmp_path / ".local").symlink_to(prefix)
    [package] = prefix.rglob("ask.pc")
    env = {
        "PATH": f"{prefix}/bin:{os.environ['PATH']}",
        "HOME": str(tmp_path),
        "PKG_CONFIG_PATH": str(package.parent),
        "LD_LIBRARY_PATH": str(package.parents[1]),
    }

    def run_script(script):
        done = run(*APART, "bash", "-e", "-c", HOSTS + script, cwd=tmp_path, env=env)
        return sorted(done.stdout.decode().splitlines())

    return run_script


def at_once(script):
    """For examples with a line for each host."""
    return re.sub(r"^(ask (?:switch|recv|send)[^#\n]*).*", r"\1 &", script, flags=re.MULTILINE)


def test_readme(manual, shell, tmp_path):
    text = gzip.decompress(Path("/usr/share/dictd/gcide.dict.dz").read_bytes())
    (tmp_path / "build").mkdir()
    (tmp_path / "build/gcide.txt").write_bytes(text)
    top = [f"{word.decode()}\t{count}" for word, count in Counter(text.split()).most_common(3)]
    assert manual.example("README.md", "\t", "text").splitlines() == top
    assert shell(manual.example("README.md", "ask send")) == sorted(top)


def test_one_process(manual, shell):
    assert shell(manual.example("docs/guides/files.md", "--op max")) == sorted(
        [*WORDS, "north\t7", *SALES]
    )


def test_several_processes(manual, shell):
    assert shell(manual.example("docs/guides/network.md", "--words")) == sorted(WORDS)


def test_several_hosts(manual, shell):
    script = at_once(manual.example("docs/guides/deploying.md", "ask keygen ask.key"))
    second_sender = script.splitlines()[-1]
    assert shell(f"{script}{second_sender}\nwait %'ask recv'") == ["a\t2", "b\t4"]


def test_allreduce(manual, shell, tmp_path):
    (tmp_path / "a.bin").write_bytes(array("f", [1, 2]))
    (tmp_path / "b.bin").write_bytes(array("f", [10, 0.5]))
    shell(manual.example("docs/reference/command.md", "ask allreduce") + "wait $!")
    for name in ("sum.bin", "same.bin"):
        assert array("f", (tmp_path / name).read_bytes()).tolist() == [11, 2.5]


def test_two_levels(manual, shell, tmp_path):
    (tmp_path / "in").write_bytes(array("i", [3, 4]))
    rank = "ask allreduce --group g --ranks 2 --type i32"
    shell(f"""export ASK_KEY_FILE=key
{at_once(manual.example("docs/guides/allreduce.md", "--parent"))}
{rank} --rank 0 --switch 192.0.2.1:7000 in other &
{rank} --rank 1 --switch 192.0.2.11:7000 in out""")
    assert array("i", (tmp_path / "out").read_bytes()).tolist() == [6, 8]


def test_conform(manual, shell):
    through_a_switch = manual.example("docs/reference/command.md", "ask conform").splitlines()[0]
    lines = shell(f"ask switch --listen 192.0.2.1:7000 --key-file key &\n{through_a_switch}")
    assert sum(line.endswith(" ok") for line in lines) > 10


def test_a_backend_module(manual, shell):
    script = manual.example("docs/internals/backends.md", "cc -shared")
    assert shell(f"cp {manual.root}/examples/backend/lossy.c .\n{script}") == sorted(WORDS)


def test_linking(manual, shell, tmp_path):
    (tmp_path / "program.c").write_text(manual.example("README.md", "int main", "c"))
    after_installing = manual.example("docs/guides/c.md", "pkg-config").partition("~/.local\n")[2]
    lines = shell(f"{after_installing}env -i ./a.out")
    assert parse_totals("\n".join(lines).encode()) == SMALLEST_TOTALS


def test_replaying_a_seed(manual, shell):
    [line] = re.findall(r"build/test/(.* replay .*)", manual.example("CONTRIBUTING.md", "replay"))
    assert len(shell(f"{BUILD_DIR}/{line} 2>&1")) > 10


C_PROGRAM = """
#include <ask/allreduce.h>
#include <inttypes.h>
#include <stdio.h>
%s
int main(void) {
  float gradient[] = {1, 2};
  size_t count = 2;
  uint32_t rank = (uint32_t)getchar() - '0';
  gradient[0] += (float)rank;
  { %s }
  printf("\\ngradient %%g of %%zu\\n", gradient[0], count);
}
"""


def check_c(manual, shell, tmp_path, page, call, parties, expected):
    functions, _, statements = manual.example(page, call, "c").rpartition("\n\n")
    (tmp_path / "program.c").write_text(C_PROGRAM % (functions, statements))
    lines = shell(f"""cc -Wall -Werror program.c $(pkg-config --cflags --libs ask)
export ASK_KEY_FILE=key ASK_SWITCH=192.0.2.1:7000
ask switch --listen $ASK_SWITCH &
ask recv --listen 127.0.0.1:7001 --task t --senders 1 &
until ask top --json | grep -q '"t"'; do sleep 0.05; done
for rank in $(seq 1 {parties - 1}); do echo $rank | ./a.out >/dev/null & done
echo 0 | ./a.out""")
    assert any(expected in line for line in lines), lines


def test_allreduce_in_c(manual, shell, tmp_path):
    page = "docs/guides/allreduce.md"
    check_c(manual, shell, tmp_path, page, "ask_allreduce", 4, "gradient 2.5 of 2")


def test_columns(manual, shell, tmp_path):
    check_c(manual, shell, tmp_path, "docs/guides/c.md", "column_ops", 1, "count 2, sum 8, max 5")


def test_windows(manual, shell, tmp_path):
    check_c(manual, shell, tmp_path, "docs/guides/c.md", "ask_next_window", 1, "from 0: 8")


def test_every_option_in_an_example_exists(manual, prefix):
    scripts = "".join(text for page in manual.pages() for text in manual.examples_on(page, "sh"))
    commands = re.findall(r"\bask ([a-z]+) ([^#\n]*)", re.sub("#.*", "", scripts))
    assert len(commands) > 25
    for command, arguments in commands:
        used = [word for word in shlex.split(arguments) if word.startswith("--")]
        assert set(used) <= options_of(prefix, command), (command, arguments)
