"""`ask top`, /metrics and SIGTERM, on a switch with real tenants."""

import http.client
import json
import os
import re
import shlex
import shutil
import signal
import struct
import subprocess
import time
import unicodedata
from pathlib import Path

import pytest
from harness import (
    PATIENCE,
    address_of,
    ask,
    assert_refused,
    command_line,
    deliver,
    environment,
    eventually,
    finish,
    free_address,
    full_pipe,
    output,
    totals,
    write,
)

LISTEN = ("--listen", "127.0.0.1:0")
UTF8 = {"LC_ALL": "C.UTF-8"}
NAMES = {
    "日本語のとても長いタスク名".encode(): "日本語のとても長いタスク名",
    b'a"b\\c\n\x1b[2J\xff': 'a"b\\c\\x0a\\x1b[2J\\xff',
    "e\u0301\u202eabc".encode(): "e\u0301\u202eabc",
}
WORDS = b"".join(b"w%d " % (n % 100) for n in range(50_000))


def request(address, method="GET", path="/metrics"):
    connection = http.client.HTTPConnection(address, timeout=PATIENCE)
    connection.request(method, path)
    with connection.getresponse() as response:
        return response.status, response.read().decode()


class Switch:
    def __init__(self, start, *options):
        self.start = start
        self.process = start("switch", *LISTEN, "--metrics", "127.0.0.1:0", *options)
        self.address = address_of(self.process)
        self.metrics = self.process.stderr.readline().decode().removeprefix("metrics on ").strip()

    def top(self):
        return json.loads(output(ask("top", "--switch", self.address, "--once", "--json")))

    def await_task(self, holds):
        return eventually(lambda: next(filter(holds, self.top()["tasks"]), None))

    def receive(self, name="t", *options, cells=1024):
        where = ("--switch", self.address, "--cells", cells, "--backend", "softswitch")
        receiver = self.start("recv", *LISTEN, "--task", os.fsdecode(name), *where, *options)
        receiver.address = address_of(receiver)
        return receiver

    def send(self, receiver, *options):
        where = ("--to", receiver.address, "--task", "t")
        return self.start("send", *where, "--words", "--no-combine", *options)

    def rank(self, rank, group="g", *options):
        Path("in").write_bytes(struct.pack("<i", 21))
        place = ("--group", group, "--rank", rank, "--ranks", 2, "--switch", self.address)
        return self.start("allreduce", *place, "--type", "i32", *options, "in", "-")

    def request(self, method="GET", path="/metrics"):
        return request(self.metrics, method, path)

    def terminate(self):
        self.process.terminate()
        eventually(lambda: self.top()["switch"]["retiring"])


@pytest.fixture
def switch(start):
    return Switch(start)


@pytest.fixture
def crowded(switch):
    for name in NAMES:
        switch.receive(name)
    switch.rank(0)
    eventually(lambda: switch.top()["groups"])
    return switch


def test_the_figures_are_those_of_the_parties(switch):
    receiver = switch.receive("t", "--senders", 2, "--stats", "recv.json")
    task = switch.await_task(lambda task: task["senders"] == 2)
    assert (task["cells"], task["kept"], task["slowest_rank"]) == (1024, None, None)

    busy, idle = switch.send(receiver, "--rank", 0), switch.send(receiver, "--rank", 1)
    written = 0

    def feed(task):
        nonlocal written
        write(busy, WORDS)
        written += 50_000
        return task["tuples_per_second"] and task["senders_joined"] == 2

    task = switch.await_task(feed)
    assert (task["slowest_rank"], task["slowest_tuples_per_second"]) == (1, 0)
    assert task["slowest_address"].startswith("127.0.0.1:")
    assert 0 < task["tuples_sent"] <= written
    assert task["kept"] == pytest.approx(1 - task["tuples_arrived"] / task["tuples_sent"])

    busy.stdin.close()
    task = switch.await_task(
        lambda task: task["senders_finished"] == 1 and not task["tuples_per_second"]
    )
    assert task["tuples_sent"] == written
    output(finish(idle))
    assert sum(totals(finish(receiver)).values()) == written
    stats = json.loads(Path("recv.json").read_text())
    eventually(lambda: not switch.top()["tasks"])
    whole = switch.top()["switch"]
    assert whole["tuples_sent"] == written
    assert whole["tuples_arrived"] == stats["tuples_forwarded"] + stats["cells_drained"]


def test_resends_and_swaps_show_while_the_task_runs(switch):
    receiver = switch.receive("t", cells=4)
    sender = switch.send(receiver, "--stats", "send.json")
    switch.await_task(lambda task: write(sender, WORDS) or task["swaps"])
    task = switch.await_task(lambda task: write(sender, WORDS) or task["cells_in_use"])
    assert task["cells_in_use"] <= 16 * task["cells"]

    def keep_rows_waiting():
        deliver(receiver, signal.SIGSTOP)
        write(sender, WORDS)
        time.sleep(0.5)
        receiver.send_signal(signal.SIGCONT)
        time.sleep(0.5)

    task = switch.await_task(lambda task: task["resends"] or keep_rows_waiting())
    output(finish(sender))
    assert task["resends"] <= json.loads(Path("send.json").read_text())["resends"]


def test_json_keeps_names_as_text(crowded):
    seen = crowded.top()
    assert [task["name"] for task in seen["tasks"]] == list(NAMES.values())
    assert [(each["name"], each["ranks_joined"], each["ranks"]) for each in seen["groups"]] == [
        ("g", 1, 2)
    ]


def test_metrics_keep_names_as_text(crowded):
    status, page = crowded.request()
    labels = re.findall(r'^ask_task_cells\{task=(".*"),partition="0",id="\d"\} 1024$', page, re.M)
    assert (status, [json.loads(label) for label in labels]) == (200, list(NAMES.values()))
    assert "\nask_switch_leases_granted_total 3\n" in page
    assert 'ask_group_ranks{group="g",id="4"} 2\n' in page
    assert (crowded.request(path="/")[0], crowded.request("POST")[0]) == (404, 405)


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool (Prometheus) is not installed")
def test_promtool_accepts_the_metrics(crowded):
    sender = crowded.send(crowded.receive())
    crowded.await_task(lambda task: write(sender, WORDS) or task["tuples_sent"])
    page = crowded.request()[1].encode()
    assert b"\nask_task_kept_ratio{" in page
    checked = subprocess.run(
        ["promtool", "check", "metrics"], input=page, capture_output=True, check=False
    )
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, b"")


def test_a_failed_task_is_counted_and_logged(switch):
    receiver = switch.receive()
    output(finish(switch.send(receiver), WORDS))
    output(finish(receiver))
    receiver = switch.receive()
    assert_refused(ask("send", "--to", receiver.address, "--task", "t", data=b"a\tsecret\n"))
    line = switch.process.stderr.readline()
    assert b'task "t" failed: ' in line
    assert b"secret" not in line
    assert finish(switch.receive("unmet", "--join-timeout", 0.1)).returncode == 1
    assert b'task "unmet" failed: ' in switch.process.stderr.readline()
    switch.receive("killed").kill()
    assert b'task "killed" failed, or was cut off: ' in switch.process.stderr.readline()

    failed = switch.top()["switch"]["tasks_failed"]
    assert {cause: count for cause, count in failed.items() if count} == {"peer": 2, "timeout": 1}
    served = re.findall(
        r'^ask_switch_tasks_failed_total\{cause="(.*)"} (\d+)$', switch.request()[1], re.M
    )
    assert {cause: int(count) for cause, count in served} == failed


def test_a_switch_is_healthy_until_it_retires(switch):
    switch.receive()
    assert switch.request(path="/healthz") == (200, "ok\n")
    switch.terminate()
    assert switch.request(path="/healthz") == (503, "shutting down\n")


def width_of(line):
    return sum(
        (not unicodedata.combining(each)) + (unicodedata.east_asian_width(each) == "W")
        for each in line
    )


def test_the_table_is_aligned_and_inert(crowded):
    table = output(ask("top", "--once", env=UTF8 | {"ASK_SWITCH": crowded.address})).decode()
    tasks = table.split("\n\n")[1].split("\n")
    assert len(tasks) == 1 + len(NAMES)
    assert len({width_of(line) for line in tasks}) == 1
    assert all(line.isprintable() for line in tasks)
    plain = ask("top", "--once", "--switch", crowded.address, env={"LC_ALL": "C"})
    assert output(plain).isascii()


@pytest.fixture
def tmux():
    if not shutil.which("tmux"):
        pytest.skip("tmux is not installed")

    def run(*arguments, check=True):
        line = ["tmux", "-u", "-S", "tmux.socket", "-f", os.devnull, *map(str, arguments)]
        env = environment(UTF8)
        return subprocess.run(line, env=env, capture_output=True, check=check).stdout.decode()

    yield run
    run("kill-server", check=False)


def test_the_screen_follows_the_terminal_and_the_switch(crowded, tmux):
    def await_screen(text, absent="\0"):
        def look():
            screen = tmux("capture-pane", "-p")
            return text in screen and absent not in screen and screen

        return eventually(look)

    top = shlex.join(command_line(["top", "--switch", crowded.address, "--interval", 0.05]))
    tmux("new-session", "-d", "-x", 180, "-y", 20, f"sh -c {shlex.quote(top + '; echo =$?; cat')}")
    screen = await_screen("q quits")
    assert all(name in screen for name in list(NAMES.values())[:2])
    assert all(heading in screen for heading in ("RESENDS", "SLOWEST", "RECEIVER", "GROUP"))

    tmux("resize-window", "-x", 30, "-y", 7)
    lines = await_screen("arrows scroll").split("\n")
    assert lines[3].split() == ["TASK", "TUPLES/S", "KEPT"]
    assert lines[4].split() == ["日本語のとて~", "0", "-"]
    tmux("send-keys", "Down")
    await_screen("TASK", absent="日本語")

    tmux("resize-window", "-x", 1, "-y", 1)
    tmux("resize-window", "-x", 100, "-y", 20)
    crowded.receive("newcomer")
    await_screen("newcomer")
    crowded.process.kill()
    await_screen("cannot inspect the switch")
    tmux("send-keys", "q")
    await_screen("=0")


def test_json_goes_on_until_the_switch_is_gone(start, switch):
    top = start("top", "--switch", switch.address, "--json", "--interval", 0.01)
    assert [json.loads(top.stdout.readline())["tasks"] for _ in range(3)] == [[], [], []]
    switch.process.kill()
    ended = finish(top)
    assert ended.returncode == 1
    assert b"cannot inspect the switch" in ended.stderr


def test_top_says_why_it_cannot_look(start, switch):
    assert_refused(ask("top"), "--switch")
    assert_refused(ask("top", "--switch", free_address()), "refused")
    assert_refused(ask("top", "--switch", switch.receive().address), "a receiver, not a switch")
    deliver(switch.process, signal.SIGSTOP)
    assert_refused(ask("top", "--switch", switch.address, "--timeout", 0.1), "0.1 s")

    output(ask("keygen", "key"))
    guarded = ("top", "--once", "--switch", Switch(start, "--key-file", "key").address)
    assert_refused(ask(*guarded), "secret")
    assert b"TASK" in output(ask(*guarded, "--key-file", "key"))


def test_a_bad_address_for_metrics_is_refused(switch):
    for address in ("9100", "127.0.0.1:", "127.0.0.1:70000"):
        assert_refused(ask("switch", *LISTEN, "--metrics", address), "HOST:PORT", address)
    assert_refused(ask("switch", *LISTEN, "--metrics", switch.metrics), "in use")


def test_metrics_with_no_host_are_served_on_all_addresses(start):
    switch = start("switch", *LISTEN, "--metrics", ":0")
    address_of(switch)
    host, port = switch.stderr.readline().decode().split()[-1].rsplit(":", 1)
    assert host in ("[::]", "0.0.0.0")
    for reached in ["127.0.0.1", "127.0.0.2"] + ["[::1]"] * (host == "[::]"):
        assert request(f"{reached}:{port}")[0] == 200


@pytest.mark.skipif(os.geteuid() != 0, reason="acting as another user needs root")
@pytest.mark.parametrize(
    ("options", "status"), [("", 403), ("--insecure", 200), ("--key-file key", 200)]
)
def test_without_a_key_the_metrics_are_for_their_user(start, options, status):
    output(ask("keygen", "key"))
    switch = Switch(start, *options.split())
    switch.receive("payroll", *options.split())
    assert switch.request()[0] == 200
    os.seteuid(65534)  # A socket belongs to the user that made it.
    try:
        answer, page = switch.request()
    finally:
        os.seteuid(0)
    assert (answer, "payroll" in page) == (status, status == 200)


def test_a_switch_outlives_sighup(switch):
    switch.process.send_signal(signal.SIGHUP)
    options = ["--backend", "softswitch", "--switch", switch.address]
    assert output(ask("wordcount", *options, data=b"a a")) == b"a\t2\n"
    switch.process.terminate()
    assert finish(switch.process).returncode == 0


@pytest.mark.parametrize("log", ["full", "closed"])
def test_a_switch_does_not_depend_on_its_log(start, log):
    address = free_address()
    with full_pipe() as full:
        where = {"stderr": full} if log == "full" else {}
        switch = start("switch", "--listen", address, "--grace", 0, **where)
        if log == "closed":
            switch.stderr.close()
        options = ["--task", "t", "--backend", "softswitch", "--switch", address]
        address_of(start("recv", *LISTEN, *options))
        switch.terminate()  # It has to say that a lease is left.
        assert switch.wait(PATIENCE) == 0


def test_after_sigterm_a_task_finishes_and_the_next_gets_no_lease(switch):
    receiver = switch.receive("t", "--stats", "recv.json")
    switch.terminate()
    late = ask("wordcount", "--switch", switch.address, data=b"a a")
    assert (late.returncode, late.stdout) == (0, b"a\t2\n")
    assert b"it is shutting down" in late.stderr
    assert b"has ended; leases left: 1" in switch.process.stderr.readline()
    page = switch.request()[1]
    assert "\nask_switch_retiring 1\n" in page
    assert "\nask_switch_leases_refused_total 1\n" in page

    output(finish(switch.send(receiver), WORDS))
    assert totals(finish(receiver)) == {b"w%d" % n: 500 for n in range(100)}
    assert json.loads(Path("recv.json").read_text())["kept"] > 0.5
    assert finish(switch.process).returncode == 0


@pytest.mark.parametrize("is_leaf", [False, True])
def test_after_sigterm_a_group_finishes_and_the_next_is_turned_away(start, switch, is_leaf):
    if is_leaf:
        switch = Switch(start, "--parent", switch.address)
    first = switch.rank(0)
    eventually(lambda: switch.top()["switch"]["groups"])
    switch.terminate()
    late = switch.rank(0, "late", "--join-timeout", 0.3)
    assert_refused(finish(late), "shutting down")
    assert switch.top()["switch"]["groups"] == 1
    for rank in (switch.rank(1), first):
        assert output(finish(rank)) == struct.pack("<i", 42)
    assert finish(switch.process).returncode == 0


@pytest.mark.parametrize("ending", ["grace", "twice", "interrupt"])
def test_the_wait_can_be_cut_short(start, ending):
    switch = Switch(start, "--grace", 0.1 if ending == "grace" else 10 * PATIENCE)
    receiver = switch.receive("t", "--join-timeout", 10 * PATIENCE)
    if ending == "twice":
        switch.terminate()
    switch.process.send_signal(signal.SIGINT if ending == "interrupt" else signal.SIGTERM)
    ended = finish(switch.process)
    assert ended.returncode == 0
    assert (b"stopped waiting; leases left: 1" in ended.stderr) == (ending != "interrupt")
    assert b"goes on without the switch" in receiver.stderr.readline()
    output(finish(switch.send(receiver), WORDS))
    assert totals(finish(receiver)) == {b"w%d" % n: 500 for n in range(100)}


def test_a_switch_combines_on_one_thread_unless_told(start):
    def threads_with(*options):
        switch = Switch(start, *options)
        Path("in").write_bytes(bytes(8 << 20))
        place = ("--group", "g", "--rank", 0, "--ranks", 1, "--switch", switch.address)
        assert finish(start("allreduce", *place, "--type", "i32", "in", "out")).returncode == 0
        return len(list(Path(f"/proc/{switch.process.pid}/task").iterdir()))

    assert threads_with() == threads_with("--threads", 2) - 1


def test_a_lease_that_is_cut_is_logged_under_its_id(start):
    switch = start("switch", *LISTEN, "--lease-cells", 64, env={"ASK_LOG": "info"})
    ended = ask("reduce", "--switch", address_of(switch), data=b"", env={"ASK_LOG": "info"})
    assert b"got 64 of the 65536 cells" in ended.stderr
    switch.terminate()
    assert b"lease 1: 64 cells" in finish(switch).stderr
