"""The host side of the P4 backends, against the model on loopback."""

import json
import signal
import socket
import time
from contextlib import closing
from pathlib import Path

import pytest
from device_model import BAD_NETWORK
from harness import (
    address_of,
    aggregate,
    as_tsv,
    ask,
    assert_refused,
    deliver,
    draw_records,
    eventually,
    finish,
    totals,
    write,
)
from jobs import await_log, without_log
from tap import BLANK, DESCRIBE, EXCHANGE_LEASE, FULL_ROW, PROBE, TYPE_AT, Tap, connect

LISTEN = ["--listen", "127.0.0.1:0"]
TOFINO = ["--backend", "tofino"]
ROWS = draw_records(1, 20_000, 600)
TOKEN = slice(8, 16)
GOES_ON = "goes on without the switch"


def on(device, backend="tofino"):
    return {"ASK_BACKEND": backend, "ASK_DEVICE": device.address, "ASK_CELLS": "256"}


def stats():
    return json.loads(Path("stats.json").read_text())


def assert_reduces_on(device, rows=ROWS, backend="tofino"):
    command = ["reduce", "--no-combine", "--stats", "stats.json"]
    assert totals(ask(*command, data=as_tsv(rows), env=on(device, backend))) == aggregate(rows)
    assert stats()["backend"] == backend
    assert stats()["cells_drained"] > 0


def start_task(start, *options, env=None):
    """A receiver, and a sender that waits for its input."""
    receiver = start("recv", "--task", "t", *LISTEN, "--stats", "stats.json", *options, env=env)
    return receiver, start("send", "--task", "t", "--to", address_of(receiver), "--no-combine")


def assert_outlives_a_loss(receiver, sender, repeats_so_far=0):
    assert finish(sender, as_tsv(ROWS)).returncode == 0
    assert totals(without_log(finish(receiver))) == aggregate(ROWS * (repeats_so_far + 1))
    assert stats()["switch_losses"] > 0


def first_line_of_a_task(start, switch):
    """Where it listens, once it has attached to its lease, or `auto`'s warning that it has none."""
    receiver = start("recv", "--task", "t", *LISTEN, "--switch", switch, "--cells", 256)
    line = receiver.stderr.readline().decode()
    receiver.kill()
    return line


def gets_a_lease(start, switch):
    return first_line_of_a_task(start, switch).startswith("listening on ")


def answers_to(device, frames):
    """The answer to a description behind each frame shows that it has been handled."""
    describe = (b"\xa5\xc1\x02%c\x00\x01\x01\x2c" % DESCRIBE).ljust(300, b"\0")
    answers = []
    with connect(device.address) as line:
        for frame in frames:
            line.send(frame)
            line.send(describe)
            while (answer := line.recv(65536))[TYPE_AT] != DESCRIBE:
                answers.append(answer)
    return answers


@pytest.mark.parametrize(
    ("backend", "target"), [("bmv2", "bmv2"), ("tofino", "tofino1"), ("tofino", "tofino2")]
)
def test_each_backend_drives_its_targets(new_model, backend, target):
    assert_reduces_on(new_model("--target", target), backend=backend)


@pytest.mark.parametrize(
    ("backend", "options", "cause"),
    [
        ("tofino", ["--wire-version", 9], "wire version 9, and this libask needs 2"),
        ("tofino", ["--program-version", 77], "program version 77, and this libask needs "),
        ("tofino", ["--target", "bmv2"], "target BMv2, and this backend needs Tofino"),
        ("bmv2", ["--target", "tofino2"], "target Tofino 2, and this backend needs BMv2"),
        (
            "tofino",
            ["--layout", 0x08040440],
            "layout 8/4/4 with 64-bit cells, and this libask needs 16/8/0 with 32-bit cells",
        ),
        ("tofino", ["--cells", 4096], "cell count 4096, and this libask needs 8192"),
        ("tofino", ["--channels", 64], "channel count 64, and this libask needs 256"),
        ("tofino", ["--leases", 16], "lease count 16, and this libask needs 128"),
        ("tofino", ["--pipes", 5], "5 pipes, and Tofino has at least 1 and at most 4"),
        ("tofino", ["--controller-port", 1], "not on the controller's port"),
    ],
)
def test_a_mismatch_is_refused_by_name(new_model, backend, options, cause):
    model = new_model(*options)
    assert_refused(ask("switch", *LISTEN, env=on(model, backend)), model.address, cause)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--cells", 32768], "32768 cells were asked for"),
        (["--cells", 128], "can give from 256 to 16384"),
        (["--interface", "lo", "--interface", "lo"], "one interface, not 2"),
        (["--interface", "absent0"], 'cannot use interface "absent0"'),
    ],
)
def test_a_wrong_option_is_refused_and_leaves_the_device_free(new_model, options, cause):
    model = new_model("--pipes", 2)
    assert_refused(ask("switch", *LISTEN, *options, env=on(model)), cause)
    assert owner_of(model) == 0


def owner_of(device):
    """Exchanges 0 for 0 in lease 128, which reads it."""
    header = b"\xa5\xc1\x02\x89\x00\x01\x01\x2c" + bytes(8) + (128).to_bytes(4, "big")
    (answer,) = answers_to(device, [header.ljust(300, b"\0")])
    return int.from_bytes(answer[48:52] + answer[56:60], "big")


def test_a_device_must_be_named():
    assert_refused(ask("reduce", "--backend", "bmv2"), "ASK_DEVICE", "ASK_SWITCH")


def test_a_silent_device_is_named():
    with socket.socket(type=socket.SOCK_DGRAM) as mute:
        mute.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{mute.getsockname()[1]}"
        refusal = ask("reduce", "--backend", "tofino", env={"ASK_DEVICE": address})
    assert_refused(refusal, f"the device at {address} does not answer")


def test_fewer_cells_limit_the_leases(start, new_model):
    switch = start("switch", *LISTEN, "--cells", 1024, "--interface", "lo", env=on(new_model()))
    receiver, sender = start_task(start, "--switch", address_of(switch), *TOFINO)
    finish(sender)
    assert totals(finish(receiver)) == {}
    assert stats()["cells"] == 512


def test_a_rival_is_refused_until_the_owner_leaves(start, new_model):
    model = new_model()
    owner = start("switch", *LISTEN, env=on(model))
    address = address_of(owner)
    cause = f"another controller has the device at {model.address}"
    assert_refused(ask("switch", *LISTEN, env=on(model)), cause)
    assert_refused(ask("reduce", data=b"a\t1\n", env=on(model)), cause)
    assert gets_a_lease(start, address)
    owner.terminate()
    finish(owner)
    assert owner_of(model) == 0


def rows_under_way(start, tap):
    """A task on an embedded switch, once the cells hold some of its tuples, and how often it has
    had ROWS. A sender may keep what it has until more comes."""
    receiver, sender = start_task(start, env=on(tap))
    repeats = 0

    def feed():
        nonlocal repeats
        write(sender, as_tsv(ROWS))
        repeats += 1
        time.sleep(0.1)
        return len(tap.of_type(FULL_ROW)) > 100

    eventually(feed)
    return receiver, sender, repeats


def test_a_killed_controllers_tokens_and_cells_do_not_outlast_it(start, new_model):
    model = new_model()
    with closing(Tap(model.address)) as tap:
        receiver, _, _ = rows_under_way(start, tap)
        receiver.kill()
        receiver.wait()
    probe = tap.of_type(PROBE)[-1]
    assert owner_of(model) != 0
    assert answers_to(model, [probe])

    heir = start("switch", *LISTEN, env=on(model))
    address_of(heir)
    eventually(lambda: not answers_to(model, [probe]))
    heir.terminate()
    finish(heir)
    assert_reduces_on(model)


def test_a_controller_that_was_replaced_says_so_and_comes_back(start, new_model):
    model = new_model()
    first = start("switch", *LISTEN, env=on(model))
    address = address_of(first)
    receiver, sender = start_task(start, "--switch", address, *TOFINO, "--cells", 256)
    deliver(first, signal.SIGSTOP)
    second = start("switch", *LISTEN, env=on(model))
    second_address = address_of(second)
    first.send_signal(signal.SIGCONT)
    assert f"another controller has the device at {model.address}" in await_log(receiver, GOES_ON)
    assert_outlives_a_loss(receiver, sender)
    assert "runs without the switch" in first_line_of_a_task(start, address)
    assert gets_a_lease(start, second_address)
    second.terminate()
    eventually(lambda: gets_a_lease(start, address))


def test_a_task_and_the_controller_outlive_a_restart(start, new_model):
    model = new_model("--pipes", 2)
    address = address_of(start("switch", *LISTEN, env=on(model)))
    receiver, sender = start_task(start, "--switch", address, *TOFINO, "--cells", 256)
    model.stop()
    model = new_model("--pipes", 2, "--listen", model.address)
    assert "restarted" in await_log(receiver, f"{GOES_ON} at {address}")
    await_log(receiver, f"now uses the switch at {address}")
    assert_outlives_a_loss(receiver, sender)
    eventually(lambda: gets_a_lease(start, address))

    model.stop()
    new_model("--pipes", 4, "--listen", model.address)
    eventually(lambda: "had 2 pipes, and now has 4" in first_line_of_a_task(start, address))


def test_a_device_that_dies_costs_a_replay(start, new_model):
    model = new_model()
    with closing(Tap(model.address)) as tap:
        receiver, sender, repeats = rows_under_way(start, tap)
        model.stop()
        assert_outlives_a_loss(receiver, sender, repeats)


def test_a_device_that_dies_under_an_idle_task_is_named(start, new_model):
    model = new_model()
    receiver, sender = start_task(start, "--timeout", 8, env=on(model))
    model.stop()
    assert f"the device at {model.address} does not answer" in await_log(receiver, GOES_ON)
    assert_outlives_a_loss(receiver, sender)


def test_a_device_that_restarts_with_rows_in_its_cells_is_used_again(start, new_model):
    model = new_model()
    with closing(Tap(model.address)) as tap:
        receiver, sender, repeats = rows_under_way(start, tap)
        model.stop()
        old_token = tap.of_type(FULL_ROW)[-1][TOKEN]
        new_model("--listen", model.address)
        await_log(receiver, "now uses the switch")
        while tap.of_type(FULL_ROW)[-1][TOKEN] == old_token:
            write(sender, as_tsv(ROWS))
            repeats += 1
            time.sleep(0.2)
        assert_outlives_a_loss(receiver, sender, repeats)
    assert stats()["cells_drained"] > 0


def await_heartbeats(tap):
    def count():
        return len({frame[TOKEN] for frame in tap.of_type(EXCHANGE_LEASE)})

    enough = count() + 3
    eventually(lambda: count() >= enough)


def test_a_stalled_hairpin_holds_back_rows_and_not_heartbeats(start, new_model):
    with closing(Tap(new_model().address)) as tap:
        receiver, sender = start_task(start, env=on(tap))
        eventually(lambda: tap.of_type(PROBE))
        tap.withheld_types = {FULL_ROW, DESCRIBE}
        sender.stdin.write(as_tsv(ROWS))
        sender.stdin.close()
        eventually(lambda: tap.of_type(FULL_ROW))
        await_heartbeats(tap)
        assert len(tap.of_type(FULL_ROW)) <= 24
        tap.withheld_types = set()
        assert totals(without_log(finish(receiver))) == aggregate(ROWS)


def test_a_stalled_set_up_leaves_the_heartbeat_and_ends_with_its_task(start, new_model):
    model = new_model()
    with closing(Tap(model.address)) as tap:
        address = address_of(start("switch", *LISTEN, env=on(tap)))
        tap.withheld_types = {BLANK}
        receiver = start(
            "recv", "--task", "t", *LISTEN, "--switch", address, *TOFINO, "--cells", 4096
        )
        eventually(lambda: tap.of_type(BLANK))
        await_heartbeats(tap)
        receiver.kill()
        locked = tap.of_type(BLANK)[0]
        eventually(lambda: not answers_to(model, [locked]))
        tap.withheld_types = set()
        assert gets_a_lease(start, address)
        cells = {frame[44:48] for frame in tap.of_type(BLANK)}
    assert len(cells) == 256


def test_a_set_up_that_never_ends_is_named(start, new_model):
    with closing(Tap(new_model().address)) as tap:
        address = address_of(start("switch", *LISTEN, env=on(tap)))
        tap.withheld_types = {BLANK}
        task = ["--task", "t", *LISTEN, "--switch", address, *TOFINO, "--timeout", 10]
        assert_refused(ask("recv", *task), "leaves set-up frames unanswered")


def test_late_management_frames_change_nothing(start, new_model):
    model = new_model()
    with closing(Tap(model.address)) as tap:
        receiver, sender, repeats = rows_under_way(start, tap)
        late = [frame for frame in tap.frames[:] if frame[TYPE_AT] > DESCRIBE]
        assert {frame[TYPE_AT] for frame in late} == {0x81, 0x82, 0x89, 0x8A}
        answers_to(model, late + late[::-1])
        assert finish(sender, as_tsv(ROWS)).returncode == 0
        assert totals(finish(receiver)) == aggregate(ROWS * (repeats + 1))
    assert stats()["cells_drained"] > 0


def test_loss_duplication_and_delay_leave_the_result_exact(new_model):
    model = new_model(*BAD_NETWORK)
    assert_reduces_on(model, draw_records(2, 4000, 300))
    counters = model.stop()
    assert min(counters["lost"], counters["duplicated"], counters["delayed"]) > 0
