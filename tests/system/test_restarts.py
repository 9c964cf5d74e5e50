"""A supervisor starts a sender again that was killed while it awaited the verdict."""

import json
import time
from collections.abc import Callable

import pytest
from harness import PATIENCE, Process, Start, address_of, ask, assert_refused, finish, output
from jobs import await_log, close_input, without_log

Send = Callable[..., Process]


def senders_finished(switch: str) -> int:
    shown = json.loads(output(ask("top", "--switch", switch, "--json", "--once")))
    return sum(task["senders_finished"] for task in shown["tasks"])


@pytest.fixture
def interrupted(start: Start) -> Callable[..., tuple[Process, Send]]:
    def interrupt(*options: object) -> tuple[Process, Send]:
        switch = address_of(start("switch", "--listen", "127.0.0.1:0"))
        task = ["--task", "t"]
        receiver = start(
            "recv", *task, "--listen", "127.0.0.1:0", "--senders", 2, "--switch", switch
        )
        to = address_of(receiver)

        def send(data: bytes, *more: object) -> Process:
            sender = start("send", *task, "--to", to, *more, env={"ASK_LOG": "info"})
            sender.stdin.write(data)
            close_input(sender)
            return sender

        first = send(b"x\t1\n", *options)
        deadline = time.monotonic() + PATIENCE
        while not senders_finished(switch):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        first.kill()
        first.wait()
        return receiver, send

    return interrupt


def test_without_a_rank_the_task_fails_and_says_to_give_one(interrupted) -> None:
    receiver, send = interrupted()
    again = send(b"x\t1\n")
    assert_refused(finish(receiver), "--rank")
    assert_refused(without_log(finish(again)), "--rank")


def test_with_a_rank_it_adds_nothing_and_gets_the_verdict(interrupted) -> None:
    receiver, send = interrupted("--rank", 0)
    again = send(b"x\t1\n", "--rank", 0)
    await_log(again, "adds nothing")
    assert output(without_log(finish(send(b"x\t100\n", "--rank", 1)))) == b""
    assert output(finish(receiver)) == b"x\t101\n"
    assert output(without_log(finish(again))) == b""
