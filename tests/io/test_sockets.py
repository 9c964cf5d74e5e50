"""Errors that pass cost a control connection nothing."""

import errno

import pytest
from harness import Start, address_of, as_tsv, ask, finish, output, totals
from jobs import EXPECTED, RECORDS

SHORTAGES = ["ENOBUFS", "ENOMEM"]
FAULTS = [(call, error) for call in ["SEND", "RECV", "ACCEPT"] for error in SHORTAGES]
FAULTS += [("ACCEPT", error) for error in ["EPROTO", "ENETDOWN", "EHOSTUNREACH", "EPERM"]]


@pytest.mark.parametrize(("call", "error"), FAULTS)
def test_a_passing_error_is_tried_again(
    start: Start, faulty: dict[str, str], call: str, error: str
) -> None:
    env = faulty | {f"FAULT_{call}": str(getattr(errno, error))}
    receiver = start("recv", "--listen", "127.0.0.1:0", "--task", "t", env=env)
    send = ["send", "--to", address_of(receiver), "--task", "t"]
    assert output(ask(*send, data=as_tsv(RECORDS), env=env)) == b""
    assert totals(finish(receiver)) == EXPECTED
