"""How a task's end reaches event loops and peers."""

import asyncio
import select
import subprocess
import sys
from contextlib import closing, nullcontext

import libask
import pytest

PATIENCE = 60


def receiver_of(senders, **settings):
    return libask.Task(listen="127.0.0.1:0", senders=senders, timeout=PATIENCE, **settings)


def sender_to(receiver, **settings):
    return libask.Task(to=receiver.address, timeout=PATIENCE, **settings)


def send(sender, value):
    sender.push(["x"], [value])
    sender.finish()


def is_readable(task, seconds=0):
    return bool(select.select([task], [], [], seconds)[0])


def run(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, PATIENCE))


def test_the_descriptor_is_quiet_until_the_verdict_is_in():
    with receiver_of(1) as receiver, sender_to(receiver) as sender:
        sender.push(["x"])
        assert not receiver.test() and not sender.test()
        assert not is_readable(receiver) and not is_readable(sender)
        send(sender, 2)
        for task in receiver, sender:
            assert is_readable(task, PATIENCE) and task.test()
        assert receiver.pull().values.tolist() == [3]


def test_coroutines_await_the_verdict_while_threads_push_and_pull():
    async def main(receiver, senders):
        waits = [asyncio.create_task(each.verdict()) for each in (receiver, receiver, *senders)]
        dropped = asyncio.create_task(receiver.verdict())
        await asyncio.to_thread(send, senders[0], 1)
        dropped.cancel()
        assert not any(each.done() for each in waits)
        # The loop is held up, so another call takes the verdict before any coroutine looks.
        send(senders[1], 100)
        totals = receiver.pull().values.tolist()
        await asyncio.gather(*waits)
        return totals

    with receiver_of(2) as receiver, sender_to(receiver) as first, sender_to(receiver) as second:
        assert run(main(receiver, [first, second])) == [101]


@pytest.mark.parametrize(("end", "cause"), [("cancel", "cancelled"), ("close", "closed")])
def test_a_coroutine_hears_of_a_tasks_end(end, cause):
    async def main(task):
        asyncio.get_running_loop().call_soon(getattr(task, end))
        await task.verdict()

    with receiver_of(1) as receiver, pytest.raises(libask.Error, match=cause):
        run(main(receiver))


@pytest.mark.parametrize("is_stored", [True, False])
def test_a_deferred_verdict_awaits_the_confirmation(is_stored):
    with receiver_of(1, defer_verdict=True) as receiver, sender_to(receiver) as sender:
        send(sender, 5)
        assert receiver.pull().values.tolist() == [5]
        assert not sender.test()
        if is_stored:
            receiver.confirm()
            receiver.close()
            sender.wait()
        else:
            receiver.close()
            with pytest.raises(libask.Error, match="receiver"):
                sender.wait()


SCRIPT = """
import sys, libask
from contextlib import closing
task = libask.Task(to=sys.argv[1])
def send():
    task.push(["x"], [1])
    task.finish()
"""


def test_senders_that_declare_different_things_fail():
    with receiver_of(2) as receiver, pytest.raises(libask.Error, match=r"euros.*dollars"):
        for unit in "euros", "dollars":
            with sender_to(receiver) as sender:
                sender.declare(unit)
                send(sender, 1)
        receiver.wait()


@pytest.mark.parametrize(
    ("ending", "is_clean"),
    [
        ("with task: send()", True),
        ("with task: send(); sys.exit(0)", True),
        ("send(); task.close()", True),
        ("send(); sys.exit(1)", False),
        ("with task: send(); 1 / 0", False),
        ("with task: send(); sys.exit(1)", False),
        ("with closing(task): send(); 1 / 0", False),
        ("send(); 1 / 0", False),
    ],
)
def test_a_sender_that_fails_after_finishing_is_not_counted_twice(ending, is_clean):
    with receiver_of(2) as receiver:
        command = [sys.executable, "-c", SCRIPT + ending, receiver.address]
        ended = subprocess.run(command, capture_output=True, timeout=PATIENCE)
        assert (ended.returncode == 0) == is_clean
        with nullcontext() if is_clean else pytest.raises(libask.Error, match="own --rank"):
            with sender_to(receiver) as following:
                send(following, 100)
            assert receiver.pull().values.tolist() == [101]


def test_a_task_that_lives_within_a_handler_closes_cleanly():
    with receiver_of(2) as receiver:
        try:
            raise KeyError
        except KeyError:
            for value in 1, 100:
                with closing(sender_to(receiver)) as sender:
                    send(sender, value)
        assert receiver.pull().values.tolist() == [101]


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda _: int("private"), "ValueError"),
        (lambda _: libask.reduce(["private"] * 2, [2**62] * 2), "OVERFLOW"),
        (lambda task: task.push(["private", 1]), "the keys mix int and str"),
        (lambda task: task.push(["private\udc80"]), "surrogate"),
    ],
)
def test_peers_hear_why_a_sender_failed_and_see_none_of_its_data(mistake, cause):
    with receiver_of(2) as receiver, sender_to(receiver) as other:
        send(other, 1)
        with pytest.raises((TypeError, ValueError, libask.Error)), sender_to(receiver) as sender:
            sender.push(["x"])
            mistake(sender)
        for peer in receiver, other:
            with pytest.raises(libask.Error, match=cause) as raised:
                peer.wait()
            assert "private" not in str(raised.value)
